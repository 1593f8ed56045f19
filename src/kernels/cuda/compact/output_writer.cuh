#pragma once

#include "kernels/cuda/compact/instructions.cuh"
#include "kernels/cuda/compact/product.hpp"

namespace sparseline::cuda::compact {

/// Writes two pieces of 16 outputs in 8 rows at a time: a strip's halves side by side, or one half
/// in 16 rows. They change places in shared memory, so that each lane has 8 neighbours.
template <bool kBf16, int kHalves = 2>
class OutputWriter {
 public:
  __device__ OutputWriter(const Product& product, int first_output, Bits* scratch)
      : product_(product), first_output_(first_output), scratch_(scratch) {
#pragma unroll
    for (int i = 0; i < 2 * kHalves; ++i) {
      const int output = first_output_ + 8 * i + lane_id() / 4;
      if (product.bias != nullptr && output < product.tiling.outputs)
        bias_[i] = product.bias[output];
    }
  }

  __device__ void write(int first_row, const std::array<float4, 2>& pieces) const {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float4 four = pieces[i / 4];
      const float sum = std::array{four.x, four.y, four.z, four.w}[i % 4];
      scratch_[(lane_id() % 4 * 2 + i % 2) * kWriterPitch + i / 2 * 8 + lane_id() / 4] =
          narrow(activate(sum, bias_[i / 2 % (2 * kHalves)], product_.epilogue), kBf16);
    }
    __syncwarp();
    const int row = first_row + lane_id() / 4 + lane_id() % 4 / (2 * kHalves) * 8;
    if (row >= product_.rows) return;
    const int output = first_output_ + lane_id() % (2 * kHalves) * kVectorValues;
    const Bits* const from =
        scratch_ + lane_id() / 4 * kWriterPitch + lane_id() % 4 * kVectorValues;
    Bits* const to = product_.y[row] + output;
    const int count = min(kVectorValues, product_.tiling.outputs - output);
    if (count == kVectorValues && reinterpret_cast<std::uintptr_t>(to) % 16 == 0) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
      return;
    }
#pragma unroll 1
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

 private:
  const Product& product_;
  int first_output_;
  Bits* scratch_;
  std::array<float, 2 * kHalves> bias_{};
};

}  // namespace sparseline::cuda::compact
