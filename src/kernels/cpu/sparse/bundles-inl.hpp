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

  HWY_INLINE void clear() { lines = Line::template zeros<sparse::kBundle>(); }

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

  HWY_INLINE void clear() { sums = hn::Zero(Four()); }

  static HWY_INLINE hn::Vec<Four> gather(const float* from, const auto& at) {
    const auto one = [&](int j) HWY_ATTR { return hn::Set(Four(), from[at[j]]); };
    return ConcatLowerLower(Four(), hn::OddEven(one(3), one(2)), hn::OddEven(one(1), one(0)));
  }

  HWY_INLINE void load(const float* out, const sparse::Bundle& bundle) {
    sums = gather(out, bundle.slots);
  }

  template <ElementType kType>
  HWY_INLINE void add(const sparse::EdgeBundle<kType>& edges, const float* in) {
    const auto [low, high] = std::bit_cast<std::array<std::uint32_t, 2>>(edges.inputs);
    const std::array inputs{low & 0xFFFFU, low >> 16U, high & 0xFFFFU, high >> 16U};
    sums = hn::MulAdd(weights_of(Four(), edges), gather(in, inputs), sums);
  }

  [[nodiscard]] HWY_INLINE Line operator[](int j) const {
    return {{hn::Set(typename Line::Tag(), hn::ExtractLane(sums, j))}};
  }
};

/// Sums kCount bundles of one pass side by side, and moves their streams on. With kAdds, it goes on
/// from the sums in `out`.
template <class Line, int kCount, bool kAdds, ElementType kType>
HWY_INLINE void sum_bundles(const sparse::Bundle* bundles,
                            const sparse::EdgeBundle<kType>** streams, const float* in,
                            const float* out, const auto& store) {
  constexpr int kStepsToL1 = 16;
  constexpr int kStepsToL2 = 96;
  std::array<BundleSums<Line>, kCount> sums;
  std::array<const sparse::EdgeBundle<kType>*, kCount> edges;
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    kAdds ? sums[i].load(out, bundles[i]) : sums[i].clear();
    edges[i] = streams[i];
    streams[i] += bundles[i].length;
  }
  const float* lines = in + bundles->first_input * Line::kRows;
  asm("" : "+r"(lines));  // Keeps that addition out of the loop.
  // A single row takes edges faster than L1's few misses in flight can bring them.
  for (int left = bundles[kCount - 1].length; Line::kRows == 1 && left >= 2; left -= 2) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      hwy::Prefetch(edges[i] + kStepsToL1);
      __builtin_prefetch(edges[i] + kStepsToL2, 0, 2);
      sums[i].add(*edges[i]++, lines);
      sums[i].add(*edges[i]++, lines);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    for (const auto* const end = streams[i]; edges[i] != end; ++edges[i]) {
      hwy::Prefetch(edges[i] + 2 * kStepsToL1);
      sums[i].add(*edges[i], lines);
    }
#pragma GCC unroll 4
    for (int j = 0; j < sparse::kBundle; ++j) store(bundles[i].slots[j], sums[i][j]);
  }
}

/// Without kFinishes, it leaves sums in `out`.
template <class Line, bool kAdds, bool kFinishes, ElementType kType>
std::uint64_t run_bundles(const LayerPlan& layer, const sparse::Bundles& part, const float* in,
                          float* out) {
  using sparse::kStreams;
  Finisher<Line> finisher(layer, out);  // NOLINT(misc-const-correctness): if kFinishes, it changes.
  const auto store = [&](std::int32_t slot, const Line& sum) HWY_ATTR {
    if constexpr (kFinishes) {
      finisher.store(slot, sum);
    } else {
      sum.store(out, slot);
    }
  };
  std::array<const sparse::EdgeBundle<kType>*, kStreams> streams;
  for (int i = 0; i < kStreams; ++i)
    streams[i] = std::get<sparse::Edges<kType>>(part.edges).data() + part.stream_starts[i];
  const std::span bundles(part.bundles);
  for (std::size_t i = 0; i < bundles.size();) {
    if constexpr (Line::kRows == 1) {
      if (i % kStreams == 0 && i + kStreams <= bundles.size() &&
          bundles[i].first_input == bundles[i + kStreams - 1].first_input) {
        sum_bundles<Line, kStreams, kAdds>(&bundles[i], streams.data(), in, out, store);
        i += kStreams;
        continue;
      }
    }
    sum_bundles<Line, 1, kAdds>(&bundles[i], &streams[i % kStreams], in, out, store);
    ++i;
  }
  return finisher.live_rows();
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
