#include "kernels/cpu/blocks.hpp"

#include <algorithm>
#include <array>

#include "core/numbers.hpp"
#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/lines.hpp"

namespace sparseline::cpu {
namespace {

/// Rows go through this many neurons at a time, whose lines stay in L1.
constexpr std::int64_t kNeuronsAtOnce = 128;

/// Copies between a block and row-major rows, towards the side that is not const. row_at(place) is
/// the address of that row's column `first`.
template <class Value>
void transpose(const RowBlock& block, const Columns& columns, const auto& row_at) {
  const auto slot_of = columns.slot_of.subspan(columns.first, columns.end - columns.first);
  std::array<Value*, kMostBlockRows> all;
  const auto rows = std::span(all).first(block.rows.size());
  for (std::int64_t place = 0; place < std::ssize(rows); ++place)
    rows[place] = block.rows[place] == kHole ? nullptr : row_at(place);
  if constexpr (std::is_const_v<Value>) {
    rows_to_lines(rows, slot_of, block.data);
  } else {
    lines_to_rows(block.data, slot_of,
                  columns.bias != nullptr ? columns.bias + columns.first : nullptr, rows);
  }
}

void for_stretches(const Columns& columns, const auto& visit) {
  for (std::int64_t at = columns.first; at < columns.end; at += kNeuronsAtOnce) {
    visit(Columns{columns.slot_of, at, std::min(columns.end, at + kNeuronsAtOnce), columns.bias});
  }
}

void clear_last_slots(const Columns& columns, const RowBlock& block) {
  if (columns.end != std::ssize(columns.slot_of)) return;
  const std::int64_t width = std::ssize(block.rows);
  std::fill(block.data + columns.end * width, block.data + round_up(columns.end, kTile) * width,
            0.0F);
}

/// Where a stretch of 16-bit rows is fp32.
using Staging = std::array<std::array<float, kNeuronsAtOnce>, kMostBlockRows>;

}  // namespace

void import_rows(const Rows<const float>& from, const Columns& columns, const RowBlock& block) {
  clear_last_slots(columns, block);
  for_stretches(columns, [&](const Columns& stretch) {
    transpose<const float>(block, stretch, [&](std::int64_t place) {
      return from.data + block.rows[place] * from.stride + stretch.first;
    });
  });
}

void export_rows(const RowBlock& block, const Columns& columns, const Rows<float>& to) {
  for_stretches(columns, [&](const Columns& stretch) {
    transpose<float>(block, stretch, [&](std::int64_t place) {
      return to.data + block.rows[place] * to.stride + stretch.first;
    });
  });
}

void import_rows(const ConstTensorView& from, const Columns& columns, const RowBlock& block) {
  if (from.type == ElementType::fp32) {
    import_rows(rows_of<const float>(from), columns, block);
    return;
  }
  clear_last_slots(columns, block);
  for_stretches(columns, [&](const Columns& stretch) {
    Staging staged;
    transpose<const float>(block, stretch, [&](std::int64_t place) {
      const auto* const row =
          static_cast<const std::uint16_t*>(from.data) + block.rows[place] * from.row_stride;
      widen(from.type, {row + stretch.first, row + stretch.end}, staged[place].data());
      return staged[place].data();
    });
  });
}

void export_rows(const RowBlock& block, const Columns& columns, const TensorView& to) {
  if (to.type == ElementType::fp32) {
    export_rows(block, columns, rows_of<float>(to));
    return;
  }
  for_stretches(columns, [&](const Columns& stretch) {
    Staging staged;
    transpose<float>(block, stretch, [&](std::int64_t place) { return staged[place].data(); });
    for (std::size_t place = 0; place < block.rows.size(); ++place) {
      if (block.rows[place] == kHole) continue;
      auto* const row = static_cast<std::uint16_t*>(to.data) + block.rows[place] * to.row_stride;
      narrow(to.type, std::span(staged[place]).first(stretch.end - stretch.first),
             row + stretch.first);
    }
  });
}

ColumnTasks::ColumnTasks(std::span<const std::int32_t> slot_of, std::int64_t block_rows)
    : slot_of_(slot_of),
      grain_(block_rows == 1 ? std::ssize(slot_of) : 4 * kNeuronsAtOnce),
      count_(ceil_div(std::ssize(slot_of), grain_)) {}

Columns ColumnTasks::operator[](std::int64_t task) const {
  return {slot_of_, task * grain_, std::min(std::ssize(slot_of_), (task + 1) * grain_)};
}

}  // namespace sparseline::cpu
