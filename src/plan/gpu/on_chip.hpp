#pragma once

#include <span>
#include <vector>

#include "plan/gpu/cones.hpp"
#include "plan/gpu/step.hpp"
#include "plan/layer_plan.hpp"

namespace sparseline::plan::gpu {

/// For whole layers, divided evenly between `blocks`.
OnChipShape whole_shape(std::span<const LayerPlan> layers, int blocks);
OnChipStep pack_whole(std::span<const LayerPlan> layers, int blocks, const Target& target,
                      Image& image);

OnChipShape cone_shape(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                       int warps);
OnChipStep pack_cones(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                      const Target& target, Image& image);

}  // namespace sparseline::plan::gpu
