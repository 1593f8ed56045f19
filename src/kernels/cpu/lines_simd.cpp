#include <array>

#include "kernels/cpu/lines.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lines_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr std::int64_t kSide = hn::MaxLanes(kFloats);
using Vector = hn::Vec<hn::ScalableTag<float>>;

/// Calls store(i, vector) for the transpose of the vectors load(i). Each round parts the even
/// values from the odd ones, which moves a bit of the column's number to the row's.
HWY_INLINE void transpose_square(auto load, auto store) {
  std::array<Vector, kSide> square;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) square[i] = load(i);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const auto before = square;
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      square[i] = hn::ConcatEven(kFloats, before[2 * i + 1], before[2 * i]);
      square[i + kSide / 2] = hn::ConcatOdd(kFloats, before[2 * i + 1], before[2 * i]);
    }
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(i, square[i]);
}

/// The columns that lie in whole squares.
std::int64_t squared_columns(std::int64_t columns, std::int64_t width) {
  return width % kSide == 0 ? columns / kSide * kSide : 0;
}

void to_lines(std::span<const float* const> rows, std::span<const std::int32_t> slot_of,
              float* block) {
  const std::int64_t width = std::ssize(rows);
  const std::int64_t squared = squared_columns(std::ssize(slot_of), width);
  for (std::int64_t first = 0; first < width; first += kSide) {
    for (std::int64_t column = 0; column < squared; column += kSide) {
      transpose_square(
          [&](int i) HWY_ATTR {
            const float* const row = rows[first + i];
            return row != nullptr ? hn::LoadU(kFloats, row + column) : hn::Zero(kFloats);
          },
          [&](int i, Vector line)
              HWY_ATTR { hn::StoreU(line, kFloats, block + slot_of[column + i] * width + first); });
    }
  }
  for (std::int64_t place = 0; place < width; ++place) {
    for (std::int64_t column = squared; column < std::ssize(slot_of); ++column)
      block[slot_of[column] * width + place] = rows[place] != nullptr ? rows[place][column] : 0;
  }
}

void to_rows(const float* block, std::span<const std::int32_t> slot_of, const float* bias,
             std::span<float* const> rows) {
  const std::int64_t width = std::ssize(rows);
  const std::int64_t squared = squared_columns(std::ssize(slot_of), width);
  for (std::int64_t first = 0; first < width; first += kSide) {
    for (std::int64_t column = 0; column < squared; column += kSide) {
      transpose_square(
          [&](int i)
              HWY_ATTR { return hn::LoadU(kFloats, block + slot_of[column + i] * width + first); },
          [&](int i, Vector values) HWY_ATTR {
            if (bias != nullptr) values = hn::Add(values, hn::LoadU(kFloats, bias + column));
            if (float* const row = rows[first + i]) hn::StoreU(values, kFloats, row + column);
          });
    }
  }
  for (std::int64_t place = 0; place < width; ++place) {
    for (auto column = squared; rows[place] != nullptr && column < std::ssize(slot_of); ++column) {
      const float value = block[slot_of[column] * width + place];
      rows[place][column] = bias != nullptr ? value + bias[column] : value;
    }
  }
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(to_lines);
HWY_EXPORT(to_rows);

void rows_to_lines(std::span<const float* const> rows, std::span<const std::int32_t> slot_of,
                   float* block) {
  HWY_DYNAMIC_DISPATCH(to_lines)(rows, slot_of, block);
}

void lines_to_rows(const float* block, std::span<const std::int32_t> slot_of, const float* bias,
                   std::span<float* const> rows) {
  HWY_DYNAMIC_DISPATCH(to_rows)(block, slot_of, bias, rows);
}

}  // namespace sparseline::cpu
#endif
