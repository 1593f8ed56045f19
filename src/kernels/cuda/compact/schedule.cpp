#include "kernels/cuda/compact/schedule.hpp"

#include <bit>
#include <cmath>

namespace sparseline::cuda::compact {
namespace {

// In a multiprocessor's clocks, fitted on an H100.
constexpr double kColumnClocks = 20;      ///< To step to the next inputs, for all strips at once,
constexpr double kInputClocks = 22;       ///< to load them in one group of rows,
constexpr double kProductClocks = 6.4;    ///< and to multiply a tile by them.
constexpr double kWarpClocks = 20;        ///< To start a warp,
constexpr double kSumClocks = 34;         ///< and to add up its sums of one group and strip.
constexpr double kTileLatency = 600;      ///< For a warp that has the multiprocessor to itself,
constexpr double kGroupLatency = 110;     ///< more for each group,
constexpr double kLatencyPerClock = 5.8;  ///< and for each of the format's clocks.
constexpr double kClusterClocks = 220;
constexpr double kStartSeconds = 2.7e-6;

/// CUDA keeps this much of a multiprocessor's shared memory for each block.
constexpr int kBlockBytes = 1024;

Guess guess_for(const Workload& workload) {
  const auto vectors = static_cast<unsigned>(workload.mean_vectors / 2);
  const auto all = static_cast<unsigned>(workload.mean_vectors * real(workload.tiling.tiles()));
  return {static_cast<float>(workload.mean_vectors), vectors, all - std::min(all, vectors)};
}

Schedule schedule_for(const Workload& workload, int rows, const Limits& limits, int shape,
                      int warps, int cluster_bits) {
  const WarpShape& own = kWarpShapes[shape];
  const int strip_tiles = workload.tiling.strip_tiles();
  return {.shape = shape,
          .warps = warps,
          .cluster_bits = cluster_bits,
          .row_bits = static_cast<int>(std::bit_width<unsigned>(ceil_div(rows, own.rows()) - 1)),
          .bulk_copies = has_bulk_copies(limits),
          .slot_vectors = workload.footprint.slot_vectors,
          .warp_bytes =
              kBarrierBytes + std::max(workload.footprint.bytes(), 4 * own.rows() * own.pitch()),
          .strip_tiles = strip_tiles,
          .tiles = strip_tiles / (warps << cluster_bits),
          .longer = strip_tiles % (warps << cluster_bits),
          .guess = guess_for(workload)};
}

/// Shapes of far too many rows or far too few are not worth an estimate, which every call makes.
bool suits(const WarpShape& shape, int rows) {
  if (rows == 1) return shape.groups == 1 && shape.strips == 1;
  return (shape.groups == 1 || shape.rows() < 2 * rows) && shape.rows() >= std::min(rows, 32);
}

}  // namespace

Pins::Pins(const Settings& settings)
    : shape(settings.find("compact.shape")),
      warps(settings.find("compact.warps")),
      cluster_bits(settings.find("compact.cluster_bits")),
      wide(settings.find("compact.wide")),
      chunks(settings.find("compact.chunks")),
      splits(settings.find("compact.splits")) {}

std::int64_t Schedule::blocks(const Tiling& tiling) const {
  return std::int64_t{ceil_div(tiling.outputs, kWarpShapes[shape].outputs())}
         << (cluster_bits + row_bits);
}

/// After the warps' parts comes the inbox for the cluster's sums.
int Schedule::shared_bytes() const {
  const WarpShape& own = kWarpShapes[shape];
  return warps * warp_bytes + (cluster() > 1 ? 4 * own.rows() * own.outputs() : 0);
}

double seconds_of(const Schedule& schedule, const Workload& workload, const Limits& limits) {
  const WarpShape& shape = kWarpShapes[schedule.shape];
  // Clusters of more than two leave some multiprocessors out.
  const double multiprocessors = limits.multiprocessors * (schedule.cluster() > 2 ? 0.9 : 1);
  const double mean_blocks = real(schedule.blocks(workload.tiling)) / multiprocessors;
  const double blocks = std::ceil(mean_blocks);
  const int at_once =
      std::min(shape.most_warps / schedule.warps,
               (limits.shared_bytes + kBlockBytes) / (schedule.shared_bytes() + kBlockBytes));
  const double tiles = real(shape.strips) * schedule.strip_tiles / schedule.cluster();
  const double tile_clocks = workload.tile_clocks + shape.groups * kProductClocks +
                             (kColumnClocks + shape.groups * kInputClocks) / shape.strips;
  const double warp_clocks = kWarpClocks + kSumClocks * shape.groups * shape.strips;
  // The multiprocessors with a block more have the memory to themselves in the end.
  const double busy = (blocks + std::max(1.0, mean_blocks)) / 2 *
                      (tiles * tile_clocks + schedule.warps * warp_clocks);
  const double waiting =
      std::ceil(blocks / at_once) * shape.strips *
      (schedule.tiles + (schedule.longer > 0 ? 1 : 0)) *
      (kTileLatency + kGroupLatency * shape.groups + kLatencyPerClock * workload.tile_clocks);
  const double memory = real(workload.tiling.tiles()) * workload.mean_vectors * sizeof(Vector) /
                        (0.93 * limits.memory_bandwidth) * limits.clock;
  // The longest of the three counts most, but they never overlap perfectly.
  const auto fourth = [](double clocks) { return clocks * clocks * clocks * clocks; };
  const double clocks = std::sqrt(std::sqrt(fourth(busy) + fourth(waiting) + fourth(memory)));
  return kStartSeconds + (clocks + kClusterClocks * schedule.cluster_bits) / limits.clock;
}

Schedule choose_schedule(const Workload& workload, int rows, const Limits& limits,
                         const Pins& pins) {
  Schedule best = schedule_for(workload, rows, limits, 0, 1, 0);
  double least = INFINITY;
  for (int shape = 0; shape < std::ssize(kWarpShapes); ++shape) {
    if (pins.shape ? shape != *pins.shape : !suits(kWarpShapes[shape], rows)) continue;
    for (const int warps : {1, 2, 4, 8, 12, 16, 32}) {
      if (warps > kWarpShapes[shape].most_warps) break;
      for (int bits = 0; 1 << bits <= std::min(kLargestCluster, limits.largest_cluster); ++bits) {
        if (warps != pins.warps.value_or(warps) || bits != pins.cluster_bits.value_or(bits))
          continue;
        const Schedule schedule = schedule_for(workload, rows, limits, shape, warps, bits);
        if (schedule.shared_bytes() > limits.shared_bytes) continue;
        if (const double seconds = seconds_of(schedule, workload, limits); seconds < least) {
          least = seconds;
          best = schedule;
        }
      }
    }
  }
  return best;
}

}  // namespace sparseline::cuda::compact
