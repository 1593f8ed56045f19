#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "io/fields.hpp"
#include "io/npy.hpp"
#include "io/scipy_formats.hpp"

namespace sparseline::io {
namespace {

struct Members {
  std::vector<std::string> names;
  ScipyArrays sparse;
  SparseMatrix dense;  ///< The first array, if it may be no part of a sparse matrix.
};

void read_member(Reader& reader, Members& members) {
  auto& [names, sparse, dense] = members;
  const NpyHeader header = read_npy_header(reader);
  const std::string name = std::filesystem::path(reader.member()).stem().string();
  names.push_back(shown(name));
  if (name == "format") {
    sparse.format = reader.peek(16);
    std::erase(sparse.format, '\0');  // Old versions wrote four bytes a letter.
  } else if (name == "shape") {
    sparse.shape = read_npy_values<std::int64_t>(reader, header);
  } else if (name == "indptr") {
    sparse.indptr = read_npy_values<std::int64_t>(reader, header);
  } else if (name == "row") {
    sparse.row = read_npy_values<std::int32_t>(reader, header);
  } else if (name == "indices" || name == "col") {
    sparse.indices = read_npy_values<std::int32_t>(reader, header);
  } else if (name == "data" && (header.shape.size() == 1 || names.size() > 1)) {
    sparse.data_shape = header.shape;
    sparse.data = header.column_major ? to_dense(read_npy(reader, header))
                                      : read_npy_values<float>(reader, header);
  } else if (name == "offsets" || name == "coords") {
    dense = sparse.places = read_npy(reader, header);
  } else if (!header.shape.empty() && names.size() == 1) {
    dense = read_npy(reader, header);
  }
}

SparseMatrix assemble(Members members) {
  auto& [names, sparse, dense] = members;
  if (names.size() == 1 && dense.columns() > 0) return dense;
  if (names.size() == 1 && !sparse.data.empty())
    return SparseMatrix::from_dense(1, std::ssize(sparse.data), sparse.data);
  if (sparse.format.empty() || sparse.shape.empty()) {
    fail(
        "holds the arrays {}, but one matrix is needed, as numpy.save or scipy.sparse.save_npz "
        "writes",
        fmt::join(names, ", "));
  }
  return from_scipy(std::move(sparse));
}

class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file) : file_(file) {
    archive_write_set_format_zip(zip_.get());
    archive_write_zip_set_compression_store(zip_.get());
    archive_write_set_bytes_in_last_block(zip_.get(), 1);
    check(archive_write_open(zip_.get(), this, nullptr, pass_on, nullptr));
  }

  template <class T>
  void add(const char* name, const std::string& header, std::span<const T> values) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name);
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(header) + std::ssize(std::as_bytes(values)));
    check(archive_write_header(zip_.get(), entry.get()));
    write(std::as_bytes(std::span(header)));
    write(std::as_bytes(values));
  }

  void close() { check(archive_write_close(zip_.get())); }

 private:
  void write(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto written = archive_write_data(zip_.get(), bytes.data(), bytes.size());
      check(written > 0 ? ARCHIVE_OK : ARCHIVE_FATAL);
      bytes = bytes.subspan(written);
    }
  }

  static la_ssize_t pass_on(archive* /*zip*/, void* self, const void* bytes, std::size_t count) {
    auto& writer = *static_cast<ZipWriter*>(self);
    try {
      writer.file_.write({static_cast<const char*>(bytes), count});
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      writer.failure_ = std::current_exception();
      return -1;
    }
  }

  void check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status != ARCHIVE_OK) fail<SystemError>("{}: writing failed", file_.target().string());
  }

  OutputFile& file_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> zip_{archive_write_new(), archive_write_free};
};

}  // namespace

bool is_npz(Reader& reader) { return reader.is_archive() && is_npy(reader); }

SparseMatrix read_npz(Reader& reader) {
  Members members;
  do {
    read_member(reader, members);
  } while (reader.next());
  reader.verify_rest();
  return within(reader.name(), [&] { return assemble(std::move(members)); });
}

std::vector<std::int64_t> peek_npz_shape(const std::filesystem::path& path) {
  Reader reader(path);
  while (reader.reads_in_parallel() && reader.next()) {
    if (reader.member() == "shape.npy")
      return read_npy_values<std::int64_t>(reader, read_npy_header(reader));
  }
  return {};
}

void write_npz(OutputFile& file, const SparseMatrix& matrix) {
  const std::array shape{matrix.rows(), matrix.columns()};
  ZipWriter zip(file);
  zip.add<char>("format.npy", npy_header("|S3", {}), std::string_view("csr"));
  zip.add<std::int64_t>("shape.npy", npy_header("<i8", {2}), shape);
  zip.add("indptr.npy", npy_header("<i8", {matrix.rows() + 1}), matrix.offsets());
  zip.add("indices.npy", npy_header("<i4", {matrix.nonzeros()}), matrix.indices());
  zip.add("data.npy", npy_header("<f4", {matrix.nonzeros()}), matrix.values());
  zip.close();
}

}  // namespace sparseline::io
