#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/layer_plan.hpp"

namespace sparseline::plan::gpu {

/// Some tiles of the last of a few layers, and everything that they depend on. All lists ascend.
struct Cone {
  std::vector<std::int32_t> inputs;              ///< Slots that the first layer reads.
  std::vector<std::vector<std::int32_t>> tiles;  ///< Per layer.
};

/// Splits fully tiled layers into cones that hold at most `slots` at every depth, and that overlap
/// as little as a greedy search finds. Returns none if dependencies spread too fast to be worth it.
std::vector<Cone> find_cones(std::span<const LayerPlan> layers, int slots);

}  // namespace sparseline::plan::gpu
