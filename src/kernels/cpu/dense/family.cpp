#include <numeric>

#include "kernels/cpu/cost.hpp"
#include "kernels/cpu/dense/dense.hpp"
#include "kernels/cpu/sharing.hpp"

namespace sparseline::cpu::dense {
namespace {

constexpr double kWeightClocks = 1.05;
constexpr double kFarWeightClocks = 0.2;  // More, where the weights are far beyond L2.

struct Packed final : Kernel {
  LayerPlan layer;
  Function* function = best_function();

  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t launch(std::size_t part, const Operands& operands) const override {
    return function(layer, outline.parts[part], operands);
  }

  [[nodiscard]] SparseMatrix unpack() const override { return layer.all_edges(); }
};

Cost cost_of(const Problem& problem) {
  const double cells = problem.pattern.cells();
  Cost cost{kWeightClocks * cells, dense_row_clocks(problem), sizeof(float) * cells};
  if (cost.weight_bytes > 4 * problem.target.l2_bytes)
    cost.block_clocks += kFarWeightClocks * cells;
  return bound_by_memory(cost, problem);
}

std::optional<double> estimate(const Problem& problem) {
  if (problem.target.element != ElementType::fp32) return std::nullopt;
  return seconds_of(cost_of(problem), problem);
}

std::vector<Settings> candidates(const Problem& problem) {
  if (problem.pattern.density() < kLeastDenseShare) return {};
  const int threads = problem.target.threads;
  return SettingsGrid("family=dense")
      .by("dense.parts", {SettingsGrid::kAuto, 1, threads, 4 * threads})
      .points();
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

std::shared_ptr<const Kernel> pack(const Problem& problem, LayerPlan layer) {
  const auto packed = std::make_shared<Packed>();
  const int parts = problem.settings.find("dense.parts")
                        .value_or(parts_for_cache(dense_work(problem.pattern), problem));
  packed->outline = outline_of(problem, "dense tiles", Layout::blocked, cost_of(problem),
                               cut_parts(layer.outputs, parts, std::identity{}));
  fill_tiles(layer);
  packed->layer = std::move(layer);
  return packed;
}

}  // namespace

Family family() { return {"dense", Layout::blocked, {"dense.parts"}, estimate, candidates, pack}; }

}  // namespace sparseline::cpu::dense
