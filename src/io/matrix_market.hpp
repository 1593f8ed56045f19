#pragma once

#include "io/output_file.hpp"
#include "io/table.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::io {

bool has_matrix_market_banner(const Table& table);

/// Reads coordinate or array form; real, integer or pattern; general, symmetric or skew-symmetric.
SparseMatrix read_matrix_market(Table& table, bool allow_nan);

void write_matrix_market(OutputFile& file, const SparseMatrix& matrix);

}  // namespace sparseline::io
