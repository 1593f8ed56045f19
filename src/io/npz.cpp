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

namespace sparseline::io {
namespace {

struct Members {
  std::string format;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<std::string> names;
  SparseMatrix dense;  ///< The first array, if it is no part of a sparse matrix.
};

Members read_members(Reader& reader) {
  Members members;
  do {
    const NpyHeader header = read_npy_header(reader);
    const std::string& name = reader.member();
    members.names.push_back(shown(std::filesystem::path(name).stem().string()));
    if (name == "format.npy") {
      members.format = reader.peek(16);
      std::erase(members.format, '\0');  // Old versions wrote four bytes a letter.
    } else if (name == "shape.npy") {
      members.shape = read_npy_values<std::int64_t>(reader, header);
    } else if (name == "indptr.npy") {
      members.offsets = read_npy_values<std::int64_t>(reader, header);
    } else if (name == "row.npy") {
      members.rows = read_npy_values<std::int32_t>(reader, header);
    } else if (name == "indices.npy" || name == "col.npy") {
      members.indices = read_npy_values<std::int32_t>(reader, header);
    } else if (name == "data.npy" && header.shape.size() == 1) {
      members.values = read_npy_values<float>(reader, header);
    } else if (!header.shape.empty() && members.names.size() == 1) {
      members.dense = read_npy(reader, header);
    }
    // Reading to the end makes the archive check the member's CRC.
    reader.peek(1);
  } while (reader.next());
  return members;
}

SparseMatrix from_coordinates(const Members& members) {
  const auto& [format, shape, offsets, rows, columns, values, names, dense] = members;
  if (rows.size() != values.size() || columns.size() != values.size()) {
    fail("the arrays row, col and data differ in length");
  }
  std::vector<std::vector<Entry>> pieces(1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= shape[0]) fail("row {} is outside the matrix", rows[i]);
    pieces[0].push_back({rows[i], columns[i], values[i]});
  }
  return from_entries(shape[0], shape[1], std::move(pieces));
}

SparseMatrix assemble(Members members) {
  if (members.names.size() == 1 && members.dense.columns() > 0) return members.dense;
  if (members.names.size() == 1 && !members.values.empty())
    return SparseMatrix::from_dense(1, std::ssize(members.values), members.values);
  if (members.format.empty() || members.shape.size() != 2) {
    fail(
        "holds the arrays {}, but one matrix is needed, as numpy.save or scipy.sparse.save_npz "
        "writes",
        fmt::join(members.names, ", "));
  }
  if (members.format == "coo") return from_coordinates(members);
  const bool by_column = members.format == "csc";
  if (!by_column && members.format != "csr") {
    fail("the format {} is not supported; convert the matrix with tocsr()", shown(members.format));
  }
  if (std::ssize(members.offsets) - 1 != members.shape[by_column ? 1 : 0]) {
    fail("the array indptr does not match the shape");
  }
  if (!by_column) {
    return {members.shape[1], std::move(members.offsets), std::move(members.indices),
            std::move(members.values)};
  }
  // Its transpose could be too wide to be a matrix.
  members.rows = std::exchange(members.indices, {});
  if (members.offsets.empty() || members.offsets.front() != 0 ||
      !std::ranges::is_sorted(members.offsets) ||
      members.offsets.back() != std::ssize(members.rows)) {
    fail("the array indptr does not match the indices");
  }
  for (std::int32_t column = 0; column < members.shape[1]; ++column)
    members.indices.resize(members.offsets[column + 1], column);
  return from_coordinates(members);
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

SparseMatrix read_npz(Reader& reader) {
  Members members = read_members(reader);
  reader.verify_rest();
  return within(reader.name(), [&] { return assemble(std::move(members)); });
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
