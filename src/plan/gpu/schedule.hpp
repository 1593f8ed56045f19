#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/gpu/step.hpp"
#include "plan/layer_plan.hpp"
#include "plan/tiling.hpp"

namespace sparseline::plan::gpu {

/// Tensor cores truncate, and from 28 inputs up the fp32 error bound has room for that.
inline constexpr TilingRules kTilingRules{.least_fill = 0.25, .least_fan_in = 28};

/// Divides consecutive layers into steps, gives each the cheapest kernel family, and packs it.
std::vector<Step> schedule(std::span<const LayerPlan> layers, int first_layer,
                           const Target& target);

/// The seconds for a layer of the first step, unless the target's choices cannot be followed.
std::optional<double> predict(std::span<const LayerPlan> layers, const Target& target);

}  // namespace sparseline::plan::gpu
