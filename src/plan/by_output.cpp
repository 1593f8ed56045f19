#include "plan/by_output.hpp"

#include "core/matrix_tools.hpp"

namespace sparseline::plan {

ByOutput::ByOutput(const SparseMatrix& weights) : row_of_(weights.columns(), -1) {
  std::int32_t rows = 0;
  for (const std::int32_t output : weights.indices()) {
    if (row_of_[output] < 0) row_of_[output] = rows++;
  }
  for (std::int32_t& row : row_of_) {
    if (row < 0) row = rows++;
  }
  stored_ = transposed(weights, row_of_);
}

SparseMatrix ByOutput::select(std::span<const std::int32_t> outputs) const {
  std::vector<std::int64_t> rows;
  for (const std::int32_t output : outputs) rows.push_back(row_of_[output]);
  return select_rows(stored_, rows);
}

}  // namespace sparseline::plan
