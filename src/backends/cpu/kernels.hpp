#pragma once

#include <cstdint>

#include "plan/layer_plan.hpp"

namespace sparseline::cpu {

/// Computes outputs for one block of rows, which lies as [slot][row], so that each gathered input
/// is one aligned line. Returns a bit for each row that has a non-zero among them.
using Kernel = std::uint64_t (*)(const plan::LayerPlan& layer, const float* in, float* out);

/// The kernels for one instruction set.
struct Kernels {
  const char* name;
  int block_rows;
  Kernel tiles;
  Kernel loose;
};

/// For the best instruction set that this processor has.
Kernels best_kernels();

}  // namespace sparseline::cpu
