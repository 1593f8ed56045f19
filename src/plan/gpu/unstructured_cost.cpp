#include "plan/gpu/unstructured_cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "core/numbers.hpp"

namespace sparseline::plan::gpu {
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
constexpr double kPieceValueClocks = 0.053;
constexpr double kLoneBlockClocks = 197;  // By the root of its warps: nothing hides its start.
// What a block waits for.
constexpr double kStagingRoundClocks = 540;
constexpr double kWindowWarpClocks = 32;
constexpr double kPieceSumClocks = 20;
constexpr double kEdgeWaitClocks = 30;
constexpr double kEdgeRowWaitClocks = 1.6;
constexpr double kFarEdgeWaitClocks = 55;  // More, if the edges do not stay in L2.
constexpr double kOverlap = 1.15;          // The norm that joins the two: 1 would be their sum.

constexpr double kBlasSeconds = 3e-6;
constexpr double kPassSeconds = 2e-6;
constexpr double kBlasEfficiency = 0.77;
constexpr double kTensorEfficiency = 0.9;

constexpr int kEdgeBytes = (sizeof(PackWeights) + sizeof(PackInputs)) / kPackEdges;

double moving_seconds(double bytes, const Limits& limits) {
  return bytes / (0.85 * limits.memory_bandwidth) * (bytes < limits.l2_bytes / 2 ? 0.5 : 1);
}

double joined(double a, double b, double norm) {
  return std::pow(std::pow(a, norm) + std::pow(b, norm), 1 / norm);
}

/// On one multiprocessor.
std::int64_t blocks_together(const LayerSize& layer, const ResidentShape& shape, int rows,
                             const Limits& limits) {
  return std::min<std::int64_t>(
      most_resident_warps(rows) / shape.warps,
      limits.shared_bytes / resident_bytes(layer.inputs, rows, shape.warps));
}

/// For a grid of `blocks`, each with `rows` and `windows`.
double grid_seconds(const LayerSize& layer, const ResidentShape& shape, int rows, int windows,
                    std::int64_t blocks, const Limits& limits) {
  const int threads = shape.warps * kWarp;
  const auto all_edges = static_cast<double>(layer.edges);
  const double share = static_cast<double>(windows) / shape.windows;
  const double piece = all_edges / shape.windows / threads;
  const std::int64_t together = blocks_together(layer, shape, rows, limits);
  // Short pieces cannot keep all their rivals out of each other's banks.
  const double conflicts = rows == 1
                               ? kSingleRowConflicts
                               : 1 + kConflicts * std::sqrt((rival_lanes(rows) - 1) / (piece + 4));
  const double busy =
      share * all_edges * std::max(rows * conflicts / kWarp, kEdgeFetchClocks) +
      rows * (kStagedValueClocks * layer.inputs + kWrittenValueClocks * share * layer.outputs +
              kPieceValueClocks * windows * threads) +
      (together == 1 ? kLoneBlockClocks * std::sqrt(shape.warps) : 0);
  const double edge_wait = kEdgeWaitClocks + kEdgeRowWaitClocks * rows +
                           (all_edges * kEdgeBytes > limits.l2_bytes / 2 ? kFarEdgeWaitClocks : 0);
  const double waiting =
      kStagingRoundClocks * ceil_div(layer.inputs, threads * staged_at_once(rows)) +
      windows * (kWindowWarpClocks * shape.warps + edge_wait * shape.longest +
                 kPieceSumClocks * shape.pieces * std::sqrt(resident_vectors(rows)));
  const std::int64_t each = ceil_div(blocks, limits.multiprocessors);
  return joined(static_cast<double>(each) * busy,
                static_cast<double>(ceil_div(each, together)) * waiting, kOverlap) /
         limits.clock;
}

/// How many outputs have each number of edges.
class FanIns {
 public:
  explicit FanIns(const LayerPlan& layer) {
    for (std::int32_t tile = 0; tile < layer.tiles(); ++tile) {
      outputs_with_[static_cast<int>(layer.panels_of(tile).size()) * kTile] += kTile;
    }
    for (std::int64_t output = 0; output < layer.loose.rows(); ++output) {
      ++outputs_with_[std::max(1, static_cast<int>(layer.loose.indices(output).size()))];
    }
  }

  /// Completes a shape much as packing would.
  [[nodiscard]] ResidentShape fit(ResidentShape shape) const {
    const int most_edges = std::max(kPackEdges, outputs_with_.rbegin()->first);
    const int threads = shape.warps * kWarp;
    shape.longest = *std::ranges::partition_point(
        std::views::iota(shortest_piece(most_edges), most_edges),
        [&](int longest) { return ceil_div(pieces(longest), threads) > shape.windows; });
    shape.pieces = ceil_div(most_edges, shape.longest);
    shape.windows = static_cast<int>(ceil_div(pieces(shape.longest), threads));
    return shape;
  }

