#pragma once

#include "pattern/tiling.hpp"

namespace sparseline {

/// Gives a plan its tiles' panels and blocks.
void fill_blocks(const ByOutput& weights, const Tiling& tiling, LayerPlan& plan);

}  // namespace sparseline
