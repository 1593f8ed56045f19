#pragma once

#include "plan/gpu/step.hpp"
#include "plan/layer_plan.hpp"

namespace sparseline::plan::gpu {

/// `reads_input` is true for the network's first layer.
StreamedStep pack_streamed(const LayerPlan& layer, bool reads_input, const Target& target,
                           Image& image);

}  // namespace sparseline::plan::gpu
