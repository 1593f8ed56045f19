// Which layers keep within the range of two fp16 parts.

#include <cmath>

#include "chain/cuda/on_chip/on_chip.hpp"

namespace sparseline::cuda {
namespace {

/// Scaled, it stays far from overflow.
constexpr float kLargestBias = 0x1p64F;

/// The two parts of any other weight may be further from it than 2^-22.
constexpr float kLeastWeight = 0x1p-14F / kWeightScale;
constexpr float kWeightLimit = 0x1p15F / kWeightScale;

}  // namespace

Split split_for(const LayerPlan& layer, const Target& target) {
  // stmatrix came with clusters.
  if (target.element != ElementType::fp32 || target.strict_fp32 ||
      target.limits.largest_cluster == 1)
    return Split::none;
  // With such a clamp no output is negative or too large for fp16, and the cap makes none too
  // small.
  const auto [low, high, bias_always] = layer.epilogue;
  if (low != 0 || high < kLeastActivation || high >= kActivationLimit || !bias_always)
    return Split::none;
  const OnChipShape shape{.split = Split::guarded, .slots = std::max(layer.inputs, layer.outputs)};
  if (shape.shared_bytes(1) > target.limits.shared_bytes) return Split::none;
  bool dwarfed = true;
  for (std::int32_t tile = 0; tile < layer.tiles(); ++tile) {
    if (layer.panels_of(tile).size() != 2) return Split::none;
    std::array<float, kTile> sums{};
    int misfits = 0;
    for (const Block& block : std::span(layer.blocks).subspan(layer.tile_start[tile], 2)) {
      for (const auto& weights : block) {
#pragma omp simd reduction(+ : misfits)
        for (int i = 0; i < kTile; ++i) {
          const float magnitude = std::abs(weights[i]);
          sums[i] += magnitude;
          misfits +=
              int{magnitude >= kWeightLimit} + int{magnitude < kLeastWeight} - int{magnitude == 0};
        }
      }
    }
    for (int i = 0; i < kTile; ++i) {
      const float bias = std::abs(layer.bias[tile * kTile + i]);
      if (misfits > 0 || bias > kLargestBias) return Split::none;
      // Once scaled, a small input loses less than 2^-23. Together they may lose that share of the
      // bias.
      // What is left of a sum beside a bias of 2^-9 is never so small that its parts are both zero.
      dwarfed = dwarfed && (sums[i] == 0 || std::max(sums[i], 2.0F) <= kActivationScale * bias);
    }
  }
  return dwarfed ? Split::absolute : Split::guarded;
}

}  // namespace sparseline::cuda
