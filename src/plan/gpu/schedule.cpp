#include "plan/gpu/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/parallel.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/dense.hpp"
#include "plan/gpu/on_chip.hpp"
#include "plan/gpu/resident.hpp"
#include "plan/gpu/streamed.hpp"
#include "plan/gpu/unstructured_cost.hpp"

namespace sparseline::plan::gpu {
namespace {

constexpr int kDeepestCone = 6;

/// A way to run the next few layers. With neither blocks nor cones, it is one layer.
struct Option {
  std::span<const LayerPlan> layers;
  double seconds_per_layer;
  int blocks = 0;
  std::vector<Cone> cones{};
  Method method = Method::as_tiled;
  ResidentShape resident{};
};

std::span<const LayerPlan> leading(std::span<const LayerPlan> layers, auto holds) {
  return {layers.begin(), std::ranges::find_if_not(layers, holds)};
}

bool can_fuse(const LayerPlan& first, const LayerPlan& layer) {
  return layer.all_tiled() && layer.activation == first.activation;
}

double seconds_per_layer(const OnChipShape& shape, std::size_t layers, const Target& target) {
  const auto count = static_cast<int>(layers);
  return on_chip_cost(shape, count, target.rows, target).seconds / count;
}

Option streamed_or_whole(std::span<const LayerPlan> layers, const Target& target) {
  const LayerPlan& first = layers.front();
  Option best{layers.first(1), streamed_seconds(first, target)};
  for (int blocks = 1; blocks <= target.limits.largest_cluster; ++blocks) {
    if (target.choices.cluster.value_or(blocks) != blocks) continue;
    const int room = blocks * (target.limits.shared_bytes / on_chip_bytes(kTile, 1)) * kTile;
    const auto fitting = leading(layers, [&](const LayerPlan& layer) {
      return can_fuse(first, layer) && std::max(layer.inputs, layer.outputs) <= room;
    });
    if (fitting.empty()) continue;
    const auto sample = fitting.first(std::min<std::size_t>(fitting.size(), 8));
    const double seconds = seconds_per_layer(whole_shape(sample, blocks), fitting.size(), target);
    if (target.choices.cluster || seconds < best.seconds_per_layer) {
      best = {fitting, seconds, blocks};
    }
  }
  return best;
}

/// The best cones that start with the first layer, if they beat `seconds` per layer.
std::optional<Option> cones_within(double seconds, std::span<const LayerPlan> layers,
                                   const Target& target) {
  const auto forced = target.choices.cone_depth;
  const auto deepest = std::min<std::size_t>(layers.size(), forced.value_or(kDeepestCone));
  const auto tiled =
      leading(layers.first(deepest), std::bind_front(can_fuse, std::cref(layers.front())));
  if (tiled.size() < 2) return std::nullopt;
  std::vector<Option> options(tiled.size() - 1, {{}, INFINITY});
  const auto try_depth = [&](std::int64_t i) {
    const auto fused = tiled.first(i + 2);
    auto cones = find_cones(fused, cone_slots(target));
    if (cones.size() < 2) return false;
    const double cost = forced ? 0
                               : seconds_per_layer(cone_shape(fused, cones, cone_warps(target)),
                                                   fused.size(), target);
    options[i] = {fused, cost, 0, std::move(cones)};
    return true;
  };
  if (!try_depth(0)) return std::nullopt;
  parallel_for(std::ssize(options) - 1, [&](std::int64_t i) { try_depth(i + 1); });
  // The model does not see the compaction and the gaps between two steps, so near ties go deeper.
  constexpr double kNearTie = 1.1;
  const double least =
      std::ranges::min_element(options, {}, &Option::seconds_per_layer)->seconds_per_layer;
  if (least >= seconds) return std::nullopt;
  while (options.back().seconds_per_layer > kNearTie * least) options.pop_back();
  return std::move(options.back());
}

Option by_structure(std::span<const LayerPlan> layers, const Target& target) {
  Option best = streamed_or_whole(layers, target);
  if (best.blocks == 1 &&
      on_chip_bytes(layers.front().outputs, kMostPlanes) <= target.limits.shared_bytes)
    return best;
  return cones_within(best.seconds_per_layer, layers, target).value_or(std::move(best));
}

/// The best way to run the first layer that takes no notice of its tiles.
Option without_structure(std::span<const LayerPlan> layers, const Target& target) {
  const LayerSize size{layers.front().inputs, layers.front().outputs, layers.front().edges};
  Option best{layers.first(1), INFINITY};
  const auto consider = [&](Method method, const Cost& cost) {
    if (target.choices.method.value_or(method) != method) return;
    if (cost.seconds >= best.seconds_per_layer) return;
    best.method = method;
    best.seconds_per_layer = cost.seconds;
  };
  if (const auto shape = choose_resident_shape(layers.front(), target)) {
    best.resident = *shape;
    consider(Method::resident, choose_grid(size, *shape, target.rows, target).cost);
  }
  if (!target.limits.has_blas) return best;
  consider(Method::blas, dense_cost(size, false, target.rows, target));
  if (!target.half) consider(Method::split_blas, dense_cost(size, true, target.rows, target));
  return best;
}

Option choose(std::span<const LayerPlan> layers, const Target& target) {
  // Sparse tiles beat both other ways, so the many layers that have them are spared the search.
  constexpr double kDenseTiles = 0.1;
  const bool sparse_tiles = layers.front().all_tiled() && layers.front().density() < kDenseTiles;
  if (sparse_tiles && !target.choices.method) return by_structure(layers, target);
  Option plain = without_structure(layers, target);
  if (target.choices.method == plain.method && plain.method != Method::as_tiled) return plain;
  Option structured = by_structure(layers, target);
  return std::move(plain.seconds_per_layer < structured.seconds_per_layer ? plain : structured);
}

/// The first layers, as far as they are pinned to the same family or to none.
std::span<const LayerPlan> of_one_family(std::span<const LayerPlan> layers, std::size_t first,
                                         const Choices& choices) {
  if (!choices.by_layer) return layers;
  const auto family = [&](std::size_t i) {
    const Choices& own = choices.at(first + i);
    return std::tuple(own.method, own.cluster, own.cone_depth);
  };
  std::size_t count = 1;
  while (count < layers.size() && family(count) == family(0)) ++count;
  return layers.first(count);
}

void add_in_pieces(Option option, double step_bytes, std::vector<Option>& options) {
  constexpr double kBlockBytes = 1.25 * sizeof(Block);
  for (auto rest = option.layers; option.blocks > 0 && !rest.empty();) {
    double bytes = 0;
    option.layers = leading(rest, [&](const LayerPlan& layer) {
      bytes += kBlockBytes * static_cast<double>(layer.blocks.size());
      return bytes <= step_bytes || &layer == rest.data();
    });
    rest = rest.subspan(option.layers.size());
    if (!rest.empty()) options.push_back(option);
  }
  options.push_back(std::move(option));
}

Step pack(const Option& option, int first_layer, const Target& target) {
  Step step;
  step.first_layer = first_layer;
  step.widths = {option.layers.front().inputs};
  for (const LayerPlan& layer : option.layers) {
    step.widths.push_back(layer.outputs);
    step.edges += layer.edges;
  }
  if (!option.cones.empty()) {
    step.kernel = pack_cones(option.layers, option.cones, target, step.image);
  } else if (option.blocks > 0) {
    step.kernel = pack_whole(option.layers, option.blocks, target, step.image);
  } else if (option.method == Method::resident) {
    step.kernel = pack_resident(option.layers.front(), option.resident, step.image);
  } else if (option.method != Method::as_tiled) {
    step.kernel =
        pack_dense(option.layers.front(), option.method == Method::split_blas, target, step.image);
  } else {
    step.kernel = pack_streamed(option.layers.front(), first_layer == 0, target, step.image);
  }
  return step;
}

}  // namespace

std::vector<Step> schedule(std::span<const LayerPlan> layers, int first_layer,
                           const Target& target) {
  std::vector<Option> options;
  for (auto rest = layers; !rest.empty();) {
    const auto layer = first_layer + (rest.data() - layers.data());
    Option option = choose(of_one_family(rest, layer, target.choices), target.for_layer(layer));
    rest = rest.subspan(option.layers.size());
    add_in_pieces(std::move(option), target.step_bytes, options);
  }
  // A step of many layers is packed by all threads, and single layers side by side.
  std::vector<Step> steps(options.size());
  const auto pack_if = [&](std::int64_t i, bool single) {
    if ((options[i].layers.size() == 1) != single) return;
    const int layer = first_layer + static_cast<int>(options[i].layers.data() - layers.data());
    steps[i] = pack(options[i], layer, target.for_layer(layer));
  };
  for (std::int64_t i = 0; i < std::ssize(options); ++i) pack_if(i, false);
  parallel_for(std::ssize(options), [&](std::int64_t i) { pack_if(i, true); });
  return steps;
}

std::optional<double> predict(std::span<const LayerPlan> layers, const Target& target) {
  const Choices& asked = target.choices;
  const Option option = choose(layers, target);
  const int depth = option.cones.empty() ? 0 : static_cast<int>(option.layers.size());
  if (asked.method.value_or(option.method) != option.method ||
      asked.cluster.value_or(option.blocks) != option.blocks ||
      asked.cone_depth.value_or(depth) != depth) {
    return std::nullopt;
  }
  if (option.blocks == 0 && depth == 0) return option.seconds_per_layer;
  const OnChipShape shape = depth > 0 ? cone_shape(option.layers, option.cones, cone_warps(target))
                                      : whole_shape(option.layers, option.blocks);
  if (asked.planes && on_chip_bytes(shape.slots, *asked.planes) > target.limits.shared_bytes)
    return std::nullopt;
  return seconds_per_layer(shape, option.layers.size(), target);
}

}  // namespace sparseline::plan::gpu
