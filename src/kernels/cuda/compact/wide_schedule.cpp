#include "kernels/cuda/compact/wide_schedule.hpp"

#include <cmath>

namespace sparseline::cuda::compact {
namespace {

constexpr int kMostSplits = 16;

/// To bound the workspace, split blocks have no more chunks than this on a multiprocessor.
constexpr int kSplitChunks = 4;

constexpr std::size_t kChunkSumBytes = sizeof(float) * kChunkRows * kWideOutputs;

/// A warp writes its outputs through 8 rows of shared memory.
constexpr int kLeastWarpBytes = 1024;

}  // namespace

double seconds_of(const WideSchedule& schedule, const Workload& workload, const Limits& limits) {
  // Fitted on an H100.
  constexpr double kFirstSeconds = 5e-6;
  constexpr double kSecondKernelSeconds = 2e-6;
  constexpr double kWaveSeconds = 1.5e-6;
  constexpr double kChunkClocks = 88;
  constexpr double kDecodingFactor = 1.7;  // Eight warps hide little of each other's latency.
  const double tile_clocks =
      std::hypot(kDecodingFactor * workload.tile_clocks, kChunkClocks * schedule.chunks);
  const auto waves_seconds = [&](std::int64_t blocks, int splits) {
    const double tiles = kWideWarps * ceil_div(schedule.warp.strip_tiles, splits);
    return real(ceil_div(blocks, limits.multiprocessors)) *
           (kWaveSeconds + tiles * tile_clocks / limits.clock);
  };
  const double records = real(workload.tiling.tiles()) * workload.mean_vectors * sizeof(Vector);
  const double product = std::max(waves_seconds(schedule.unsplit_blocks(), 1) +
                                      waves_seconds(schedule.split_blocks(), schedule.splits),
                                  records / (0.9 * limits.memory_bandwidth));
  const double sums = real(schedule.split_blocks()) * schedule.chunks * kChunkSumBytes;
  return kFirstSeconds + 2 * real(schedule.sums_at()) / limits.memory_bandwidth + product +
         (schedule.splits > 1 ? kSecondKernelSeconds + sums / limits.memory_bandwidth : 0);
}

WideSchedule choose_wide_schedule(const Workload& workload, std::int64_t rows, const Limits& limits,
                                  const Pins& pins) {
  Schedule warp{};
  warp.bulk_copies = true;
  warp.slot_vectors = workload.footprint.slot_vectors;
  warp.warp_bytes = kBarrierBytes + std::max(workload.footprint.bytes(), kLeastWarpBytes);
  warp.strip_tiles = workload.tiling.strip_tiles();
  const int output_blocks = ceil_div(workload.tiling.outputs, kWideOutputs);
  WideSchedule best{};
  double least = INFINITY;
  for (int chunks = 1; chunks <= pins.chunks.value_or(kMostChunks); ++chunks) {
    const auto row_blocks = static_cast<int>(ceil_div(rows, chunks * kChunkRows));
    const std::int64_t full_waves =
        std::int64_t{row_blocks} * output_blocks / limits.multiprocessors;
    const auto in_full_waves = static_cast<int>(full_waves * limits.multiprocessors / row_blocks);
    for (int splits = 1; splits <= std::min(warp.strip_tiles, pins.splits.value_or(kMostSplits));
         ++splits) {
      const int unsplit = splits == 1 ? output_blocks : in_full_waves;
      if (splits > 1 && unsplit == output_blocks) break;
      const WideSchedule schedule{chunks, splits, row_blocks, output_blocks, unsplit, warp};
      if (schedule.split_blocks() * chunks > std::int64_t{kSplitChunks} * limits.multiprocessors)
        break;
      if (schedule.shared_bytes() > limits.shared_bytes) break;
      // Beyond that, blocks of one chunk were slower than their estimate and than the others.
      if (chunks == 1 && !pins.chunks && (rows > kChunkRows || splits > 4)) break;
      const double seconds = seconds_of(schedule, workload, limits);
      if (seconds < least || (pins.splits && chunks == best.chunks) ||
          (pins.chunks && chunks > best.chunks)) {
        least = seconds;
        best = schedule;
      }
    }
  }
  return best;
}

std::size_t wide_workspace_bytes(const Tiling& tiling, std::int64_t rows, const Limits& limits) {
  const std::int64_t chunks = ceil_div(rows, kChunkRows) + kMostChunks - 1;
  const std::int64_t split_chunks = std::min(
      chunks * ceil_div(tiling.outputs, kWideOutputs) * std::min(tiling.strip_tiles(), kMostSplits),
      std::int64_t{kSplitChunks} * limits.multiprocessors);
  return chunks * tiling.strip_tiles() * kChunkBytes + split_chunks * kChunkSumBytes;
}

}  // namespace sparseline::cuda::compact
