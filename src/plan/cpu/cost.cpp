#include "plan/cpu/cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/numbers.hpp"

namespace sparseline::plan::cpu {
namespace {

// Fitted on an AMD EPYC with AVX2 and an Intel Xeon with AVX-512. A core does two vector FMAs a
// clock at best, which is one edge for a whole block of rows.
constexpr double kTiledWeightClocks = 1.2;
constexpr double kFullWeightClocks = 1.05;
constexpr double kFarWeightClocks = 0.2;  // More, where the weights are far beyond L2.
constexpr double kBlasWeightClocks = 1.02;
constexpr double kBlasPackingClocks = 1;  // For each weight, in each call.
constexpr double kBlasLineClocks = 12;
constexpr double kBlasCallClocks = 6000;
constexpr double kNearEdgeClocks = 1.85;  // With its input in L1.
constexpr double kFarEdgeClocks = 2.8;
constexpr double kStreamedEdgeClocks = 0.25;  // More, where the edges are far beyond L2.
constexpr double kSegmentClocks = 14;         // For each output in each pass.
constexpr double kHalfBlockShare = 0.7;
constexpr double kRowVectorClocks = 1.2;  // For a single row, and a vector of dense weights.
constexpr double kRowOutputClocks = 3;
constexpr double kTiledRowWeightClocks = 0.25;
constexpr double kRowEdgeClocks = 1.05;
// From memory, for a single row. The more streams a kernel reads, the more it gets.
constexpr double kEdgeBytesPerClock = 3.3;
constexpr double kTileBytesPerClock = 5;
constexpr double kBlasBytesPerClock = 5.5;
constexpr double kFarValueClocks = 1.5;  // For an activation that another core wrote.

constexpr int kMostPassLines = 1 << 16;  // A bundle numbers its inputs in 16 bits.
constexpr double kLooseEdgeBytes = double{sizeof(EdgeBundle)} / kBundle;
constexpr std::int64_t kBlasRows = 1024;

double barrier_clocks(const Target& target) { return 2000 + 800.0 * target.threads; }

int lines_in_l1(const Target& target) {
  constexpr double kShare = 0.75;  // The edges pass through it too.
  return static_cast<int>(kShare * target.l1_bytes / sizeof(float) / target.block_rows);
}

double loose_clocks(const LayerPlan& layer, int pass_lines, const Target& target) {
  const double near = std::min(1.0, 1.0 * lines_in_l1(target) / std::min(pass_lines, layer.inputs));
  return static_cast<double>(layer.loose.nonzeros()) *
             std::lerp(kFarEdgeClocks, kNearEdgeClocks, near) +
         static_cast<double>(layer.loose.rows()) * kSegmentClocks *
             ceil_div(layer.inputs, pass_lines);
}

}  // namespace

Cost cost_of(const LayerPlan& layer, Method method, const Target& target) {
  const double cells = 1.0 * layer.inputs * layer.outputs;
  Cost cost{kFullWeightClocks * cells, kRowVectorClocks * cells * 2 / target.block_rows,
            sizeof(float) * cells};
  if (method == Method::blas) {
    const auto blocks =
        ceil_div(std::clamp<std::int64_t>(target.rows, 1, kBlasRows), target.block_rows);
    cost.block_clocks =
        cells * (kBlasWeightClocks + kBlasPackingClocks / static_cast<double>(blocks)) +
        (layer.inputs * (2 + target.threads) + 2 * layer.outputs) * kBlasLineClocks +
        kBlasCallClocks;
    cost.row_clocks += kBlasCallClocks;
  } else if (method == Method::full_tiles) {
    if (cost.weight_bytes > 4 * target.l2_bytes) cost.block_clocks += kFarWeightClocks * cells;
  } else {
    const auto tiled = static_cast<double>(layer.blocks.size() * kTile * kTile);
    const auto loose = static_cast<double>(layer.loose.nonzeros());
    cost = {
        kTiledWeightClocks * tiled + loose_clocks(layer, choose_pass_lines(layer, target), target),
        kTiledRowWeightClocks * tiled + kRowEdgeClocks * loose + kRowOutputClocks * layer.outputs,
        sizeof(float) * tiled + kLooseEdgeBytes * loose};
    if (cost.weight_bytes > 4 * target.l2_bytes) cost.block_clocks += kStreamedEdgeClocks * loose;
  }
  // The threads must not count here, because the method decides the bits.
  if (cost.weight_bytes > 32 * target.l2_bytes) {
    double rate = method == Method::blas ? kBlasBytesPerClock : kTileBytesPerClock;
    if (method == Method::as_tiled) rate = kEdgeBytesPerClock;
    cost.row_clocks = std::max(cost.row_clocks, cost.weight_bytes / rate);
  }
  return cost;
}

Method choose_method(const LayerPlan& layer, const Target& target) {
  const auto clocks = [&](Method method) {
    if (method == Method::blas && !target.has_blas) return double{INFINITY};
    if (method == target.choices.method) return 0.0;
    const Cost cost = cost_of(layer, method, target);
    return target.rows <= kFewRows ? cost.row_clocks : cost.block_clocks;
  };
  return std::ranges::min({Method::as_tiled, Method::full_tiles, Method::blas}, {}, clocks);
}

int even_pass(int inputs, int lines) {
  return ceil_div(inputs, ceil_div(inputs, std::min(lines, kMostPassLines)));
}

int choose_pass_lines(const LayerPlan& layer, const Target& target) {
  if (target.choices.pass_lines) return *target.choices.pass_lines;
  const int near = even_pass(layer.inputs, lines_in_l1(target));
  const bool pays = target.rows > kFewRows &&
                    loose_clocks(layer, near, target) < loose_clocks(layer, kMostPassLines, target);
  return pays ? near : kMostPassLines;
}

bool is_worth_sharing(double clocks, const Target& target) {
  return clocks / target.threads + barrier_clocks(target) < clocks;
}

bool has_heavy_parts(const LayerPlan& layer) {
  constexpr std::int64_t kFanOut = 128;
  constexpr std::int64_t kEdges = 1 << 16;
  return layer.edges >= std::max(kEdges, kFanOut * layer.inputs);
}

int choose_parts(const LayerPlan& layer, Method method, const Target& target) {
  constexpr std::int64_t kLeastEdges = 8192;
  constexpr std::int64_t kEdgesPerLine = 48;
  const std::int64_t work =
      method == Method::as_tiled ? layer.edges : std::int64_t{layer.inputs} * layer.outputs / 4;
  std::int64_t parts = std::min<std::int64_t>(work / kLeastEdges, target.threads);
  if (method != Method::blas && has_heavy_parts(layer)) {
    parts = round_up(std::max(parts, layer.edges / (kEdgesPerLine * layer.inputs)), parts);
  }
  return std::clamp(target.choices.parts.value_or(static_cast<int>(parts)), 1,
                    layer.outputs / kTile);
}

Sharing::Sharing(const Target& target)
    : clocks_{0, barrier_clocks(target), barrier_clocks(target)} {}

void Sharing::add(const Step& step, std::int64_t rows, const Target& target) {
  const bool few = rows <= kFewRows;
  const std::int64_t blocks = few ? rows : ceil_div(rows, target.block_rows);
  const double clocks =
      few ? step.row_clocks
          : step.block_clocks * (2 * rows <= target.block_rows ? kHalfBlockShare : 1);
  const std::int64_t parts = std::ssize(step.parts);
  const auto rounds = static_cast<double>(ceil_div(blocks * parts, target.threads));
  auto& [alone, by_rows, by_outputs] = clocks_;
  alone += static_cast<double>(blocks) * clocks;
  by_rows += static_cast<double>(ceil_div(blocks, target.threads)) * clocks;
  // Each thread must fetch the lines that the others wrote.
  const double far = few ? 0
                         : kFarValueClocks * static_cast<double>(rows) *
                               (step.layer.inputs + step.layer.outputs / 2.0);
  by_outputs += barrier_clocks(target) + far + rounds * clocks / static_cast<double>(parts);
  has_blas_ = has_blas_ || step.method == Method::blas;
}

Sharing::Kind Sharing::best() const {
  if (has_blas_) return Kind::by_outputs;
  return static_cast<Kind>(std::ranges::min_element(clocks_) - clocks_.begin());
}

}  // namespace sparseline::plan::cpu
