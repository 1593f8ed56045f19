#pragma once

#include <memory>
#include <span>

#include "backends/backend.hpp"
#include "backends/cpu/kernels.hpp"
#include "plan/planner.hpp"

namespace sparseline::cpu {

struct Model {
  Kernels kernels = best_kernels();
  plan::Planner planner{{}};
  std::vector<plan::LayerPlan> layers;
};

std::unique_ptr<Batch> make_batch(const Model& model, int first_droppable);

}  // namespace sparseline::cpu
