#pragma once

#include <string>

namespace sparseline::plan {

/// One choice in a plan, and what the cost model predicts for it.
struct StepSummary {
  int first_layer;
  int layers;
  std::string kernel;
  double bytes;  ///< Of activations and weights, each moved once.
  double seconds;
};

}  // namespace sparseline::plan
