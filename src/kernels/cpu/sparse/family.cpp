#include <cmath>

#include "core/element.hpp"
#include "core/parallel.hpp"
#include "kernels/cpu/cost.hpp"
#include "kernels/cpu/sharing.hpp"
#include "kernels/cpu/sparse/sparse.hpp"

namespace sparseline::cpu::sparse {
namespace {

constexpr double kTiledWeightClocks = 1.2;
constexpr double kNearEdgeClocks = 1.85;  // With its input in L1.
constexpr double kFarEdgeClocks = 2.8;
constexpr double kStreamedEdgeClocks = 0.25;  // More, where the edges are far beyond L2.
constexpr double kListClocks = 14;            // For each output in each pass.
constexpr double kRowOutputClocks = 3;
constexpr double kRowTiledWeightClocks = 0.25;
constexpr double kRowEdgeClocks = 0.9;

constexpr int kMostPassLines = 1 << 16;  // A bundle numbers its inputs in 16 bits.

struct Config {
  std::optional<int> parts;
  std::optional<int> pass_lines;  ///< The inputs that the bundles take at a time.

  explicit Config(const Settings& settings)
      : parts(settings.find("sparse.parts")), pass_lines(settings.find("sparse.pass_lines")) {}
};

/// The lines that fill a share of L1.
int lines_in_l1(const Target& target, double share) {
  return static_cast<int>(share * target.l1_bytes / sizeof(float) / target.block_rows);
}

/// The edges pass through L1 too.
int near_lines(const Target& target) { return lines_in_l1(target, 0.75); }

/// The length of the fewest like passes that have at most `lines` inputs.
int even_pass(int inputs, int lines) {
  return ceil_div(inputs, ceil_div(inputs, std::min(lines, kMostPassLines)));
}

double loose_clocks(const Problem& problem, int pass_lines) {
  const Pattern& pattern = problem.pattern;
  const double near =
      std::min(1.0, 1.0 * near_lines(problem.target) / std::min(pass_lines, pattern.inputs));
  return real(pattern.loose_edges) * std::lerp(kFarEdgeClocks, kNearEdgeClocks, near) +
         pattern.loose_outputs() * kListClocks * ceil_div(pattern.inputs, pass_lines);
}

int choose_pass_lines(const Problem& problem) {
  if (const auto pinned = Config(problem.settings).pass_lines) {
    return std::clamp(*pinned, 1, kMostPassLines);
  }
  const int near = even_pass(problem.pattern.inputs, near_lines(problem.target));
  const bool pays = problem.rows > kFewRows &&
                    loose_clocks(problem, near) < loose_clocks(problem, kMostPassLines);
  return pays ? near : kMostPassLines;
}

Cost cost_of(const Problem& problem) {
  const double tiled = real(problem.pattern.blocks * kTile * kTile);
  const double loose = real(problem.pattern.loose_edges);
  Cost cost{
      kTiledWeightClocks * tiled + loose_clocks(problem, choose_pass_lines(problem)),
      kRowTiledWeightClocks * tiled + kRowEdgeClocks * loose +
          kRowOutputClocks * problem.pattern.outputs,
      sizeof(float) * tiled + (size_of(problem.target.element) + sizeof(std::uint16_t)) * loose};
  if (cost.weight_bytes > 4 * problem.target.l2_bytes) {
    cost.block_clocks += kStreamedEdgeClocks * loose;
  }
  return bound_by_memory(cost, problem);
}

std::optional<double> estimate(const Problem& problem) {
  // Tiles stay in fp32 and bundles have their indices, so a layer in 16 bits could even grow.
  constexpr double kMostShare = 0.9;
  const Cost cost = cost_of(problem);
  if (problem.target.element != ElementType::fp32 && problem.settings.allows("bitmap") &&
      cost.weight_bytes > kMostShare * size_of(problem.target.element) * problem.pattern.cells()) {
    return std::nullopt;
  }
  return seconds_of(cost, problem);
}

std::vector<Settings> candidates(const Problem& problem) {
  const int threads = problem.target.threads;
  const auto pass = [&](double share) {
    return even_pass(problem.pattern.inputs, lines_in_l1(problem.target, share));
  };
  SettingsGrid grid("family=sparse");
  grid.by("sparse.parts", {SettingsGrid::kAuto, 1, threads, 4 * threads, 16 * threads});
  if (!problem.pattern.all_tiled()) {
    grid.by("sparse.pass_lines",
            {pass(0.5), pass(0.75), pass(2), even_pass(problem.pattern.inputs, kMostPassLines)});
  }
  return grid.points();
}

std::vector<Part> choose_parts(const Problem& problem, const LayerPlan& layer) {
  constexpr std::int64_t kWorkOfAnOutput = 8;
  const int count = Config(problem.settings).parts.value_or(parts_for_cache(layer.edges, problem));
  return cut_parts(layer.outputs, count, [&](std::int32_t slot) {
    const std::int32_t loose = std::max(0, slot - layer.first_loose());
    return kWorkOfAnOutput * slot + layer.loose.offsets()[loose] +
           std::int64_t{layer.tile_start[(slot - loose) / kTile]} * kTile * kTile;
  });
}

std::string describe(const LayerPlan& layer, bool in_passes) {
  if (layer.all_tiled()) return "tiles";
  return std::string(layer.tiles() > 0 ? "tiles and " : "") +
         (in_passes ? "bundles in passes" : "bundles");
}

std::shared_ptr<const Kernel> pack(const Problem& problem, LayerPlan layer) {
  const auto packed = std::make_shared<Packed>();
  const int pass_lines = choose_pass_lines(problem);
  packed->in_passes = !layer.all_tiled() && pass_lines < layer.inputs;
  packed->outline = outline_of(problem, describe(layer, packed->in_passes), Layout::blocked,
                               cost_of(problem), choose_parts(problem, layer));
  packed->bundles.resize(layer.all_tiled() ? 0 : packed->outline.parts.size());
  parallel_for(std::ssize(packed->bundles), [&](std::int64_t i) {
    packed->bundles[i] =
        bundle_outputs(layer, packed->outline.parts[i], pass_lines, problem.target.element);
  });
  std::size_t bytes = std::span(layer.blocks).size_bytes() + std::span(layer.panels).size_bytes();
  for (const Bundles& part : packed->bundles) bytes += part.bytes();
  packed->outline.cost.weight_bytes = static_cast<double>(bytes);
  packed->function = best_function(problem.target.element);
  layer.loose = {};
  packed->layer = std::move(layer);
  return packed;
}

}  // namespace

Family family() {
  return {"sparse", Layout::blocked, {"sparse.parts", "sparse.pass_lines"},
          estimate, candidates,      pack};
}

}  // namespace sparseline::cpu::sparse
