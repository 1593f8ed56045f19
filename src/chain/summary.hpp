#pragma once

#include <string>
#include <string_view>

namespace sparseline {

/// One choice in a plan, and what the cost model predicts for it.
struct StepSummary {
  int first_layer;
  int layers;
  std::string kernel;
  double bytes;  ///< Of activations and weights, each moved once.
  double seconds;
  std::string_view arithmetic = "FP32";  ///< Or, on tensor cores, "TF32" or "FP16".
  std::string_view memory = "DRAM";      ///< The nearest level that those bytes can pass through.
  bool fuses = false;                    ///< Whether it shares a launch with its neighbours.
};

}  // namespace sparseline
