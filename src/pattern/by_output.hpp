#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pattern/alike_rows.hpp"
#include "pattern/layer_plan.hpp"

namespace sparseline {

/// A layer's weights with a row per output.
class ByOutput {
 public:
  /// From [outputs][inputs], as they lie.
  explicit ByOutput(SparseMatrix weights);

  /// From [inputs][outputs].
  static ByOutput of_transpose(const SparseMatrix& weights);

  [[nodiscard]] std::int64_t rows() const { return stored_.rows(); }
  [[nodiscard]] std::int64_t columns() const {
    return is_view() ? by_input_.rows() : stored_.columns();
  }
  [[nodiscard]] std::int64_t nonzeros() const {
    return (is_view() ? by_input_ : stored_).nonzeros();
  }

  /// For up to kTile outputs that have the same inputs, calls visit(input, weight) for each of
  /// those, in no particular order. weight(i) is that of `outputs[i]`.
  void for_each_input(std::span<const std::int32_t> outputs, const auto& visit) const {
    std::array<const float*, kTile> values{};
    for (std::size_t i = 0; i < outputs.size(); ++i)
      values[i] = stored_.values(row_of_[outputs[i]]).data();
    const auto columns = stored_.indices(row_of_[outputs.front()]);
    for (std::size_t k = 0; k < columns.size(); ++k) {
      if (!is_view()) {
        visit(columns[k], [&](std::size_t i) { return values[i][k]; });
        continue;
      }
      std::array<std::int32_t, kTile> places{};
      for (std::size_t i = 0; i < outputs.size(); ++i)
        places[i] = static_cast<std::int32_t>(values[i][k]) - 1;
      for (const std::int32_t input : alike_inputs_[columns[k]]) {
        const auto row = by_input_.values(input);
        visit(input, [&](std::size_t i) { return row[places[i]]; });
      }
    }
  }

  /// Lists an output's inputs, in no particular order.
  void list_inputs(std::int32_t output, Neurons& inputs) const;

  /// Starts fetching the weights of an output and of those like it.
  void prefetch(std::int32_t output) const;

  /// Groups the outputs that have the same inputs.
  [[nodiscard]] Groups alike_outputs() const { return alike_rows(stored_, row_of_); }

  [[nodiscard]] SparseMatrix select(std::span<const std::int32_t> outputs) const;

 private:
  static ByOutput by_transposing(const SparseMatrix& weights);

  [[nodiscard]] bool is_view() const { return alike_inputs_.size() > 0; }

  std::vector<std::int32_t> row_of_;
  SparseMatrix stored_;

  // Where many inputs feed the same outputs, the weights stay as they lie. `stored_` then has a
  // column for each group of such inputs, and holds the output's place in their rows, from 1.
  Groups alike_inputs_;
  SparseMatrix by_input_;
};

}  // namespace sparseline
