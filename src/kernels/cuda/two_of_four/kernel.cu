#include "kernels/cuda/two_of_four/reader.cuh"

namespace sparseline::cuda::two_of_four {
namespace {

constexpr int kExpandThreads = 128;

/// A block takes a tile, and a thread two groups in each half of it.
__global__ void expand_groups(const compact::Expansion expansion) {
  const auto& record = *reinterpret_cast<const Record*>(expansion.weights.vectors +
                                                        expansion.weights.firsts[blockIdx.x]);
  const auto group = static_cast<int>(threadIdx.x % 8 * 2);
  const auto output = static_cast<int>(threadIdx.x / 8);
  const auto two_groups = [&](int row) {
    return ulonglong2{group_at(record, row, group), group_at(record, row, group + 1)};
  };
  const ulonglong2 upper = two_groups(output);
  const ulonglong2 lower = two_groups(output + 16);
  compact::Bits* const to =
      expansion.dense[blockIdx.x / expansion.strip_tiles * compact::kTileOutputs + output] +
      blockIdx.x % expansion.strip_tiles * compact::kTileInputs + group * kGroup;
  *reinterpret_cast<ulonglong2*>(to) = upper;
  *reinterpret_cast<ulonglong2*>(to + 16 * expansion.dense.stride) = lower;
}

void expand(const Queue& queue, const compact::Expansion& expansion,
            const compact::Footprint& /*footprint*/) {
  launch(queue, {.blocks = expansion.tiles, .threads = kExpandThreads}, expand_groups, expansion);
}

}  // namespace

const compact::Launches& launches() {
  static const compact::Launches all{compact::multiply_with<Reader>, multiply_wide, expand};
  return all;
}

}  // namespace sparseline::cuda::two_of_four
