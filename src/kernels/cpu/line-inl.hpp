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

#include "pattern/layer_plan.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// One neuron in every row of a block, as some vectors of the kind `Floats`.
template <class Floats, int kVectors>
struct Line {
  using Tag = Floats;
  using Vector = hn::Vec<Floats>;
  static constexpr std::int64_t kLanes = hn::MaxLanes(Floats());
  static constexpr std::int64_t kRows = kVectors * kLanes;

  /// Braces do not zero every instruction set's vectors.
  template <std::size_t kCount>
  static HWY_INLINE std::array<Line, kCount> zeros() {
    std::array<Line, kCount> lines;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kCount * kVectors; ++i) {
      lines[i / kVectors].vectors[i % kVectors] = hn::Zero(Floats());
    }
    return lines;
  }

  static HWY_INLINE Line load(const float* block, std::int64_t slot) {
    const float* start = block + slot * kRows;
    // Without this, GCC works out the address of each vector afresh, which doubles the
    // instructions.
    if constexpr (kVectors > 1) asm("" : "+r"(start));
    Line line;
    for (int i = 0; i < kVectors; ++i) line.vectors[i] = hn::LoadU(Floats(), start + i * kLanes);
    return line;
  }

  HWY_INLINE void store(float* block, std::int64_t slot) const {
    for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(vectors[i], Floats(), block + slot * kRows + i * kLanes);
    }
  }

  [[nodiscard]] HWY_INLINE bool is_zero() const {
    Vector bits = vectors[0];
    for (int i = 1; i < kVectors; ++i) bits = hn::Or(bits, vectors[i]);
    return hn::AllTrue(Floats(), hn::Eq(bits, hn::Zero(Floats())));
  }

  HWY_INLINE void add_product(Vector factor, const Line& input) {
    for (int i = 0; i < kVectors; ++i)
      vectors[i] = hn::MulAdd(factor, input.vectors[i], vectors[i]);
  }

  std::array<Vector, kVectors> vectors;
};

using BlockLine = Line<hn::ScalableTag<float>, 2>;
using HalfLine = Line<hn::ScalableTag<float>, 1>;
using RowLine = Line<hn::CappedTag<float, 1>, 1>;

/// Returns action(line), with the kind of line that a block of so many rows has.
HWY_INLINE std::uint64_t with_line(std::int64_t rows, auto action) {
  if (rows == 1) return action(RowLine{});
  return rows < BlockLine::kRows ? action(HalfLine{}) : action(BlockLine{});
}

/// NaN stays NaN.
template <class Floats>
HWY_INLINE hn::Vec<Floats> clamped(Floats floats, hn::Vec<Floats> value, float lowest,
                                   float highest) {
  const auto low = hn::Set(floats, lowest);
  const auto high = hn::Set(floats, highest);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Min(high, hn::Max(low, value));  // Given a NaN, x86 returns the second operand.
#else
  return hn::IfThenElse(hn::Lt(value, low), low, hn::IfThenElse(hn::Gt(value, high), high, value));
#endif
}

/// Turns sums into outputs, and notes the rows in which any is not zero.
template <class Line>
class Finisher {
 public:
  HWY_INLINE Finisher(const LayerPlan& layer, float* out)
      : epilogue_(layer.epilogue), bias_(layer.bias.data()), out_(out) {}

  HWY_INLINE void store(std::int64_t slot, Line sum) {
    store(slot, sum, hn::Set(Floats(), bias_[slot]));
  }

  HWY_INLINE void store(std::int64_t slot, Line sum, typename Line::Vector bias) {
    for (std::size_t i = 0; i < sum.vectors.size(); ++i) {
      sum.vectors[i] = activate(sum.vectors[i], bias);
      seen_.vectors[i] = hn::Or(seen_.vectors[i], sum.vectors[i]);
    }
    sum.store(out_, slot);
  }

  [[nodiscard]] HWY_INLINE std::uint64_t live_rows() const {
    std::uint64_t live = 0;
    for (std::size_t i = 0; i < seen_.vectors.size(); ++i) {
      std::uint64_t bits = 0;
      hn::StoreMaskBits(Floats(), hn::Not(hn::Eq(seen_.vectors[i], hn::Zero(Floats()))),
                        reinterpret_cast<std::uint8_t*>(&bits));
      live |= bits << (i * Line::kLanes);
    }
    return live;
  }

 private:
  using Floats = typename Line::Tag;
  using Vector = typename Line::Vector;

  [[nodiscard]] HWY_INLINE Vector activate(Vector sum, Vector bias) const {
    if (!epilogue_.bias_always) bias = hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(Floats())), bias);
    return clamped(Floats(), hn::Add(sum, bias), epilogue_.low, epilogue_.high);
  }

  Epilogue epilogue_;
  const float* bias_;
  float* out_;
  Line seen_ = Line::template zeros<1>()[0];
};

template <class Rows>
std::uint64_t finish_in_place(Rows /*kind*/, const LayerPlan& layer, std::int64_t first_slot,
                              std::int64_t end_slot, float* out) {
  Finisher<Rows> finisher(layer, out);
  for (auto slot = first_slot; slot < end_slot; ++slot) finisher.store(slot, Rows::load(out, slot));
  return finisher.live_rows();
}

/// For one row, the vectors lie across the outputs.
inline std::uint64_t finish_in_place(RowLine /*kind*/, const LayerPlan& layer,
                                     std::int64_t first_slot, std::int64_t end_slot, float* out) {
  using Across = Line<hn::CappedTag<float, kTile>, 1>;
  Finisher<Across> finisher(layer, out);
  for (auto at = first_slot / Across::kLanes; at < end_slot / Across::kLanes; ++at) {
    finisher.store(at, Across::load(out, at),
                   hn::LoadU(Across::Tag(), &layer.bias[at * Across::kLanes]));
  }
  return finisher.live_rows() != 0 ? 1 : 0;
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
