#include "plan/cpu/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "plan/cpu/cost.hpp"

namespace sparseline::plan::cpu {
namespace {

/// One output's edges within one pass.
struct Segment {
  std::int32_t pass;
  std::int32_t slot;
  std::span<const std::int32_t> inputs;
  std::span<const float> weights;
};

std::vector<Segment> cut_segments(const LayerPlan& layer, const Part& part, int pass_lines) {
  std::vector<Segment> segments;
  for (auto slot = std::max(part.first_slot, layer.first_loose()); slot < part.end_slot; ++slot) {
    auto inputs = layer.loose.indices(slot - layer.first_loose());
    auto weights = layer.loose.values(slot - layer.first_loose());
    if (inputs.empty()) segments.push_back({0, slot, {}, {}});
    while (!inputs.empty()) {
      const std::int32_t pass = inputs.front() / pass_lines;
      const auto count = std::ranges::lower_bound(inputs, (pass + 1) * pass_lines) - inputs.begin();
      segments.push_back({pass, slot, inputs.first(count), weights.first(count)});
      inputs = inputs.subspan(count);
      weights = weights.subspan(count);
    }
  }
  // Bundles of like length need little padding, and their loops end where the processor expects.
  std::ranges::stable_sort(segments, {}, [](const Segment& segment) {
    return std::pair(segment.pass, -std::ssize(segment.inputs));
  });
  return segments;
}

/// A bundle that is short of outputs repeats its last one.
void add_bundle(std::span<const Segment> members, int pass_lines, Part& part) {
  Bundle bundle{{}, members[0].pass * pass_lines, static_cast<int>(members[0].inputs.size())};
  const std::size_t first = part.edges.size();
  part.edges.resize(first + bundle.length);
  for (std::size_t member = 0; member < kBundle; ++member) {
    const auto& [pass, slot, inputs, weights] = members[std::min(member, members.size() - 1)];
    bundle.slots[member] = slot;
    for (std::size_t k = 0; !inputs.empty() && first + k < part.edges.size(); ++k) {
      EdgeBundle& edges = part.edges[first + k];
      edges.inputs[member] = inputs[std::min(k, inputs.size() - 1)] - bundle.first_input;
      edges.weights[member] = k < weights.size() ? weights[k] : 0;
    }
  }
  part.bundles.push_back(bundle);
}

void bundle_outputs(const LayerPlan& layer, int pass_lines, Part& part) {
  const auto segments = cut_segments(layer, part, pass_lines);
  for (std::span rest(segments); !rest.empty();) {
    // Empty outputs keep to themselves, so that no padding brings them a NaN.
    const auto is_alike = [&](const Segment& other) {
      return other.pass == rest[0].pass && other.inputs.empty() == rest[0].inputs.empty();
    };
    const auto members = rest.first(
        std::ranges::count_if(rest.first(std::min<std::size_t>(kBundle, rest.size())), is_alike));
    add_bundle(members, pass_lines, part);
    rest = rest.subspan(members.size());
  }
}

/// Makes every 16 outputs a tile over all the inputs.
void fill_tiles(LayerPlan& layer) {
  const SparseMatrix edges = layer.all_edges();
  const std::int32_t panels = layer.inputs / kTile;
  layer.tile_start.clear();
  for (std::int32_t tile = 0; tile <= layer.outputs / kTile; ++tile) {
    layer.tile_start.push_back(tile * panels);
  }
  layer.panels.resize(layer.tile_start.back());
  for (std::int32_t block = 0; block < std::ssize(layer.panels); ++block) {
    std::iota(layer.panels[block].begin(), layer.panels[block].end(), block % panels * kTile);
  }
  layer.blocks.assign(layer.panels.size(), {});
  for (std::int64_t slot = 0; slot < layer.outputs; ++slot) {
    const auto inputs = edges.indices(slot);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      layer.blocks[slot / kTile * panels + inputs[i] / kTile][inputs[i] % kTile][slot % kTile] =
          edges.values(slot)[i];
    }
  }
  layer.loose = {};
}

/// Parts of whole tiles, with equal shares of the work.
std::vector<Part> cut_parts(const LayerPlan& layer, int count, bool dense) {
  constexpr std::int64_t kWorkOfAnOutput = 8;
  const auto work_before = [&](std::int32_t slot) -> std::int64_t {
    if (dense) return slot;
    const std::int32_t loose = std::max(0, slot - layer.first_loose());
    return kWorkOfAnOutput * slot + layer.loose.offsets()[loose] +
           std::int64_t{layer.tile_start[(slot - loose) / kTile]} * kTile * kTile;
  };
  std::vector<Part> parts;
  for (std::int32_t slot = kTile, first = 0; slot <= layer.outputs; slot += kTile) {
    if (slot == layer.outputs ||
        work_before(slot) * count >= work_before(layer.outputs) * (std::ssize(parts) + 1)) {
      parts.push_back({std::exchange(first, slot), slot});
    }
  }
  return parts;
}

std::string describe(const Step& step) {
  if (step.method == Method::blas) return "dense by OpenBLAS";
  if (step.method == Method::full_tiles) return "dense tiles";
  if (step.layer.first_loose() == step.layer.outputs) return "tiles";
  return fmt::format("{}bundles{}", step.layer.tiles() > 0 ? "tiles and " : "",
                     step.in_passes ? " in passes" : "");
}

}  // namespace

Step pack(LayerPlan layer, Method method, const Target& target) {
  const Cost cost = cost_of(layer, method, target);
  Step step;
  step.method = method;
  step.heavy_parts = has_heavy_parts(layer);
  step.shares_a_row = is_worth_sharing(cost.row_clocks, target);
  step.block_clocks = cost.block_clocks;
  step.row_clocks = cost.row_clocks;
  step.weight_bytes = cost.weight_bytes;
  step.parts = cut_parts(layer, choose_parts(layer, method, target), method != Method::as_tiled);
  if (method == Method::blas) {
    step.dense = to_dense(layer.all_edges());
    layer.tile_start = {0};
    layer.panels = std::vector<Panel>();
    layer.blocks = std::vector<Block>();
  } else if (method == Method::full_tiles) {
    fill_tiles(layer);
  } else if (!layer.all_tiled()) {
    const int pass_lines = choose_pass_lines(layer, target);
    step.in_passes = pass_lines < layer.inputs;
    parallel_for(std::ssize(step.parts),
                 [&](std::int64_t i) { bundle_outputs(layer, pass_lines, step.parts[i]); });
  }
  layer.loose = {};
  step.layer = std::move(layer);
  return step;
}

StepSummary summarize(const Step& step, int number, std::int64_t rows, const Target& target) {
  Sharing sharing(target);
  sharing.add(step, rows, target);
  const std::string block =
      rows <= kFewRows ? "row by row" : fmt::format("{} rows a block", target.block_rows);
  const double row_bytes = 4.0 * (step.layer.inputs + step.layer.outputs);
  StepSummary summary{number, 1, fmt::format("{}, {}, FMA", describe(step), block),
                      step.weight_bytes + static_cast<double>(rows) * row_bytes,
                      sharing.clocks() / target.clock};
  // A cache that holds half of what a block needs already serves much of it.
  const double needed =
      (step.weight_bytes +
       static_cast<double>(std::min<std::int64_t>(rows, target.block_rows)) * row_bytes) /
      2;
  if (needed < target.l3_bytes) summary.memory = "L3";
  if (needed < target.l2_bytes * target.threads) summary.memory = "L2";
  if (needed < target.l1_bytes * target.threads) summary.memory = "L1";
  return summary;
}

}  // namespace sparseline::plan::cpu
