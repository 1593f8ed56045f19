#include "io/matrix_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "io/dense_text.hpp"
#include "io/fields.hpp"
#include "io/idx.hpp"
#include "io/matrix_market.hpp"
#include "io/npy.hpp"
#include "io/smtx.hpp"

namespace sparseline {
namespace io {

namespace {

bool has_extension(const Reader& reader, std::string_view extension) {
  std::filesystem::path name = lower_case(reader.member());
  constexpr std::array kCompressed{".gz", ".bz2", ".xz", ".zst"};
  if (std::ranges::count(kCompressed, name.extension()) > 0) name = name.stem();
  return name.extension() == extension;
}

SparseMatrix divided(const SparseMatrix& matrix, std::optional<float> divisor) {
  if (!divisor) return matrix;
  return with_values(matrix, [by = *divisor](float value) { return value / by; });
}

SparseMatrix read_text_matrix(Reader& reader, const MatrixHints& hints) {
  Table table(reader);
  // Without its banner, the line of sizes would be misread as a triple.
  if (has_matrix_market_banner(table) || has_extension(reader, ".mtx")) {
    return read_matrix_market(table, hints.allow_nan);
  }
  if (has_extension(reader, ".smtx")) return read_smtx(table);
  const bool is_csv = has_extension(reader, ".csv");
  if (is_dense_text(table, hints, is_csv)) return read_dense_text(table, hints);
  try {
    return read_triples(table, hints);
  } catch (const InputError& error) {
    if (!is_csv || hints.layout == TextLayout::triples || table.width() == 0 ||
        names_triples(table.header()))
      throw;
    fail("{} (it is read as triples, because its rows do not have {} values)", error.what(),
         hints.columns);
  }
}

}  // namespace

SparseMatrix read_matrix(Reader& reader, const MatrixHints& hints) {
  constexpr float kWhite = 255;
  if (is_idx(reader)) return read_idx_rows(reader, hints.divisor.value_or(kWhite));
  return divided(
      is_npy(reader) ? read_npy(reader, read_npy_header(reader)) : read_text_matrix(reader, hints),
      hints.divisor);
}

SparseMatrix read_matrix(const std::filesystem::path& path, const MatrixHints& hints) {
  Reader reader = Reader::single(path);
  if (is_npz(reader)) return divided(read_npz(reader), hints.divisor);
  SparseMatrix matrix = read_matrix(reader, hints);
  reader.expect_last();
  return matrix;
}

std::vector<float> read_values(const std::filesystem::path& path) {
  const SparseMatrix matrix = read_matrix(path, {.layout = TextLayout::dense, .divisor = 1});
  if (matrix.rows() > 1 && matrix.columns() > 1) {
    fail("{}: is {} x {}, but one row or one column is needed", path.string(), matrix.rows(),
         matrix.columns());
  }
  return to_dense(matrix);
}

MatrixWriter matrix_writer(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".mtx") return write_matrix_market;
  if (extension == ".npy") return write_npy;
  if (extension == ".npz") return write_npz;
  if (extension == ".csv") return write_csv;
  if (extension != ".tsv")
    fail("{}: the name must end in .tsv, .csv, .mtx, .npy or .npz", path.string());
  return [](OutputFile& file, const SparseMatrix& matrix) {
    write_triples(file, matrix, TripleStyle::by_row);
  };
}

void write_matrix(const std::filesystem::path& path, const SparseMatrix& matrix) {
  const MatrixWriter write = matrix_writer(path);
  OutputFile file(path);
  write(file, matrix);
  file.commit();
}

SparseMatrix read_whole_input(const std::filesystem::path& path, std::int64_t columns,
                              const ReadOptions& options, const std::optional<SparseMatrix>& npz) {
  check_index_base(options.index_base);
  if (options.divisor && !std::isnormal(*options.divisor)) {
    fail("the input cannot be divided by {}", *options.divisor);
  }
  const MatrixHints hints{.least_rows = options.rows.value_or(0),
                          .columns = columns,
                          .index_base = options.index_base,
                          .allow_nan = true,
                          .divisor = options.divisor};
  const SparseMatrix input = npz ? divided(*npz, options.divisor) : read_matrix(path, hints);
  if (input.columns() != columns) {
    fail("{}: has {} columns, but the network has {} inputs", path.string(), input.columns(),
         columns);
  }
  constexpr std::int64_t kValuesPerTask = 1 << 20;
  parallel_ranges(input.nonzeros(), kValuesPerTask, [&](std::int64_t begin, std::int64_t end) {
    const auto values = input.values().subspan(begin, end - begin);
    if (std::ranges::count(values, INFINITY, [](float value) { return std::abs(value); }) > 0)
      fail("{}: holds a value that is infinite in single precision", path.string());
  });
  return input;
}

SparseMatrix rows_asked_for(const SparseMatrix& input, const std::filesystem::path& path,
                            const ReadOptions& options) {
  const std::int64_t rows = options.rows.value_or(input.rows());
  if (rows < 0 || rows > input.rows()) {
    fail("{}: has {} rows, but {} were asked for", path.string(), input.rows(), rows);
  }
  return rows == input.rows() ? input : input.slice(0, rows);
}

}  // namespace io

SparseMatrix read_input(const std::filesystem::path& path, std::int64_t columns,
                        const ReadOptions& options) {
  return io::rows_asked_for(io::read_whole_input(path, columns, options), path, options);
}

}  // namespace sparseline
