#include "io/matrix_file.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "io/matrix_market.hpp"
#include "io/npy.hpp"
#include "sparseline/io.hpp"

namespace sparseline {
namespace io {

SparseMatrix read_matrix(Reader& reader, const MatrixHints& hints) {
  if (is_npy(reader)) return read_npy(reader);
  Table table(reader);
  // Without its banner, the line of sizes would be misread as a triple.
  if (has_matrix_market_banner(table) ||
      lower_case(reader.member()).find(".mtx") != std::string::npos) {
    return read_matrix_market(table, hints.allow_nan);
  }
  return read_triples(table, hints);
}

SparseMatrix read_matrix(const std::filesystem::path& path, const MatrixHints& hints) {
  Reader reader = Reader::single(path);
  if (reader.is_archive() && is_npy(reader)) return read_npz(reader);
  SparseMatrix matrix = read_matrix(reader, hints);
  reader.expect_last();
  return matrix;
}

MatrixWriter matrix_writer(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".mtx") return write_matrix_market;
  if (extension == ".npy") return write_npy;
  if (extension == ".npz") return write_npz;
  if (extension != ".tsv") fail("{}: the name must end in .tsv, .mtx, .npy or .npz", path.string());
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

}  // namespace io

SparseMatrix read_input(const std::filesystem::path& path, std::int64_t columns,
                        const ReadOptions& options) {
  const SparseMatrix input = io::read_matrix(path, {.least_rows = options.rows.value_or(0),
                                                    .columns = columns,
                                                    .index_base = options.index_base,
                                                    .allow_nan = true});
  if (input.columns() != columns) {
    fail("{}: has {} columns, but the network has {} inputs", path.string(), input.columns(),
         columns);
  }
  if (std::ranges::any_of(input.values(), [](float value) { return std::isinf(value); })) {
    fail("{}: holds a value that is infinite in single precision", path.string());
  }
  const std::int64_t rows = options.rows.value_or(input.rows());
  if (rows < 0 || rows > input.rows()) {
    fail("{}: has {} rows, but {} were asked for", path.string(), input.rows(), rows);
  }
  return rows == input.rows() ? input : first_rows(input, rows);
}

}  // namespace sparseline
