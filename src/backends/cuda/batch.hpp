#pragma once

#include <memory>
#include <vector>

#include "backends/backend.hpp"
#include "device/cuda.hpp"
#include "plan/gpu/step.hpp"

namespace sparseline::cuda {

struct LoadedStep {
  plan::gpu::Step step;
  const std::byte* image;  ///< In the device's memory.
};

struct Model {
  plan::gpu::Target target;
  std::vector<LoadedStep> steps;
  device::Buffer<std::int32_t> input_slots;  ///< Per neuron, as are the output slots.
  device::Buffer<std::int32_t> output_slots;
  std::int32_t outputs = 0;
};

std::unique_ptr<Batch> make_batch(const Model& model, int first_droppable);

}  // namespace sparseline::cuda
