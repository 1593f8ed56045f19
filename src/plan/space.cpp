#include "plan/space.hpp"

#include <algorithm>
#include <set>

#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "plan/cpu/cost.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/schedule.hpp"
#include "plan/gpu/unstructured_cost.hpp"
#include "plan/planner.hpp"

namespace sparseline::plan {
namespace {

/// Points of the space, to which each call adds a dimension.
class Grid {
 public:
  explicit Grid(const Choices& origin) : points_{origin} {}

  template <class T>
  Grid& by(std::optional<T> Choices::* field,
           const std::set<std::optional<std::type_identity_t<T>>>& values) {
    std::vector<Choices> product;
    for (const auto& value : values) {
      for (const Choices& point : points_) product.emplace_back(point).*field = value;
    }
    points_ = std::move(product);
    return *this;
  }

  void add_to(std::vector<Choices>& all) const {
    all.insert(all.end(), points_.begin(), points_.end());
  }

 private:
  std::vector<Choices> points_;
};

constexpr std::nullopt_t kAuto = std::nullopt;

void add_tiled_points(const LayerPlan& layer, const gpu::Target& target,
                      std::vector<Choices>& all) {
  if (layer.all_tiled()) {
    Grid({.method = Method::as_tiled, .cone_depth = 0})
        .by(&Choices::cluster, {1, 2, 3, 4, 6, 8, 12, 16})
        .by(&Choices::planes, {kAuto, 1, 2, 3})
        .by(&Choices::skip_zeros, {kAuto, false})
        .add_to(all);
    Grid({.method = Method::as_tiled, .cluster = 0})
        .by(&Choices::cone_depth, {2, 3, 4, 5, 6})
        .by(&Choices::cone_warps, {8, 16})
        .by(&Choices::skip_zeros, {kAuto, false})
        .add_to(all);
  }
  const auto in_l2 = static_cast<int>(gpu::choose_slice_rows(layer.outputs, target.rows, target));
  Grid streamed({.method = Method::as_tiled, .cluster = 0, .cone_depth = 0});
  streamed.by(&Choices::run_tiles, {kAuto, 4, 16}).by(&Choices::lane_words, {2, 4});
  if (in_l2 < target.rows)
    streamed.by(&Choices::slice_rows, {kAuto, 0, ceil_div(in_l2, 2), 2 * in_l2});
  if (target.rows < 512) streamed.by(&Choices::single_tiles, {false, true});
  streamed.add_to(all);
}

void add_loose_points(const LayerPlan& layer, const gpu::Target& target,
                      std::vector<Choices>& all) {
  for (const int rows : gpu::kResidentRows) {
    for (const int warps : {4, 8, 16, 32}) {
      gpu::Target pinned = target;
      pinned.choices = {.method = Method::resident, .resident_rows = rows, .resident_warps = warps};
      const auto shape = gpu::choose_resident_shape(layer, pinned);
      if (!shape || rows > std::max<std::int64_t>(1, 4 * (target.rows - 1))) continue;
      const int least = ceil_div(layer.outputs, warps * gpu::kWarp);
      Grid(pinned.choices)
          .by(&Choices::windows,
              {shape->windows, std::max(least, shape->windows / 2), 2 * shape->windows})
          .add_to(all);
    }
  }
  Grid({}).by(&Choices::method, {Method::blas, Method::split_blas}).add_to(all);
  if (layer.all_tiled()) return;
  const Choices streamed{.method = Method::as_tiled};
  Grid(streamed)
      .by(&Choices::loose, {LooseKernel::gathered})
      .by(&Choices::push, {false, true})
      .add_to(all);
  Grid(streamed)
      .by(&Choices::loose, {LooseKernel::staged})
      .by(&Choices::quads, {gpu::kStagedQuads.begin(), gpu::kStagedQuads.end()})
      .add_to(all);
}

std::vector<Candidate> ranked(const std::vector<Choices>& points, const auto& predict) {
  std::vector<Candidate> candidates(points.size());
  parallel_for(std::ssize(points), [&](std::int64_t i) {
    candidates[i] = {points[i], predict(points[i]).value_or(INFINITY)};
  });
  std::erase_if(candidates, [](const Candidate& one) { return !std::isfinite(one.seconds); });
  std::ranges::stable_sort(candidates, {}, &Candidate::seconds);
  return candidates;
}

}  // namespace

std::vector<Candidate> candidates_for(std::span<const Layer> layers, const gpu::Target& target) {
  const auto plans = Planner(gpu::kTilingRules).plan(layers);
  std::vector<Choices> points;
  if (plans.front().tiles() > 0) add_tiled_points(plans.front(), target, points);
  // As a dense matrix, a very sparse layer may not even fit.
  if (!plans.front().all_tiled() || plans.front().density() > 0.01)
    add_loose_points(plans.front(), target, points);
  return ranked(points, [&](const Choices& choices) {
    gpu::Target pinned = target;
    pinned.choices = choices;
    return gpu::predict(plans, pinned);
  });
}

std::vector<Candidate> candidates_for(std::span<const Layer> layers, const cpu::Target& target) {
  const LayerPlan layer = std::move(Planner({}).plan(layers.first(1)).front());
  const int threads = target.threads;
  const auto in_l1 = static_cast<int>(target.l1_bytes / sizeof(float) / target.block_rows);
  std::vector<Choices> points;
  Grid sparse({.method = Method::as_tiled});
  sparse.by(&Choices::parts, {kAuto, 1, threads, 4 * threads, 16 * threads});
  const auto pass = [&](int lines) { return cpu::even_pass(layer.inputs, lines); };
  if (!layer.all_tiled()) {
    sparse.by(&Choices::pass_lines,
              {pass(in_l1 / 2), pass(3 * in_l1 / 4), pass(2 * in_l1), pass(layer.inputs)});
  }
  sparse.add_to(points);
  if (layer.density() > 0.05) {
    Grid({.method = Method::full_tiles})
        .by(&Choices::parts, {kAuto, 1, threads, 4 * threads})
        .add_to(points);
    if (target.has_blas)
      Grid({.method = Method::blas}).by(&Choices::parts, {1, threads}).add_to(points);
  }
  return ranked(points, [&](const Choices& choices) {
    cpu::Target pinned = target;
    pinned.choices = choices;
    const cpu::Cost cost = cpu::cost_of(layer, choices.method.value_or(Method::as_tiled), pinned);
    const double clocks =
        target.rows <= cpu::kFewRows
            ? cost.row_clocks * static_cast<double>(target.rows)
            : cost.block_clocks * static_cast<double>(ceil_div(target.rows, target.block_rows));
    return std::optional(clocks / threads / target.clock);
  });
}

}  // namespace sparseline::plan
