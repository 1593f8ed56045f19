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
    if (is_view()) {
      for_each_group(outputs, [&](auto inputs, const Places& places) {
        for (const std::int32_t input : inputs) {
          const auto row = by_input_.values(input);
          visit(input, [&](std::size_t i) { return row[places[i]]; });
        }
      });
      return;
    }
    const auto values = values_of(outputs);
    const auto columns = stored_.indices(row_of_[outputs.front()]);
    for (std::size_t k = 0; k < columns.size(); ++k) {
      visit(columns[k], [&](std::size_t i) { return values[i][k]; });
    }
  }

  /// Whether the weights stay as they lie, since many inputs feed the same outputs.
  [[nodiscard]] bool is_view() const { return alike_inputs_.size() > 0; }
  [[nodiscard]] const SparseMatrix& by_input() const { return by_input_; }

  /// In the rows of by_input(), for each of some outputs, and then 0.
  struct alignas(64) Places : std::array<std::int32_t, kTile> {};

  /// For a view and such outputs, calls visit(inputs, places) for each group of like inputs.
  void for_each_group(std::span<const std::int32_t> outputs, const auto& visit) const {
    const auto values = values_of(outputs);
    const auto groups = stored_.indices(row_of_[outputs.front()]);
    for (std::size_t k = 0; k < groups.size(); ++k) {
      Places places{};
      for (std::size_t i = 0; i < outputs.size(); ++i)
        places[i] = static_cast<std::int32_t>(values[i][k]) - 1;
      visit(alike_inputs_[groups[k]], places);
    }
  }

  /// Lists an output's inputs, in no particular order.
  void list_inputs(std::int32_t output, Neurons& inputs) const;

  /// Groups the outputs that have the same inputs.
  [[nodiscard]] Groups alike_outputs() const { return alike_rows(stored_, row_of_); }

  [[nodiscard]] SparseMatrix select(std::span<const std::int32_t> outputs) const;

 private:
  static ByOutput by_transposing(const SparseMatrix& weights);

  [[nodiscard]] std::array<const float*, kTile> values_of(
      std::span<const std::int32_t> outputs) const {
    std::array<const float*, kTile> values{};
    for (std::size_t i = 0; i < outputs.size(); ++i)
      values[i] = stored_.values(row_of_[outputs[i]]).data();
    return values;
  }

  std::vector<std::int32_t> row_of_;
  SparseMatrix stored_;

  // In a view, `stored_` has a column for each group of inputs that feed the same outputs, and
  // holds the output's place in their rows, from 1.
  Groups alike_inputs_;
  SparseMatrix by_input_;
};

}  // namespace sparseline
