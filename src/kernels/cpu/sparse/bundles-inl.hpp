// Outputs with no structure: a bundle at a time, each output over its own list of inputs.

#if defined(SPARSELINE_CPU_BUNDLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_BUNDLES_INL
#undef SPARSELINE_CPU_BUNDLES_INL
#else
#define SPARSELINE_CPU_BUNDLES_INL
#endif

#include <hwy/cache_control.h>

#include <bit>

#include "kernels/cpu/line-inl.hpp"
#include "kernels/cpu/sparse/sparse.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

// Names without hn:: are those that the scalar target lacks.

/// A bundle's next four weights, in every four lanes.
template <class Floats, ElementType kType>
HWY_INLINE hn::Vec<Floats> weights_of(Floats floats, const sparse::EdgeBundle<kType>& edges) {
  if constexpr (kType == ElementType::fp32) {
    return hn::LoadDup128(floats, edges.weights.data());
  } else if constexpr (kType == ElementType::bf16) {
    const hn::Repartition<std::uint16_t, Floats> halves;
    const auto four = hn::Set(hn::Repartition<std::uint64_t, Floats>(),
                              std::bit_cast<std::uint64_t>(edges.weights));
    return hn::BitCast(floats,
                       InterleaveLower(halves, hn::Zero(halves), hn::BitCast(halves, four)));
  } else {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    const auto four = hn::Set(hn::Repartition<std::uint64_t, decltype(halves)>(),
                              std::bit_cast<std::uint64_t>(edges.weights));
    return hn::PromoteTo(floats, hn::BitCast(halves, four));
  }
}

/// A bundle's sums in a block of rows.
template <class Line, bool kAcross = Line::kRows == 1 && HalfLine::kLanes >= sparse::kBundle>
struct BundleSums {
  std::array<Line, sparse::kBundle> lines;

  HWY_INLINE BundleSums() : lines(Line::template zeros<sparse::kBundle>()) {}

  HWY_INLINE void load(const float* out, const sparse::Bundle& bundle) {
#pragma GCC unroll 4
    for (int j = 0; j < sparse::kBundle; ++j) lines[j] = Line::load(out, bundle.slots[j]);
  }

  /// Loads bound this kernel, so the four inputs come in one, and the four weights in another.
  template <ElementType kType>
  HWY_INLINE void add(const sparse::EdgeBundle<kType>& edges, const float* in) {
    const typename Line::Tag floats;
    const auto inputs = std::bit_cast<std::uint64_t>(edges.inputs);
    const auto add_edge = [&](int j, typename Line::Vector weight) HWY_ATTR {
      lines[j].add_product(weight, Line::load(in, inputs >> (16 * j) & 0xFFFFU));
    };
    if constexpr (Line::kLanes >= sparse::kBundle) {
      const auto weights = weights_of(floats, edges);
      add_edge(0, hn::Broadcast<0>(weights));
      add_edge(1, hn::Broadcast<1>(weights));
      add_edge(2, hn::Broadcast<2>(weights));
      add_edge(3, hn::Broadcast<3>(weights));
    } else {
#pragma GCC unroll 4
      for (int j = 0; j < sparse::kBundle; ++j) add_edge(j, hn::Set(floats, edges.weight(j)));
    }
  }

  [[nodiscard]] HWY_INLINE Line operator[](int j) const { return lines[j]; }
};

/// For one row, a vector lies across the bundle.
template <class Line>
struct BundleSums<Line, true> {
  using Four = hn::CappedTag<typename hn::TFromD<typename Line::Tag>, sparse::kBundle>;

  hn::Vec<Four> sums;

  HWY_INLINE BundleSums() : sums(hn::Zero(Four())) {}

  static HWY_INLINE hn::Vec<Four> gather(const float* from, const auto& at) {
    const auto one = [&](int j) HWY_ATTR { return hn::Set(Four(), from[at[j]]); };
    return ConcatLowerLower(Four(), hn::OddEven(one(3), one(2)), hn::OddEven(one(1), one(0)));
  }

  HWY_INLINE void load(const float* out, const sparse::Bundle& bundle) {
    sums = gather(out, bundle.slots);
  }

  template <ElementType kType>
  HWY_INLINE void add(const sparse::EdgeBundle<kType>& edges, const float* in) {
    sums = hn::MulAdd(weights_of(Four(), edges), gather(in, edges.inputs), sums);
  }

  [[nodiscard]] HWY_INLINE Line operator[](int j) const {
    return {{hn::Set(typename Line::Tag(), hn::ExtractLane(sums, j))}};
  }
};

/// With kAdds, it goes on from the sums in `out`. Without kFinishes, it leaves sums there.
template <class Line, bool kAdds, bool kFinishes, ElementType kType>
std::uint64_t run_bundles(const LayerPlan& layer, const sparse::Bundles& part, const float* in,
                          float* out) {
  constexpr int kBundlesAhead = 64;
  Finisher<Line> finisher(layer, out);  // NOLINT(misc-const-correctness): if kFinishes, it changes.
  const auto* edges = std::get<sparse::Edges<kType>>(part.edges).data();
  for (const sparse::Bundle& bundle : part.bundles) {
    BundleSums<Line> sums;
    if constexpr (kAdds) sums.load(out, bundle);
    const float* lines = in + bundle.first_input * Line::kRows;
    asm("" : "+r"(lines));  // Keeps that addition out of the loop.
    for (const auto* const end = edges + bundle.length; edges != end; ++edges) {
      hwy::Prefetch(edges + kBundlesAhead);
      // A single row takes edges faster than L1's few misses in flight can bring them.
      if constexpr (Line::kRows == 1) __builtin_prefetch(edges + 4 * kBundlesAhead, 0, 2);
      sums.add(*edges, lines);
    }
#pragma GCC unroll 4
    for (int j = 0; j < sparse::kBundle; ++j) {
      if constexpr (kFinishes) {
        finisher.store(bundle.slots[j], sums[j]);
      } else {
        sums[j].store(out, bundle.slots[j]);
      }
    }
  }
  return finisher.live_rows();
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
