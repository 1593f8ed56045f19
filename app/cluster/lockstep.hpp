#pragma once

// Work that all ranks do at once. One process is the simplest case.

#include <functional>

#include "cluster/ranks.hpp"
#include "lab/experiments/doubt.hpp"

namespace sparseline::cluster {

/// Repeats an action that ends by meeting on the first rank, whose clock then covers the slowest.
/// Only that rank gets the times.
lab::Timed time_together(Ranks& ranks, const std::function<void()>& action);

/// If the action throws a SystemError on one rank it does so on all, and they can go on in step.
void attempt_together(Ranks& ranks, const std::function<void()>& action);

}  // namespace sparseline::cluster