 private:
  [[nodiscard]] std::int64_t pieces(int longest) const {
    std::int64_t count = 0;
    for (const auto& [edges, outputs] : outputs_with_) count += outputs * ceil_div(edges, longest);
    return count;
  }

  std::map<int, std::int64_t> outputs_with_;
};

/// The numbers worth trying. More than the least make shorter pieces, and work for more blocks.
std::set<int> window_counts(int least, std::int64_t strips, const Target& target) {
  if (target.choices.windows) return {std::max(least, *target.choices.windows)};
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

ResidentGrid choose_grid(const LayerSize& layer, const ResidentShape& shape, std::int64_t rows,
                         const Target& target) {
  const Limits& limits = target.limits;
  const auto needed = std::bit_ceil<std::uint64_t>(rows > 1 ? std::max<std::int64_t>(rows, 4) : 1);
  const auto block_rows = static_cast<int>(std::min<std::uint64_t>(shape.rows, needed));
  const std::int64_t strips = ceil_div(std::max<std::int64_t>(rows, 1), block_rows);
  const auto bytes = static_cast<double>(
      layer.edges * kEdgeBytes + rows * (layer.inputs + layer.outputs) * target.element_bytes());
  ResidentGrid best{block_rows, shape.windows, {bytes, INFINITY}};
  // Each block stages the rows again, so a strip is shared out only to fill a few waves.
  for (int waves = 0; waves <= 4; ++waves) {
    const auto groups = std::max<std::int64_t>(1, waves * limits.multiprocessors / strips);
    const int windows = ceil_div(shape.windows, groups);
    const std::int64_t blocks = strips * ceil_div(shape.windows, windows);
    const double own = grid_seconds(layer, shape, block_rows, windows, blocks, limits);
    // A grid that leaves no room for the next launch keeps that one from fetching its edges early.
    const bool crowded =
        2 * blocks > limits.multiprocessors * blocks_together(layer, shape, block_rows, limits);
    const double moving = moving_seconds(bytes, limits) + (crowded ? kCrowdedStartSeconds : 0);
    // Where memory is the limit, the grid with time to spare still comes nearer to it.
    const double seconds = kStartSeconds + std::max(own, moving + own / 4);
    if (seconds < best.cost.seconds) best = {block_rows, windows, {bytes, seconds}};
  }
  return best;
}

std::optional<ResidentShape> choose_resident_shape(const LayerPlan& layer, const Target& target) {
  const Choices& choices = target.choices;
  const LayerSize size{layer.inputs, layer.outputs, layer.edges};
  const FanIns fan_ins(layer);
  std::optional<ResidentShape> best;
  double best_seconds = INFINITY;
  for (const int rows : kResidentRows) {
    for (int warps = 4; warps <= most_resident_warps(rows); warps *= 2) {
      if (choices.resident_rows.value_or(rows) != rows ||
          choices.resident_warps.value_or(warps) != warps ||
          resident_bytes(layer.inputs, rows, warps) > target.limits.shared_bytes) {
        continue;
      }
      const int least = ceil_div(layer.outputs, warps * kWarp);
      for (const int windows : window_counts(least, ceil_div(target.rows, rows), target)) {
        const ResidentShape shape = fan_ins.fit({rows, warps, windows});
        const double seconds = choose_grid(size, shape, target.rows, target).cost.seconds;
        if (seconds >= best_seconds) continue;
        best = shape;
        best_seconds = seconds;
      }
    }
  }
  return best;
}

Cost dense_cost(const LayerSize& layer, bool split, std::int64_t rows, const Target& target) {
  const Limits& limits = target.limits;
  const double copies = split ? 3 : 1;
  const double cells = copies * layer.inputs * layer.outputs;
  const auto inputs = static_cast<double>(rows * layer.inputs * target.element_bytes());
  const auto outputs = static_cast<double>(rows * layer.outputs * target.element_bytes());
  const bool tensor = split || target.half;
  const double lanes = tensor ? kTensorEfficiency * limits.tf32_lanes * target.rows_per_word()
                              : kBlasEfficiency * limits.fma_lanes;
  // The library works in tiles of rows, and of outputs that may be too few for the device.
  const std::int64_t padded = rows == 1 ? 1 : round_up(rows, tensor ? 64 : 32);
  const double tiles = static_cast<double>(padded) * layer.outputs / (tensor ? 8192 : 4096);
  const double filled = std::clamp(tiles / limits.multiprocessors, 0.5, 1.0);
  const double bytes = cells * target.element_bytes() + copies * inputs + outputs;
  const double product =
      std::hypot(moving_seconds(bytes, limits), static_cast<double>(padded) * cells / lanes /
                                                    filled / limits.multiprocessors / limits.clock);
  const double splitting = split ? kPassSeconds + moving_seconds(4 * inputs, limits) : 0;
  const double finishing = kPassSeconds + moving_seconds(2 * outputs, limits);
  return {bytes, kBlasSeconds + splitting + product + finishing};
}

}  // namespace sparseline::plan::gpu
