#pragma once

// Changes of layout between row-major activations and one block.

#include <span>

#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu {

/// Marks a place in a block that has no row.
inline constexpr std::int32_t kHole = -1;

/// Activations as [slot][row].
struct RowBlock {
  float* data;
  std::span<const std::int32_t> rows;  ///< The row-major row of each place, or kHole.
};

/// Some columns of row-major activations, and the slot of every column.
struct Columns {
  std::span<const std::int32_t> slot_of;
  std::int64_t first = 0;
  std::int64_t end = std::ssize(slot_of);
  const float* bias = nullptr;  ///< If there is one, exporting adds its number to each column.
};

/// With the last column, the slots after it are zeroed.
void import_rows(const Rows<const float>& from, const Columns& columns, const RowBlock& block);

void export_rows(const RowBlock& block, const Columns& columns, const Rows<float>& to);

/// The same for a caller's rows of any type.
void import_rows(const ConstTensorView& from, const Columns& columns, const RowBlock& block);
void export_rows(const RowBlock& block, const Columns& columns, const TensorView& to);

/// The tasks into which threads that share a block cut its change of layout.
class ColumnTasks {
 public:
  ColumnTasks(std::span<const std::int32_t> slot_of, std::int64_t block_rows);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Columns operator[](std::int64_t task) const;

 private:
  std::span<const std::int32_t> slot_of_;
  std::int64_t grain_;
  std::int64_t count_;
};

}  // namespace sparseline::cpu
