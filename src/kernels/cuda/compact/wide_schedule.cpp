#include "kernels/cuda/compact/wide_schedule.hpp"

#include <cmath>

#include "kernels/cuda/compact/product.hpp"

namespace sparseline::cuda::compact {
namespace {

constexpr int kMostSplits = 16;

/// For each multiprocessor, to bound the workspace.
constexpr std::size_t kMostSumBytes = std::size_t{256} << 10U;

constexpr int kLeastScratchBytes = 8 * kWriterPitch * sizeof(Bits);

WideSchedule unsplit_schedule(const Workload& workload, std::int64_t rows, const Limits& limits,
                              int chunks) {
  constexpr int kAlignment = 128;
  const int output_blocks = ceil_div(workload.tiling.strips(), block_strips(chunks));
  const int scratch_bytes = std::max(workload.footprint.scratch_bytes, kLeastScratchBytes);
  const int stages_at =
      round_up(WideSchedule::kScratchAt + kDecodingWarps * scratch_bytes, kAlignment);
  // A format that reads few rows' records where they lie has no slots in its footprint.
  const int slot_vectors = 1 + std::max(workload.most_vectors, workload.footprint.slot_vectors);
  const int stage_bytes =
      round_up(chunks * kChunkBytes + block_strips(chunks) * 16 * slot_vectors, kAlignment);
  return {.chunks = chunks,
          .splits = 1,
          .row_blocks = static_cast<int>(ceil_div(rows, chunks * kChunkRows)),
          .output_blocks = output_blocks,
          .unsplit = output_blocks,
          .strip_tiles = workload.tiling.strip_tiles(),
          .scratch_bytes = scratch_bytes,
          .stages_at = stages_at,
          .stages = std::min(kMostStages, (limits.shared_bytes - stages_at) / stage_bytes),
          .stage_bytes = stage_bytes,
          .slot_vectors = slot_vectors};
}

}  // namespace

double seconds_of(const WideSchedule& schedule, const Workload& workload, const Limits& limits) {
  // Fitted on an H200, whose multiprocessors are the H100's, and for 2:4 on an H100.
  constexpr double kFirstSeconds = 2.3e-6;
  constexpr double kSecondKernelSeconds = 2.6e-6;
  constexpr double kWaveSeconds = 3.5e-6;
  constexpr double kChunkClocks = 85;
  constexpr double kSparseChunkClocks = 62;
  constexpr double kHalvesFactor = 1.5;  // Two warps each pass over the whole record.
  const double decoding =
      (84 + 0.57 * workload.tile_clocks) * (warp_halves(schedule.chunks) == 1 ? kHalvesFactor : 1);
  const double tile_clocks = std::hypot(
      decoding, (workload.sparse_products ? kSparseChunkClocks : kChunkClocks) * schedule.chunks);
  const auto waves_seconds = [&](std::int64_t blocks, int splits) {
    const double tiles = block_strips(schedule.chunks) * ceil_div(schedule.strip_tiles, splits);
    return real(ceil_div(blocks, limits.multiprocessors)) *
           (kWaveSeconds + tiles * tile_clocks / limits.clock);
  };
  const double records = real(workload.tiling.tiles()) * workload.mean_vectors * sizeof(Vector);
  const double product = std::max(waves_seconds(schedule.unsplit_blocks(), 1) +
                                      waves_seconds(schedule.split_blocks(), schedule.splits),
                                  records / (0.9 * limits.memory_bandwidth));
  return kFirstSeconds + product + (schedule.splits > 1 ? kSecondKernelSeconds : 0) +
         real(2 * schedule.sums_at() + schedule.sum_bytes()) / limits.memory_bandwidth;
}

WideSchedule choose_wide_schedule(const Workload& workload, std::int64_t rows, const Limits& limits,
                                  const Pins& pins) {
  WideSchedule best{};
  double least = INFINITY;
  for (int chunks = 1; chunks <= pins.chunks.value_or(kMostChunks); ++chunks) {
    WideSchedule schedule = unsplit_schedule(workload, rows, limits, chunks);
    if (schedule.stages <= kBusyStages) continue;
    const std::int64_t full_waves = schedule.unsplit_blocks() / limits.multiprocessors;
    const int most_splits = std::min(schedule.strip_tiles, pins.splits.value_or(kMostSplits));
    while (schedule.splits <= most_splits &&
           schedule.sum_bytes() <= kMostSumBytes * limits.multiprocessors) {
      const double seconds = seconds_of(schedule, workload, limits);
      if (seconds < least || (pins.splits && chunks == best.chunks) ||
          (pins.chunks && chunks > best.chunks)) {
        least = seconds;
        best = schedule;
      }
      ++schedule.splits;
      schedule.unsplit =
          static_cast<int>(full_waves * limits.multiprocessors / schedule.row_blocks);
      if (schedule.split_blocks() == 0) break;
    }
  }
  return best;
}

std::size_t wide_workspace_bytes(const Tiling& tiling, std::int64_t rows, const Limits& limits) {
  const std::size_t chunks = ceil_div(rows, kChunkRows) + kMostChunks - 1;
  const std::size_t sums = chunks * kChunkRows * round_up(tiling.strips(), kDecodingWarps) *
                           kTileOutputs * std::min(tiling.strip_tiles(), kMostSplits);
  return chunks * tiling.strip_tiles() * kChunkBytes +
         std::min(sizeof(float) * sums, kMostSumBytes * limits.multiprocessors);
}

}  // namespace sparseline::cuda::compact
