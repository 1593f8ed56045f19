// Outputs with no structure: one at a time, each over its own list of inputs.

#if defined(SPARSELINE_CPU_LOOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_LOOSE_INL
#undef SPARSELINE_CPU_LOOSE_INL
#else
#define SPARSELINE_CPU_LOOSE_INL
#endif

#include "backends/cpu/line-inl.hpp"
#include "plan/layer_plan.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

HWY_INLINE Line add_lines(const Line& a, const Line& b) {
  return {hn::Add(a.first, b.first), hn::Add(a.second, b.second)};
}

inline std::uint64_t run_loose(const plan::LayerPlan& layer, const float* in, float* out) {
  constexpr std::size_t kChains = 4;  // Independent sums hide the latency of FMA.
  Finisher finisher(layer.activation, out);
  for (std::int64_t output = 0; output < layer.loose.rows(); ++output) {
    const auto inputs = layer.loose.indices(output);
    const auto weights = layer.loose.values(output);
    std::array<Line, kChains> sums{};
    std::size_t i = 0;
    for (; i + kChains <= inputs.size(); i += kChains) {
#pragma GCC unroll 4
      for (std::size_t j = 0; j < kChains; ++j) {
        add_product(sums[j], weights[i + j], load_line(in, inputs[i + j]));
      }
    }
    for (; i < inputs.size(); ++i) add_product(sums[0], weights[i], load_line(in, inputs[i]));
    const std::int64_t slot = layer.first_loose() + output;
    finisher.store(slot, add_lines(add_lines(sums[0], sums[1]), add_lines(sums[2], sums[3])),
                   layer.bias[slot]);
  }
  return finisher.live_rows();
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
