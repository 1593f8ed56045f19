#pragma once

// Ways on the CPU whose calls take turns over copies of the weights, which so come from memory, as
// they do for one of a model's many layers.

#include "bench/layers/arena.hpp"

namespace sparseline::bench {

/// If the problem is cold, enough copies of so many bytes to fill the caches four times.
/// Otherwise 1.
std::size_t copies_for(const LayerProblem& problem, double bytes);

Way in_turn(std::vector<Way> copies);

}  // namespace sparseline::bench
