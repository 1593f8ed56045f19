#pragma once

#include <array>

#include "chain/cuda/run/model.hpp"

namespace sparseline::cuda {

/// Takes a sparse input through a step's masked layers, and owns the masks.
class MaskedStart {
 public:
  MaskedStart(const device::Stream& stream, const Target& target)
      : stream_(stream), target_(target) {}

  /// Marks the rows as other layers do. The pieces alternate between the two buffers, and end in
  /// the first.
  MaskedRows run(const LoadedStep& loaded, const SparseRows& input, RowSet rows,
                 device::Buffer<std::byte>& first, device::Buffer<std::byte>& second);

 private:
  const device::Stream& stream_;
  const Target& target_;
  std::array<device::Buffer<MaskWord>, 2> masks_;
  device::Buffer<std::uint32_t> by_row_;
  device::Buffer<std::uint32_t> marked_;
};

}  // namespace sparseline::cuda
