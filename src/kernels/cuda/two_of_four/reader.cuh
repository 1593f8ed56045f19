#pragma once

// The sparse tensor cores take the weights as they are stored, so memory bounds the product.
// Records have one length, and are found without the table.

#include "kernels/cuda/compact/multiply.cuh"
#include "kernels/cuda/two_of_four/format.hpp"

namespace sparseline::cuda::two_of_four {

using compact::load_once;
using compact::sparse_mma;
using compact::TileInputs;

template <int kStrips, int /*kGroups*/>
class Reader {
 public:
  static constexpr bool kTwists = false;

  __device__ Reader(const compact::Weights& weights, const compact::Walk<kStrips>& walk,
                    const compact::Schedule& /*schedule*/, const compact::WarpMemory& /*memory*/)
      : records_(reinterpret_cast<const Record*>(weights.vectors)), walk_(walk) {
    if (walk.steps > 0) load();
  }

  __device__ static void open() {}

  /// The instruction wants each group of four inputs spread over two neighbouring lanes.
  template <std::size_t kGroups>
  __device__ static void arrange(TileInputs<kGroups>& inputs) {
    const bool odd = lane_id() % 2 != 0;
#pragma unroll
    for (std::size_t i = 0; i < 2 * kGroups; ++i) {
      uint4& x = inputs[i / 2][i % 2];
      const Word first = __shfl_xor_sync(kAllLanes, odd ? x.x : x.y, 1);
      const Word second = __shfl_xor_sync(kAllLanes, odd ? x.z : x.w, 1);
      x = odd ? uint4{first, second, x.y, x.w} : uint4{x.x, x.z, first, second};
    }
  }

  template <bool kBf16, std::size_t kGroups>
  __device__ void multiply(const TileInputs<kGroups>& inputs, compact::StripSums<kGroups>& sums) {
#pragma unroll
    for (std::size_t half = 0; half < 2; ++half) {
      const Word metadata = half == 0 ? metadata_.x : metadata_.y;
#pragma unroll
      for (std::size_t group = 0; group < kGroups; ++group) {
        sparse_mma<kBf16, 0>(sums[0][group], pairs_[2 * half], inputs[group][half], metadata);
        sparse_mma<kBf16, 1>(sums[1][group], pairs_[2 * half + 1], inputs[group][half], metadata);
      }
    }
    if (++step_ < walk_.steps) load();
  }

 private:
  __device__ void load() {
    const Record& record = records_[walk_.tile(step_)];
    const auto* const pairs = reinterpret_cast<const uint4*>(record.pairs.data()) + lane_id();
#pragma unroll
    for (std::ptrdiff_t i = 0; i < 4; ++i) pairs_[i] = load_once(pairs + kWarp * i);
    metadata_ = load_once(reinterpret_cast<const uint2*>(record.metadata.data()) + lane_id());
  }

  const Record* records_;
  const compact::Walk<kStrips>& walk_;
  int step_ = 0;
  std::array<uint4, 4> pairs_{};
  uint2 metadata_{};
};

}  // namespace sparseline::cuda::two_of_four
