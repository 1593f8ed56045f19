#pragma once

#include <array>
#include <functional>
#include <span>

#include "chain/cuda/run/model.hpp"

namespace sparseline::cuda {

/// Takes a batch through several steps in parts.
class MicroBatches {
 public:
  using Launch = std::function<void(const Queue&, const LoadedStep&, const Operands&)>;

  MicroBatches(const device::Stream& stream, const Target& target)
      : stream_(stream), target_(target) {}

  /// One micro-batch after another, between buffers that fit L2.
  void run(std::span<const LoadedStep> steps, const Operands& whole, std::int64_t at_once,
           const Launch& launch);

  /// On two streams, so that one keeps the memory busy while the other is between layers. The rows
  /// go back and forth between the two operands, which must have one shape.
  void run_in_halves(std::span<const LoadedStep> steps, Operands whole, const Launch& launch);

 private:
  [[nodiscard]] Activations from_row(Activations lines, std::int64_t row) const;

  /// Of the first step, with the last one's output.
  [[nodiscard]] Operands part_of(Operands whole, std::int64_t first, std::int64_t rows) const;

  const device::Stream& stream_;
  const Target& target_;
  device::Stream second_stream_;
  device::Event meeting_{false};
  std::array<device::Buffer<std::byte>, 2> buffers_;
};

}  // namespace sparseline::cuda
