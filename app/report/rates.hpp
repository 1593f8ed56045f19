#pragma once

// Charts of the challenge's rate. Their error bars join the rates at the quartiles of the time.

#include "output/bars.hpp"
#include "report/results.hpp"

namespace sparseline::report {

/// A bar for each measurement, by case and device, all on one scale.
Bars rate_bars(std::span<const Measurement> measurements);

/// A chart for each case and device that was measured with several numbers of threads or ranks.
std::vector<Chart> scaling_charts(std::span<const Measurement> measurements);

}  // namespace sparseline::report
