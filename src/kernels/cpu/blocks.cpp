#include "kernels/cpu/blocks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/numbers.hpp"
#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/transpose.hpp"

namespace sparseline::cpu {
namespace {

constexpr int kSide = 4;

/// Rows go a few at a time through this many neurons, whose lines stay in L1. All of a block's rows
/// at once could fall into one set of the cache.
constexpr std::int64_t kNeuronsAtOnce = 128;

/// Copies between a block and row-major rows, towards the side that is not const. row_at(place) is
/// the address of that row's column `first`.
template <class Value>
void transpose(const RowBlock& block, const Columns& columns, const auto& row_at) {
  const auto slot_of = columns.slot_of.subspan(columns.first, columns.end - columns.first);
  const std::int64_t end = std::ssize(slot_of);
  constexpr bool kImports = std::is_const_v<Value>;
  const std::int64_t width = std::ssize(block.rows);
  for (std::int64_t place = 0; place < width;) {
    const auto next = block.rows.subspan(place, std::min<std::int64_t>(kSide, width - place));
    const int count = std::ssize(next) == kSide && std::ranges::count(next, kHole) == 0 ? kSide : 1;
    const std::int64_t first_place = std::exchange(place, place + count);
    if (next[0] == kHole) continue;
    float* const lines = block.data + first_place;
    std::array<Value*, kSide> rows{};
    for (int i = 0; i < count; ++i) rows[i] = row_at(first_place + i);
    std::int64_t neuron = 0;
    for (; count == kSide && neuron + kSide <= end; neuron += kSide) {
      const auto in_rows = [&](int i) { return rows[i] + neuron; };
      const auto in_lines = [&](int i) { return lines + slot_of[neuron + i] * width; };
      if constexpr (kImports) {
        copy_square<float>(in_rows, in_lines);
      } else {
        copy_square<float>(in_lines, in_rows);
      }
    }
    for (int i = 0; i < count; ++i) {
      for (std::int64_t rest = neuron; rest < end; ++rest) {
        if constexpr (kImports) {
          lines[slot_of[rest] * width + i] = rows[i][rest];
        } else {
          rows[i][rest] = lines[slot_of[rest] * width + i];
        }
      }
    }
  }
}

void for_stretches(const Columns& columns, const auto& visit) {
  for (std::int64_t at = columns.first; at < columns.end; at += kNeuronsAtOnce) {
    visit(Columns{columns.slot_of, at, std::min(columns.end, at + kNeuronsAtOnce)});
  }
}

/// Zeroes what no row writes.
void clear_gaps(const Columns& columns, const RowBlock& block) {
  const auto& [slot_of, first, end] = columns;
  const auto clear = [&](std::int64_t slot) {
    std::fill_n(block.data + slot * std::ssize(block.rows), block.rows.size(), 0.0F);
  };
  // What an earlier call left in the holes might be subnormal, which slows some processors.
  for (auto neuron = std::ranges::count(block.rows, kHole) > 0 ? first : end; neuron < end;
       ++neuron) {
    clear(slot_of[neuron]);
  }
  for (auto slot = end; end == std::ssize(slot_of) && slot % kTile != 0; ++slot) clear(slot);
}

/// Where a stretch of 16-bit rows is fp32.
using Staging = std::array<std::array<float, kNeuronsAtOnce>, kMostBlockRows>;

}  // namespace

void import_rows(const Rows<const float>& from, const Columns& columns, const RowBlock& block) {
  clear_gaps(columns, block);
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
  clear_gaps(columns, block);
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
