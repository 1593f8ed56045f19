// What the CPU kernels share. Highway includes each -inl file once per instruction set.

#if defined(SPARSELINE_CPU_LINE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_LINE_INL
#undef SPARSELINE_CPU_LINE_INL
#else
#define SPARSELINE_CPU_LINE_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "plan/activation.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr std::int64_t kLanes = hn::MaxLanes(Floats());
constexpr std::int64_t kBlockRows = 2 * kLanes;

/// One neuron in every row of a block.
struct Line {
  Vector first;
  Vector second;
};

HWY_INLINE Line load_line(const float* block, std::int64_t slot) {
  const float* const at = block + slot * kBlockRows;
  return {hn::Load(Floats(), at), hn::Load(Floats(), at + kLanes)};
}

HWY_INLINE void add_product(Line& sum, float weight, const Line& input) {
  const Vector factor = hn::Set(Floats(), weight);
  sum = {hn::MulAdd(factor, input.first, sum.first), hn::MulAdd(factor, input.second, sum.second)};
}

/// Turns sums into outputs, and notes the rows in which any is not zero.
class Finisher {
 public:
  HWY_INLINE Finisher(const plan::Activation& activation, float* out)
      : activation_(activation), out_(out) {}

  HWY_INLINE void store(std::int64_t slot, const Line& sum, float bias) {
    const Line value{activate(sum.first, bias), activate(sum.second, bias)};
    hn::Store(value.first, Floats(), out_ + slot * kBlockRows);
    hn::Store(value.second, Floats(), out_ + slot * kBlockRows + kLanes);
    seen_ = {hn::Or(seen_.first, value.first), hn::Or(seen_.second, value.second)};
  }

  [[nodiscard]] HWY_INLINE std::uint64_t live_rows() const {
    std::array<float, kBlockRows> bits{};
    hn::StoreU(seen_.first, Floats(), bits.data());
    hn::StoreU(seen_.second, Floats(), bits.data() + kLanes);
    std::uint64_t live = 0;
    for (int row = 0; row < kBlockRows; ++row) {
      live |= static_cast<std::uint64_t>(bits[row] != 0) << row;
    }
    return live;
  }

 private:
  [[nodiscard]] HWY_INLINE Vector activate(Vector sum, float bias) const {
    Vector added = hn::Set(Floats(), bias);
    if (!activation_.bias_always) {
      added = hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(Floats())), added);
    }
    sum = hn::Add(sum, added);
    const Vector low = hn::Set(Floats(), activation_.low);
    const Vector high = hn::Set(Floats(), activation_.high);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    return hn::Min(high, hn::Max(low, sum));  // Given a NaN, x86 returns the second operand.
#else
    return hn::IfThenElse(hn::Lt(sum, low), low, hn::IfThenElse(hn::Gt(sum, high), high, sum));
#endif
  }

  plan::Activation activation_;
  float* out_;
  Line seen_{};
};

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
