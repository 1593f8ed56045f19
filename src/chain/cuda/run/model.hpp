#pragma once

#include <vector>

#include "chain/cuda/step.hpp"
#include "device/cuda.hpp"

namespace sparseline::cuda {

struct LoadedStep {
  Step step;
  const std::byte* image;  ///< In the device's memory, or in its Shard.
};

/// Steps whose images lie in the host's pinned memory, and are sent when their turn comes.
struct Shard {
  int first_layer;
  int end_layer;
  std::span<const std::byte> images;
};

/// The network's inputs or its outputs.
struct Boundary {
  std::int32_t neurons = 0;
  device::Buffer<std::int32_t> slot_of;
  bool in_place = false;  ///< The step there can use the caller's dense rows as they lie.
};

/// A network on one GPU.
struct Model {
  int gpu = device::current_gpu();
  Target target;
  std::vector<LoadedStep> steps;
  std::vector<Shard> shards;    ///< For the last steps, if not all fit.
  std::size_t shard_bytes = 0;  ///< Of the largest.
  std::vector<device::Buffer<std::byte>> images;
  Boundary inputs;
  Boundary outputs;
  device::Buffer<std::int32_t> input_in_slot;

  [[nodiscard]] std::int32_t widest_between_steps() const {
    std::int32_t most = 0;
    for (std::size_t i = 1; i < steps.size(); ++i)
      most = std::max(most, steps[i].step.widths.front());
    return most;
  }

  /// The most that a step needs for this many rows.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const {
    std::size_t most = 0;
    for (const auto& [step, image] : steps) {
      if (step.kernel) most = std::max(most, step.kernel->workspace_bytes(rows));
    }
    return most;
  }
};

}  // namespace sparseline::cuda
