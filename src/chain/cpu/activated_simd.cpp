#include "chain/cpu/activated.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "chain/cpu/activated_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// It needs the headers above.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, kTile> kFloats;
using Vector = hn::Vec<decltype(kFloats)>;

HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }

/// exp(-|x|), which cannot overflow. It stops short of the subnormal numbers, which are slow.
HWY_INLINE Vector decay(Vector x) {
  const Vector limit = all(80);
  return hn::IfThenElseZero(hn::Lt(hn::Abs(x), limit),
                            hn::Exp(kFloats, hn::Neg(hn::Min(hn::Abs(x), limit))));
}

HWY_INLINE Vector sigmoid_of(Vector x) {
  const Vector small = decay(x);
  return hn::Div(hn::IfThenElse(hn::Lt(x, all(0)), small, all(1)), hn::Add(all(1), small));
}

/// The normal distribution, by formula 7.1.26 of Abramowitz and Stegun: within 2^-23.
HWY_INLINE Vector normal_cdf(Vector x) {
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.2316419F), all(1)));
  Vector sum = all(0.5307027145F);
  for (const float term : {-0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F}) {
    sum = hn::MulAdd(sum, t, all(term));
  }
  const Vector tail = hn::Mul(hn::Mul(sum, t), decay(hn::Mul(hn::Mul(x, x), all(0.5F))));
  return hn::IfThenElse(hn::Lt(x, all(0)), tail, hn::Sub(all(1), tail));
}

template <Activation::Function kFunction>
HWY_INLINE Vector activated(Vector x, Vector alpha) {
  if constexpr (kFunction == Activation::tanh) {
    return hn::Tanh(kFloats, x);
  } else if constexpr (kFunction == Activation::sigmoid) {
    return sigmoid_of(x);
  } else if constexpr (kFunction == Activation::gelu) {
    return hn::Mul(x, normal_cdf(x));
  } else if constexpr (kFunction == Activation::gelu_tanh) {
    // (1 + tanh(u)) / 2 is the sigmoid of 2 u.
    const Vector slope = hn::MulAdd(hn::Mul(x, x), all(0.0713548163F), all(1.5957691216F));
    return hn::Mul(x, sigmoid_of(hn::Mul(x, slope)));
  } else if constexpr (kFunction == Activation::silu) {
    return hn::Mul(x, sigmoid_of(x));
  } else if constexpr (kFunction == Activation::leaky_relu) {
    return hn::IfThenElse(hn::Lt(x, all(0)), hn::Mul(alpha, x), x);
  } else {
    const Vector below = hn::Expm1(kFloats, hn::Max(hn::Min(x, all(0)), all(-80)));
    return hn::IfThenElse(hn::Lt(x, all(0)), hn::Mul(alpha, below), x);
  }
}

template <Activation::Function kFunction>
void activate_all(float alpha, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); i += hn::Lanes(kFloats)) {
    const Vector x = hn::LoadU(kFloats, &values[i]);
    hn::StoreU(hn::IfThenElse(hn::IsNaN(x), x, activated<kFunction>(x, all(alpha))), kFloats,
               &values[i]);
  }
}

void activate_tiles(Activation activation, std::span<float> values) {
  constexpr std::array kAfterNone{
      activate_all<Activation::tanh>, activate_all<Activation::sigmoid>,
      activate_all<Activation::gelu>, activate_all<Activation::gelu_tanh>,
      activate_all<Activation::silu>, activate_all<Activation::leaky_relu>,
      activate_all<Activation::elu>};
  if (activation) kAfterNone.at(activation.function - 1)(activation.alpha, values);
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(activate_tiles);

void apply_activation(Activation activation, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(activate_tiles)(activation, values);
}

}  // namespace sparseline::cpu
#endif
