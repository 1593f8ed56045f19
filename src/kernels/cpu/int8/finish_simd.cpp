#include <algorithm>

#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/int8/finish.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/finish_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

using int8::kGroup;

template <bool kClamps>
HWY_INLINE void finish_row(const int8::GroupSums& sums, const int8::GroupEpilogue& own,
                           int8::Quantization input, Clamp clamp, float* out) {
  const hn::ScalableTag<float> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const hn::RebindToUnsigned<decltype(floats)> words;
  const auto zero_point = hn::Set(words, input.zero_point);
  const auto input_scale = hn::Set(floats, input.scale);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kGroup; i += hn::MaxLanes(floats)) {
    const auto offset =
        hn::Mul(zero_point, hn::BitCast(words, hn::Load(ints, &own.weight_sums[i])));
    const auto sum = hn::BitCast(ints, hn::Sub(hn::Load(words, &sums[i]), offset));
    auto value =
        hn::Mul(hn::ConvertTo(floats, sum), hn::Mul(input_scale, hn::Load(floats, &own.scales[i])));
    // Keeps the compiler from fusing that product with this sum.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    asm("" : "+v"(value.raw));
#else
    asm("" : "+m"(value));
#endif
    value = hn::Add(value, hn::Load(floats, &own.bias[i]));
    hn::StoreU(kClamps ? clamped(floats, value, clamp.low, clamp.high) : value, floats, out + i);
  }
}

template <bool kClamps>
void finish_rows(const int8::Outputs& outputs, std::int64_t group, const int8::GroupSums* sums) {
  const auto [y, inputs, groups, clamp] = outputs;
  const auto count =
      static_cast<std::size_t>(std::min<std::int64_t>(kGroup, y.columns - group * kGroup));
  const bool in_place = y.type == ElementType::fp32 && count == kGroup;
  for (std::int64_t row = 0; row < y.rows; ++row) {
    const std::int64_t first = row * y.row_stride + group * kGroup;
    std::array<float, kGroup> staged;
    finish_row<kClamps>(sums[row], groups[group], inputs[row], clamp,
                        in_place ? static_cast<float*>(y.data) + first : staged.data());
    if (y.type != ElementType::fp32) {
      narrow(y.type, {staged.data(), count}, static_cast<std::uint16_t*>(y.data) + first);
    } else if (!in_place) {
      std::copy_n(staged.data(), count, static_cast<float*>(y.data) + first);
    }
  }
}

void finish_group(const int8::Outputs& outputs, std::int64_t group, const int8::GroupSums* sums) {
  const bool clamps = outputs.clamp.low != Clamp{}.low || outputs.clamp.high != Clamp{}.high;
  (clamps ? finish_rows<true> : finish_rows<false>)(outputs, group, sums);
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(finish_group);

void int8::finish(const Outputs& outputs, std::int64_t group, const GroupSums* sums) {
  HWY_DYNAMIC_DISPATCH(finish_group)(outputs, group, sums);
}

}  // namespace sparseline::cpu
#endif
