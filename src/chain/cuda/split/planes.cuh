#pragma once

// A block's rows in shared memory, and how they get there.

#include "chain/cuda/entries.cuh"
#include "chain/cuda/split/parts.cuh"
#include "kernels/cuda/records.hpp"

namespace sparseline::cuda {

/// The rows of one block.
struct BlockRows {
  int first;
  int count;
};

template <int kFragments, bool kGuarded>
struct Planes {
  std::byte* start;
  int plane_bytes;

  /// What this lane adds to the offset of a line, for Matrices in the first fragment.
  [[nodiscard]] __device__ Word lane_address() const {
    return shared_address(start) + lane_id() / kTile * plane_bytes;
  }

  /// Lane 4g + t reads slots 4t to 4t + 3 of a tile, in row g of each fragment. The last block
  /// repeats its last row. Returns whether this thread read anything but zeros.
  __device__ bool load(const Operands& operands, BlockRows rows, const std::uint16_t* lines) const {
    constexpr int kAtOnce = 4;  // Tiles in flight hide the latency of memory.
    std::array<const float4*, kFragments> starts;
#pragma unroll
    for (int w = 0; w < kFragments; ++w) {
      const int row = rows.first + min(w * kFragmentColumns + lane_id() / 4, rows.count - 1);
      starts[w] =
          address<Fp32, const float4>(operands.in, place_of(operands.rows, row), lane_id() % 4 * 4);
    }
    const int own_slot = lane_id() % 8 / 2 * 4 + lane_id() / 8 % 2 * 2 + lane_id() % 2;
    const int tiles = operands.in.width / kTile;
    Word any = 0;
    for (int first = warp_id(); first < tiles; first += kAtOnce * warp_count()) {
      std::array<std::array<float4, kFragments>, kAtOnce> pieces;
      std::array<Word, kAtOnce> own_lines;
#pragma unroll
      for (int n = 0; n < kAtOnce * kFragments; ++n) {
        const int tile = min(first + n / kFragments * warp_count(), tiles - 1);
        pieces[n / kFragments][n % kFragments] = starts[n % kFragments][4 * tile];
        own_lines[n / kFragments] = __ldg(lines + tile * kTile + own_slot);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce * kFragments; ++n) {
        if (first + n / kFragments * warp_count() >= tiles) break;
        const Matrices parts = split_four(pieces[n / kFragments][n % kFragments]);
        any |= parts.upper.x | parts.upper.y | parts.lower.x | parts.lower.y;
        parts.store<true>(lane_address() + own_lines[n / kFragments] +
                          n % kFragments * 2 * plane_bytes);
      }
    }
    return any != 0;
  }

  __device__ void load(const SparseRows& input, BlockRows rows, const std::uint16_t* lines) const {
    for_each_entry(input, rows.first, rows.count,
                   {reinterpret_cast<uint4*>(start),
                    static_cast<std::size_t>(2 * kFragments * plane_bytes / kSplitLineBytes)},
                   [&](int row, int slot, float value) {
                     const auto [upper, lower] = split_or_except<kGuarded>(value, 0);
                     std::byte* const to = start + row / kFragmentColumns * 2 * plane_bytes +
                                           __ldg(lines + slot) + row % kFragmentColumns * 2;
                     *reinterpret_cast<std::uint16_t*>(to) = upper;
                     *reinterpret_cast<std::uint16_t*>(to + plane_bytes) = lower;
                   });
  }

 private:
  /// All lanes take the short way together, if they can.
  __device__ static Matrices split_four(float4 four) {
    const Word largest = max(max(__float_as_uint(four.x), __float_as_uint(four.y)),
                             max(__float_as_uint(four.z), __float_as_uint(four.w)));
    const ScaledSums scaled{four.x * kActivationScale, four.y * kActivationScale,
                            four.z * kActivationScale, four.w * kActivationScale};
    Least least;
    least.note(scaled[0], scaled[1]);
    least.note(scaled[2], scaled[3]);
    if (__any_sync(kAllLanes, largest >= __float_as_uint(kActivationLimit) ||
                                  (kGuarded && least.is_too_small()))) {
      return {split_or_except<kGuarded>(four.x, four.y), split_or_except<kGuarded>(four.z, four.w)};
    }
    return {split_scaled(scaled[0], scaled[1]), split_scaled(scaled[2], scaled[3])};
  }
};

}  // namespace sparseline::cuda
