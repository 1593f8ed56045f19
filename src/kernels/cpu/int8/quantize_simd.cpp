#include <algorithm>
#include <array>
#include <cmath>

#include "core/numbers.hpp"
#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/int8/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/quantize_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::int8::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr std::int64_t kLanes = hn::MaxLanes(kFloats);

/// Calls visit(column, vector) along a row. Zeros fill the last vector.
HWY_INLINE void for_vectors(const ConstTensorView& x, std::int64_t row, auto visit) {
  constexpr std::int64_t kStretch = 512;
  const std::int64_t start = row * x.row_stride;
  const std::int64_t columns = x.columns;
  std::int64_t column = 0;
  if (x.type == ElementType::fp32) {
    const float* const values = static_cast<const float*>(x.data) + start;
#pragma GCC unroll 2
    for (; column + kLanes <= columns; column += kLanes) {
      visit(column, hn::LoadU(kFloats, values + column));
    }
  }
  for (; column < columns; column += kStretch) {
    std::array<float, kStretch> staged;
    const std::int64_t count = std::min(kStretch, columns - column);
    hn::StoreU(hn::Zero(kFloats), kFloats, &staged[round_up(count, kLanes) - kLanes]);
    if (x.type == ElementType::fp32) {
      std::copy_n(static_cast<const float*>(x.data) + start + column, count, staged.data());
    } else {
      const auto* const halves = static_cast<const std::uint16_t*>(x.data) + start + column;
      widen(x.type, {halves, halves + count}, staged.data());
    }
    for (std::int64_t i = 0; i < count; i += kLanes)
      visit(column + i, hn::LoadU(kFloats, &staged[i]));
  }
}

/// The bits order the positive floats as signed integers and the negative ones as unsigned
/// integers, with NaN beyond infinity. So no NaN gets lost, and no comparison takes more than a
/// clock.
Range range_of_row(const ConstTensorView& x, std::int64_t row) {
  const hn::RebindToSigned<decltype(kFloats)> ints;
  const hn::RebindToUnsigned<decltype(kFloats)> words;
  auto highest = hn::Zero(ints);
  auto lowest = hn::BitCast(words, hn::Set(kFloats, -0.0F));
  for_vectors(x, row, [&](std::int64_t /*column*/, auto values) HWY_ATTR {
    highest = hn::Max(highest, hn::BitCast(ints, values));
    lowest = hn::Max(lowest, hn::BitCast(words, values));
  });
  const float low = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(words, lowest)));
  const float high = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(ints, highest)));
  return std::isfinite(low) && std::isfinite(high) ? Range{low, high} : Range{0, INFINITY};
}

void quantize_row(const ConstTensorView& x, std::int64_t row, const Quantization& quantization,
                  std::uint8_t* to) {
  const hn::RebindToSigned<decltype(kFloats)> ints;
  const hn::Rebind<std::uint8_t, decltype(kFloats)> bytes;
  const auto scale = hn::Set(kFloats, quantization.scale);
  // Adding this rounds to the nearest even integer, which is then in the lowest bits.
  const auto shift = hn::Set(kFloats, 0x1.8p23F);
  const auto offset = hn::Sub(hn::BitCast(ints, shift), hn::Set(ints, quantization.zero_point));
  for_vectors(x, row, [&](std::int64_t column, auto values) HWY_ATTR {
    const auto rounded = hn::BitCast(ints, hn::Add(hn::Div(values, scale), shift));
    hn::StoreU(hn::DemoteTo(bytes, hn::Sub(rounded, offset)), bytes, to + column);
  });
}

}  // namespace
}  // namespace sparseline::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu::int8 {

HWY_EXPORT(range_of_row);
HWY_EXPORT(quantize_row);

void Range::include(const Range& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
}

Quantization Range::in_uint8() const {
  const float scale = (high - low) / UINT8_MAX;
  if (std::isinf(scale)) return {NAN, 0};
  if (scale == 0) return {1, 0};
  return {scale,
          static_cast<std::int32_t>(std::nearbyint(std::min<float>(-low / scale, UINT8_MAX)))};
}

Range range_of(const ConstTensorView& x, std::int64_t row) {
  return HWY_DYNAMIC_DISPATCH(range_of_row)(x, row);
}

void quantize(const ConstTensorView& x, std::int64_t row, const Quantization& quantization,
              std::uint8_t* to) {
  // With a scale of NaN, no output depends on the integers.
  if (!std::isnan(quantization.scale)) HWY_DYNAMIC_DISPATCH(quantize_row)(x, row, quantization, to);
}

}  // namespace sparseline::cpu::int8
#endif
