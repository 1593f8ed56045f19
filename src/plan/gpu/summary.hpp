#pragma once

#include "plan/gpu/step.hpp"
#include "plan/gpu/target.hpp"
#include "plan/summary.hpp"

namespace sparseline::plan::gpu {

/// The step's family, parameters and predicted cost at this many live rows.
StepSummary summarize(const Step& step, std::int64_t rows, const Target& target);

}  // namespace sparseline::plan::gpu
