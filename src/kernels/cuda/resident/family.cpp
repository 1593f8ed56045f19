#include <fmt/core.h>

#include "kernels/cuda/resident/resident.hpp"

namespace sparseline::cuda::resident {
namespace {

LayerSize size_of_layer(const Pattern& pattern) {
  return {pattern.inputs, pattern.outputs, pattern.edges};
}

std::optional<double> estimate(const Problem& problem) {
  if (!problem.target.is_fp32_or_fp16()) return std::nullopt;
  const auto shape = choose_shape(problem, Config(problem.settings));
  if (!shape) return std::nullopt;
  return choose_grid(size_of_layer(problem.pattern), *shape, problem.rows, problem.target)
      .cost.seconds;
}

std::vector<Settings> candidates(const Problem& problem) {
  std::vector<Settings> all;
  for (const int rows : kResidentRows) {
    if (rows > std::max<std::int64_t>(1, 4 * (problem.rows - 1))) break;
    for (const int warps : {4, 8, 16, 32}) {
      const std::string origin =
          fmt::format("family=resident resident.rows={} resident.warps={}", rows, warps);
      const auto shape = choose_shape(problem, Config(Settings(origin)));
      if (!shape) continue;
      const int least = ceil_div(problem.pattern.outputs, warps * kWarp);
      SettingsGrid grid(origin);
      grid.by("resident.rounds",
              {shape->rounds, std::max(least, shape->rounds / 2), 2 * shape->rounds});
      std::ranges::copy(grid.points(), std::back_inserter(all));
    }
  }
  return all;
}

Packed pack(const Problem& problem, const LayerPlan& layer) {
  const auto kernel = std::make_shared<Resident>();
  kernel->target = problem.target;
  kernel->gathers_rows = true;
  kernel->size = size_of_layer(problem.pattern);
  kernel->shape = choose_shape(problem, Config(problem.settings)).value_or(Shape{});
  kernel->epilogue = layer.epilogue;
  Image image;
  pack_edges(layer, *kernel, image);
  return {kernel, std::move(image)};
}

}  // namespace

void Resident::launch(const Call& call) const {
  if constexpr (kHasCuda) enqueue(*this, call);
}

Cost Resident::cost(std::int64_t rows) const { return choose_grid(size, shape, rows, target).cost; }

Description Resident::describe(std::int64_t rows) const {
  const int block_rows = choose_grid(size, shape, rows, target).rows;
  return {fmt::format("resident, {} row{} and {} warps a block, {} round{}, splits of {}, FMA",
                      block_rows, block_rows == 1 ? "" : "s", shape.warps, shape.rounds,
                      shape.rounds == 1 ? "" : "s", shape.longest)};
}

Family family() {
  return {"resident",
          Layout::row_major,
          {"resident.rows", "resident.warps", "resident.rounds", "resident.unsplit"},
          estimate,
          candidates,
          pack};
}

}  // namespace sparseline::cuda::resident
