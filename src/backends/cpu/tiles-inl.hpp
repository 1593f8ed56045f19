// Dense tiles: a register tile of outputs by rows, fed by broadcast weights.

#if defined(SPARSELINE_CPU_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_TILES_INL
#undef SPARSELINE_CPU_TILES_INL
#else
#define SPARSELINE_CPU_TILES_INL
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/line-inl.hpp"
#include "plan/layer_plan.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

/// The sums take half of the registers: 16 of AVX-512's 32, and otherwise 8.
constexpr int kOutputsAtOnce = kLanes >= 16 ? 8 : 4;

/// Gathered lines follow no pattern that the hardware could predict.
HWY_INLINE void prefetch_share(const plan::Panel& panel, int first, const float* in) {
  constexpr std::int64_t kCacheLine = 64 / sizeof(float);
  for (int k = first; k < first + kOutputsAtOnce; ++k) {
    for (std::int64_t row = 0; row < kBlockRows; row += kCacheLine) {
      hwy::Prefetch(in + panel[k] * kBlockRows + row);
    }
  }
}

inline std::uint64_t run_tiles(const plan::LayerPlan& layer, const float* in, float* out) {
  Finisher finisher(layer.activation, out);
  const plan::Panel* const panels = layer.panels.data();
  const plan::Block* const blocks = layer.blocks.data();
  const float* const bias = layer.bias.data();
  const std::int32_t last_block = layer.tile_start.back() - 1;
  for (std::int32_t tile = 0, tiles = layer.tiles(); tile < tiles; ++tile) {
    const std::int32_t begin = layer.tile_start[tile];
    const std::int32_t end = layer.tile_start[tile + 1];
    for (int first = 0; first < plan::kTile; first += kOutputsAtOnce) {
      std::array<Line, kOutputsAtOnce> sums{};
      prefetch_share(panels[std::min(end + 1, last_block)], first, in);
      for (std::int32_t block = begin; block < end; ++block) {
#pragma GCC unroll 16
        for (int k = 0; k < plan::kTile; ++k) {
          const Line input = load_line(in, panels[block][k]);
#pragma GCC unroll 8
          for (int j = 0; j < kOutputsAtOnce; ++j) {
            add_product(sums[j], blocks[block][k][first + j], input);
          }
        }
      }
#pragma GCC unroll 8
      for (int j = 0; j < kOutputsAtOnce; ++j) {
        const std::int64_t slot = std::int64_t{tile} * plan::kTile + first + j;
        finisher.store(slot, sums[j], bias[slot]);
      }
    }
  }
  return finisher.live_rows();
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
