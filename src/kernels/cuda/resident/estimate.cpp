#include "kernels/cuda/resident/resident.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <set>

#include "core/numbers.hpp"

namespace sparseline::cuda::resident {
namespace {

// Fitted on an H100 with tools/kernel_sweep. Clocks are those of one multiprocessor.
constexpr double kStartSeconds = 1.38e-6;
constexpr double kCrowdedStartSeconds = 1e-6;
// What keeps shared memory busy, beside a 32nd of a clock for each product.
constexpr double kConflicts = 1;
constexpr double kSingleRowConflicts = 3;
constexpr double kEdgeFetchClocks = 0.12;  // The least for an edge.
constexpr double kStagedValueClocks = 0.2;
constexpr double kWrittenValueClocks = 0.36;
constexpr double kSplitValueClocks = 0.053;
constexpr double kLoneBlockClocks = 197;  // By the root of its warps: nothing hides its start.
// What a block waits for.
constexpr double kStagingRoundClocks = 540;
constexpr double kRoundWarpClocks = 32;
constexpr double kSplitSumClocks = 20;
constexpr double kEdgeWaitClocks = 30;
constexpr double kEdgeRowWaitClocks = 1.6;
constexpr double kFarEdgeWaitClocks = 55;  // More, if the edges do not stay in L2.
constexpr double kOverlap = 1.15;          // The norm that joins the two: 1 would be their sum.

constexpr int kEdgeBytes = (sizeof(PackWeights) + sizeof(PackInputs)) / kPackEdges;

double joined(double a, double b, double norm) {
  return std::pow(std::pow(a, norm) + std::pow(b, norm), 1 / norm);
}

/// On one multiprocessor.
std::int64_t blocks_together(const LayerSize& layer, const Shape& shape, int rows,
                             const Limits& limits) {
  return std::min<std::int64_t>(
      most_resident_warps(rows) / shape.warps,
      limits.shared_bytes / resident_bytes(layer.inputs, rows, shape.warps));
}

/// For a grid of `blocks`, each with `rows` and `rounds`.
double grid_seconds(const LayerSize& layer, const Shape& shape, int rows, int rounds,
                    std::int64_t blocks, const Limits& limits) {
  const int threads = shape.warps * kWarp;
  const auto all_edges = static_cast<double>(layer.edges);
  const double share = static_cast<double>(rounds) / shape.rounds;
  const double split = all_edges / shape.rounds / threads;
  const std::int64_t together = blocks_together(layer, shape, rows, limits);
  // Short splits cannot keep all their rivals out of each other's banks.
  const double conflicts = rows == 1
                               ? kSingleRowConflicts
                               : 1 + kConflicts * std::sqrt((rival_lanes(rows) - 1) / (split + 4));
  const double busy =
      share * all_edges * std::max(rows * conflicts / kWarp, kEdgeFetchClocks) +
      rows * (kStagedValueClocks * layer.inputs + kWrittenValueClocks * share * layer.outputs +
              kSplitValueClocks * rounds * threads) +
      (together == 1 ? kLoneBlockClocks * std::sqrt(shape.warps) : 0);
  const double edge_wait = kEdgeWaitClocks + kEdgeRowWaitClocks * rows +
                           (all_edges * kEdgeBytes > limits.l2_bytes / 2 ? kFarEdgeWaitClocks : 0);
  const double waiting =
      kStagingRoundClocks * ceil_div(layer.inputs, threads * staged_at_once(rows)) +
      rounds * (kRoundWarpClocks * shape.warps + edge_wait * shape.longest +
                kSplitSumClocks * shape.splits * std::sqrt(resident_vectors(rows)));
  const std::int64_t each = ceil_div(blocks, limits.multiprocessors);
  return joined(static_cast<double>(each) * busy,
                static_cast<double>(ceil_div(each, together)) * waiting, kOverlap) /
         limits.clock;
}

/// Completes a shape much as packing would. An output with no edges still takes a thread.
Shape fit(Shape shape, const Pattern& pattern) {
  const auto rounds = [&](int longest) {
    std::int64_t splits = 0;
    for (const auto& [edges, outputs] : pattern.fan_ins) {
      splits += outputs * ceil_div(std::max(1, edges), longest);
    }
    return static_cast<int>(ceil_div(splits, shape.warps * kWarp));
  };
  const int most_edges = std::max(kPackEdges, pattern.fan_ins.rbegin()->first);
  shape.longest = shape.unsplit ? most_edges
                                : *std::ranges::partition_point(
                                      std::views::iota(shortest_split(most_edges), most_edges),
                                      [&](int longest) { return rounds(longest) > shape.rounds; });
  shape.splits = ceil_div(most_edges, shape.longest);
  shape.rounds = rounds(shape.longest);
  return shape;
}

/// The numbers worth trying. More than the least make shorter splits, and work for more blocks.
std::set<int> round_counts(int least, std::int64_t strips, const Config& config,
                           const Target& target) {
  if (config.rounds) return {std::max(least, *config.rounds)};
  std::set<int> counts;
  for (const double waves : {0.25, 0.5, 1.0, 2.0, 4.0}) {
    const auto groups = std::max(
        1, static_cast<int>(waves * target.limits.multiprocessors / static_cast<double>(strips)));
    for (const int quarters : {4, 5, 6, 8})
      counts.insert(round_up(ceil_div(least * quarters, 4), groups));
  }
  return counts;
}

}  // namespace

LaunchGrid choose_grid(const LayerSize& layer, const Shape& shape, std::int64_t rows,
                       const Target& target) {
  const Limits& limits = target.limits;
  const auto needed = std::bit_ceil<std::uint64_t>(rows > 1 ? std::max<std::int64_t>(rows, 4) : 1);
  const auto block_rows = static_cast<int>(std::min<std::uint64_t>(shape.rows, needed));
  const std::int64_t strips = ceil_div(std::max<std::int64_t>(rows, 1), block_rows);
  const auto bytes = static_cast<double>(
      layer.edges * kEdgeBytes + rows * (layer.inputs + layer.outputs) * target.element_bytes());
  LaunchGrid best{block_rows, shape.rounds, {bytes, INFINITY}};
  // Each block stages the rows again, so a strip is shared out only to fill a few waves.
  for (int waves = 0; waves <= 4; ++waves) {
    const auto groups = std::max<std::int64_t>(1, waves * limits.multiprocessors / strips);
    const int rounds = ceil_div(shape.rounds, groups);
    const std::int64_t blocks = strips * ceil_div(shape.rounds, rounds);
    const double own = grid_seconds(layer, shape, block_rows, rounds, blocks, limits);
    // A grid that leaves no room for the next launch keeps that one from fetching its edges early.
    const bool crowded =
        2 * blocks > limits.multiprocessors * blocks_together(layer, shape, block_rows, limits);
    const double moving = streaming_seconds(bytes, limits) + (crowded ? kCrowdedStartSeconds : 0);
    // Where memory is the limit, the grid with time to spare still comes nearer to it.
    const double seconds = kStartSeconds + std::max(own, moving + own / 4);
    if (seconds < best.cost.seconds) best = {block_rows, rounds, {bytes, seconds}};
  }
  return best;
}

std::optional<Shape> choose_shape(const Problem& problem, const Config& config) {
  const Target& target = problem.target;
  const LayerSize layer{problem.pattern.inputs, problem.pattern.outputs, problem.pattern.edges};
  std::optional<Shape> best;
  double best_seconds = INFINITY;
  for (const int rows : kResidentRows) {
    for (int warps = 4; warps <= most_resident_warps(rows); warps *= 2) {
      if (config.rows.value_or(rows) != rows || config.warps.value_or(warps) != warps ||
          resident_bytes(layer.inputs, rows, warps) > target.limits.shared_bytes) {
        continue;
      }
      const int least = ceil_div(layer.outputs, warps * kWarp);
      for (const int rounds : round_counts(least, ceil_div(problem.rows, rows), config, target)) {
        const Shape shape =
            fit({.rows = rows, .warps = warps, .rounds = rounds, .unsplit = config.unsplit},
                problem.pattern);
        const double seconds = choose_grid(layer, shape, problem.rows, target).cost.seconds;
        if (seconds >= best_seconds) continue;
        best = shape;
        best_seconds = seconds;
      }
    }
  }
  return best;
}

}  // namespace sparseline::cuda::resident
