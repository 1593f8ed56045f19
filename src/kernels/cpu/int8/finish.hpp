#pragma once

// From int32 sums to a caller's floats.

#include <array>
#include <vector>

#include "core/element.hpp"
#include "kernels/cpu/int8/quantize.hpp"
#include "sparseline/network.hpp"

namespace sparseline::cpu::int8 {

/// Outputs are finished this many at a time.
inline constexpr int kGroup = 64;

/// What a group's outputs need beside their sums.
struct alignas(64) GroupEpilogue {
  std::array<std::int32_t, kGroup> weight_sums;  ///< The inputs' zero point counts so many times.
  std::array<float, kGroup> scales;
  std::array<float, kGroup> bias;
};

/// A group's sums in one row. They may have wrapped around.
struct alignas(64) GroupSums : std::array<std::uint32_t, kGroup> {};

/// Where the outputs of some rows go.
struct Outputs {
  TensorView y;
  const Quantization* inputs;  ///< For each row.
  const GroupEpilogue* groups;
  Clamp clamp;

  /// So that the stores need not wait for memory.
  void prefetch(std::int64_t output) const {
    const std::int64_t bytes = size_of(y.type);
    for (std::int64_t row = 0; row < y.rows && output < y.columns; ++row) {
      __builtin_prefetch(static_cast<char*>(y.data) + (row * y.row_stride + output) * bytes, 0, 2);
    }
  }
};

/// Takes a GroupSums for each row. Every step is rounded, so all processors give the same bits.
void finish(const Outputs& outputs, std::int64_t group, const GroupSums* sums);

}  // namespace sparseline::cpu::int8
