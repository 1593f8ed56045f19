#include "pattern/by_output.hpp"

#include <limits>
#include <numeric>

#include "core/limits.hpp"
#include "core/matrix_tools.hpp"

namespace sparseline {

ByOutput::ByOutput(SparseMatrix weights) : row_of_(weights.rows()), stored_(std::move(weights)) {
  std::iota(row_of_.begin(), row_of_.end(), 0);
}

ByOutput ByOutput::of_transpose(const SparseMatrix& weights) {
  static_assert(kMaxWidth <= 1 << std::numeric_limits<float>::digits);
  constexpr std::int64_t kLeastSaving = 4;
  Groups groups = alike_rows(weights);
  std::int64_t edges = 0;
  for (std::int64_t group = 0; group < groups.size(); ++group)
    edges += std::ssize(weights.indices(groups[group].front()));
  if (kLeastSaving * edges > weights.nonzeros()) return by_transposing(weights);
  ByOutput view = by_transposing(
      build_rows(groups.size(), weights.columns(), [&](std::int64_t group, RowBuilder& row) {
        int place = 0;
        for (const std::int32_t output : weights.indices(groups[group].front()))
          row.add(output, static_cast<float>(++place));
      }));
  view.alike_inputs_ = std::move(groups);
  view.by_input_ = weights;
  return view;
}

// The rows are stored in the order in which the inputs first reach them. Outputs with the same
// inputs then lie together, where a plain transpose would scatter them over the same cache sets.
ByOutput ByOutput::by_transposing(const SparseMatrix& weights) {
  std::vector<std::int32_t> row_of(weights.columns(), -1);
  std::int32_t rows = 0;
  for (const std::int32_t output : weights.indices()) {
    if (row_of[output] < 0) row_of[output] = rows++;
  }
  for (std::int32_t& row : row_of) {
    if (row < 0) row = rows++;
  }
  ByOutput by_output(transposed(weights, row_of));
  by_output.row_of_ = std::move(row_of);
  return by_output;
}

void ByOutput::list_inputs(std::int32_t output, Neurons& inputs) const {
  inputs.clear();
  for (const std::int32_t column : stored_.indices(row_of_[output])) {
    const auto alike = is_view() ? alike_inputs_[column] : std::span(&column, 1);
    inputs.insert(inputs.end(), alike.begin(), alike.end());
  }
}

SparseMatrix ByOutput::select(std::span<const std::int32_t> outputs) const {
  return build_rows(std::ssize(outputs), columns(), [&](std::int64_t i, RowBuilder& row) {
    for_each_input(outputs.subspan(i, 1),
                   [&](std::int32_t input, const auto& weight) { row.add(input, weight(0)); });
  });
}

}  // namespace sparseline
