#include "chain/cuda/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "chain/cuda/fused/fused.hpp"
#include "chain/planner.hpp"
#include "select/select.hpp"

namespace sparseline::cuda {
namespace {

constexpr int kDeepestCone = 6;

/// A way to run the next few layers: one by a family, or several on chip in blocks or in cones.
struct Option {
  std::span<const LayerPlan> layers;
  double seconds_per_layer = 0;
  int blocks = 0;
  Split split = Split::none;
  std::vector<Cone> cones{};
  const Family* family = nullptr;
  std::optional<Candidate> to_fuse{};  ///< For a resident layer, if it has such neighbours.
};

std::span<const LayerPlan> leading(std::span<const LayerPlan> layers, auto holds) {
  return {layers.begin(), std::ranges::find_if_not(layers, holds)};
}

bool can_fuse(const LayerPlan& first, const LayerPlan& layer) {
  return layer.all_tiled() && layer.epilogue == first.epilogue && !layer.activation;
}

double seconds_on_chip(const OnChipShape& shape, std::size_t layers, std::int64_t rows,
                       const OnChipTarget& target) {
  const auto count = static_cast<int>(layers);
  return on_chip_cost(shape, count, rows, target).seconds / count;
}

/// The best blocks that hold whole layers, or else `best`.
Option whole_or(Option best, std::span<const LayerPlan> layers, std::int64_t rows,
                const OnChipTarget& target) {
  const LayerPlan& first = layers.front();
  for (int blocks = 1; blocks <= target.limits.largest_cluster; ++blocks) {
    if (target.config.cluster.value_or(blocks) != blocks) continue;
    const int room = blocks * (target.limits.shared_bytes / on_chip_bytes(kTile, 1)) * kTile;
    const auto fitting = leading(layers, [&](const LayerPlan& layer) {
      return can_fuse(first, layer) && std::max(layer.inputs, layer.outputs) <= room;
    });
    if (fitting.empty()) continue;
    const auto sample = fitting.first(std::min<std::size_t>(fitting.size(), 8));
    const Split split = target.split_of(first, blocks);
    const double seconds =
        seconds_on_chip(whole_shape(sample, blocks, split), fitting.size(), rows, target);
    if (target.config.cluster || seconds < best.seconds_per_layer) {
      best = {fitting, seconds, blocks, split};
    }
  }
  return best;
}

/// The best cones that start with the first layer, if they beat `seconds` per layer.
std::optional<Option> cones_within(double seconds, std::span<const LayerPlan> layers,
                                   std::int64_t rows, const OnChipTarget& target) {
  const auto forced = target.config.cone_depth;
  const auto deepest = std::min<std::size_t>(layers.size(), forced.value_or(kDeepestCone));
  const auto tiled =
      leading(layers.first(deepest), std::bind_front(can_fuse, std::cref(layers.front())));
  if (tiled.size() < 2) return std::nullopt;
  std::vector<Option> options(tiled.size() - 1, {{}, INFINITY});
  const auto try_depth = [&](std::int64_t i) {
    const auto fused = tiled.first(i + 2);
    auto cones = find_cones(fused, cone_slots(target));
    if (cones.size() < 2) return false;
    const double cost =
        forced ? 0 : seconds_on_chip(cone_shape(fused, cones, target), fused.size(), rows, target);
    options[i] = {.layers = fused, .seconds_per_layer = cost, .cones = std::move(cones)};
    return true;
  };
  if (!try_depth(0)) return std::nullopt;
  for (std::int64_t i = 1; i < std::ssize(options) && try_depth(i);) ++i;
  // The model does not see the compaction and the gaps between two steps, so near ties go deeper.
  constexpr double kNearTie = 1.1;
  const double least =
      std::ranges::min_element(options, {}, &Option::seconds_per_layer)->seconds_per_layer;
  if (least >= seconds) return std::nullopt;
  while (options.back().seconds_per_layer > kNearTie * least) options.pop_back();
  return std::move(options.back());
}

Problem problem_of(const LayerPlan& layer, const Request& request, const Settings& settings) {
  return {pattern_of(layer), request.rows, request.target, settings, request.hypothetical};
}

auto blocked_families() {
  decltype(Settings::families) names;
  for (const Family& family : families_for(Target{})) {
    if (family.layout == Layout::blocked) names.emplace(family.name);
  }
  return names;
}

Option by_family(std::span<const LayerPlan> layers, Problem problem) {
  // On sparse tiles no row-major family wins, so the many layers that have them are spared a
  // search.
  constexpr double kDenseTiles = 0.1;
  const Pattern& pattern = problem.pattern;
  auto& families = problem.settings.families;
  families.erase(std::string(kOnChip));
  if (pattern.all_tiled() && pattern.density() < kDenseTiles && families.empty()) {
    families = blocked_families();
  }
  auto [family, seconds] = choose(problem);
  if (pattern.all_tiled() && family->layout == Layout::blocked) {
    const std::int64_t at_once = ChainConfig::of(problem.settings)
                                     .micro_batch_rows(std::max(pattern.inputs, pattern.outputs),
                                                       problem.rows, problem.target);
    const std::int64_t launches = ceil_div(problem.rows, at_once);
    problem.rows = ceil_div(problem.rows, launches);
    seconds = real(launches) * family->estimate(problem).value_or(seconds);
  }
  Option option{.layers = layers.first(1), .seconds_per_layer = seconds, .family = family};
  const auto fuse = ChainConfig::of(problem.settings).fuse;
  if (family->name == "resident" && !layers.front().activation && fuse != 0) {
    option.to_fuse = way_to_fuse(problem, fuse ? INFINITY : seconds);
  }
  return option;
}

Option best_option(std::span<const LayerPlan> layers, const Request& request,
                   const Settings& settings, std::size_t deepest_cone = SIZE_MAX) {
  Option best = by_family(layers, problem_of(layers.front(), request, settings));
  if (!settings.allows(kOnChip)) return best;
  if (settings.families.size() == 1) best.seconds_per_layer = std::numeric_limits<double>::max();
  const OnChipTarget target{request.target, OnChipConfig::of(settings)};
  best = whole_or(std::move(best), layers, request.rows, target);
  if (best.blocks == 1 &&
      on_chip_bytes(layers.front().outputs, kMostFragments) <= target.limits.shared_bytes)
    return best;
  return cones_within(best.seconds_per_layer, layers.first(std::min(layers.size(), deepest_cone)),
                      request.rows, target)
      .value_or(std::move(best));
}

/// The first layers, as far as they are pinned to the same way of fusing or to none.
std::span<const LayerPlan> of_one_kind(std::span<const LayerPlan> layers, std::size_t first,
                                       const Choices& choices) {
  if (!choices.by_layer) return layers;
  const auto kind = [&](std::size_t i) {
    const Settings& own = choices.at(first + i);
    const OnChipConfig config = OnChipConfig::of(own);
    return std::tuple(own.allows(kOnChip), config.cluster, config.cone_depth, config.split);
  };
  const auto first_kind = kind(0);
  std::size_t count = 1;
  while (count < layers.size() && std::get<0>(first_kind) && kind(count) == first_kind) ++count;
  return layers.first(count);
}

/// Cuts whole layers on chip into steps that fit, and whose layers are split alike.
void add_in_pieces(Option option, std::size_t first_layer, const Request& request,
                   std::vector<Option>& options) {
  constexpr double kBlockBytes = 1.25 * sizeof(Block);
  const auto all = option.layers;
  const OnChipTarget target{request.target, OnChipConfig::of(request.choices.at(first_layer))};
  std::vector<Split> splits(all.size());
  parallel_for(std::ssize(all),
               [&](std::int64_t i) { splits[i] = target.split_of(all[i], option.blocks); });
  for (std::size_t done = 0; done < all.size(); done += option.layers.size()) {
    double bytes = 0;
    option.split = splits[done];
    option.layers = leading(all.subspan(done), [&](const LayerPlan& layer) {
      bytes += kBlockBytes * static_cast<double>(layer.blocks.size());
      return (bytes <= request.step_bytes && splits[&layer - all.data()] == option.split) ||
             &layer == &all[done];
    });
    options.push_back(option);
  }
}

/// Where a step starts depends on the one before. So the threads try each of the next layers as a
/// start, and what is passed over is dropped. No cone reaches across the end of the `maskable`
/// ones.
std::vector<Option> choose_options(std::span<const LayerPlan> layers, int first_layer,
                                   std::size_t maskable, const Request& request) {
  std::vector<Option> options;
  for (std::size_t next = 0; next < layers.size();) {
    const std::size_t first = next;
    std::vector<Option> tried(std::min<std::size_t>(thread_count(), layers.size() - first));
    parallel_for(std::ssize(tried), [&](std::int64_t i) {
      const std::size_t layer = first_layer + first + i;
      tried[i] =
          best_option(of_one_kind(layers.subspan(first + i), layer, request.choices), request,
                      request.choices.at(layer), layer < maskable ? maskable - layer : SIZE_MAX);
    });
    while (next < first + tried.size()) {
      Option& option = tried[next - first];
      const std::size_t layer = first_layer + next;
      next += option.layers.size();
      if (option.blocks > 0) {
        add_in_pieces(std::move(option), layer, request, options);
      } else {
        options.push_back(std::move(option));
      }
    }
  }
  // Only layers with as many rows in a block can share a launch.
  const auto block_rows = [&](std::size_t i) {
    const bool fuses = i < options.size() && options[i].to_fuse;
    return fuses ? options[i].to_fuse->settings.find("resident.rows") : std::nullopt;
  };
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (block_rows(i + 1) != block_rows(i) && (i == 0 || block_rows(i - 1) != block_rows(i)))
      options[i].to_fuse.reset();
  }
  return options;
}

Step pack_step(const Option& option, int first_layer, const Request& request) {
  const Settings& settings = request.choices.at(first_layer);
  const LayerPlan& first = option.layers.front();
  Step step{first_layer, {first.inputs}, ChainConfig::of(settings)};
  for (const LayerPlan& layer : option.layers) step.widths.push_back(layer.outputs);
  if (option.family != nullptr) {
    auto [kernel, image] = option.family->pack(
        problem_of(first, request, option.to_fuse ? option.to_fuse->settings : settings), first);
    step.can_fuse = option.to_fuse.has_value();
    step.kernel = kernel;
    step.activation = first.activation;
    step.image = std::move(image);
    if (first_layer == 0) step.pushed = pack_pushed(first, *kernel, step.image);
    return step;
  }
  const OnChipTarget target{request.target, OnChipConfig::of(settings)};
  step.on_chip = option.blocks > 0
                     ? pack_whole(option.layers, option.blocks, option.split, target, step.image)
                     : pack_cones(option.layers, option.cones, target, step.image);
  return step;
}

/// Of a network's first layers.
std::size_t layers_to_mask(std::span<const LayerPlan> layers, const Request& request) {
  const bool pays = fills_masked_launches(request.rows, layers.front().inputs);
  const bool in_tf32 = request.target.element == ElementType::fp32 && !request.target.strict_fp32;
  return in_tf32 && ChainConfig::of(request.choices.at(0)).mask.value_or(pays) != 0
             ? count_maskable(layers)
             : 0;
}

/// Masked layers sum as the on-chip kernel does in TF32, so they can stand in for that alone.
void add_masked(std::span<const LayerPlan> maskable, const Request& request,
                std::vector<Step>& steps) {
  const auto other = std::ranges::find_if(steps, [](const Step& step) {
    return !step.on_chip || step.on_chip->shape.split != Split::none;
  });
  const std::size_t end = other == steps.end()
                              ? maskable.size()
                              : std::min<std::size_t>(maskable.size(), other->first_layer);
  Step& first = steps.front();
  // One layer would not make up for the passes around it.
  if (end < 2) return;
  // A single block reads the sparse input itself, and its rows never go through main memory.
  if (first.on_chip && first.on_chip->shape.parts == 1 && !first.config.mask) return;
  Image both = first.image;
  MaskedLayers masked = pack_masked(maskable.first(end), both);
  if (real(both.size()) > request.step_bytes) return;
  first.masked = std::move(masked);
  first.image = std::move(both);
}

/// The seconds for a layer, unless the settings cannot be followed.
std::optional<double> estimate_pinned(std::span<const LayerPlan> layers, const Request& request,
                                      const Settings& settings) {
  const Option option = best_option(layers, request, settings);
  if (option.family != nullptr) {
    if (!settings.allows(option.family->name)) return std::nullopt;
    return option.seconds_per_layer;
  }
  const OnChipTarget target{request.target, OnChipConfig::of(settings)};
  const int depth = option.cones.empty() ? 0 : static_cast<int>(option.layers.size());
  const OnChipShape shape = depth > 0 ? cone_shape(option.layers, option.cones, target)
                                      : whole_shape(option.layers, option.blocks, option.split);
  if (target.config.cone_depth.value_or(depth) != depth ||
      shape.shared_bytes(target.config.fragments.value_or(1)) > target.limits.shared_bytes) {
    return std::nullopt;
  }
  return seconds_on_chip(shape, option.layers.size(), request.rows, target);
}

/// Adds other sizes of micro-batch, and pushing or not, to the points where they can matter.
std::vector<Settings> with_chain_settings(const Settings& point, const Problem& problem) {
  const Pattern& pattern = problem.pattern;
  const auto in_l2 = static_cast<int>(
      ChainConfig{}.micro_batch_rows(pattern.outputs, problem.rows, problem.target));
  SettingsGrid grid(point.text());
  const auto choice = choose_allowed(Problem{pattern, problem.rows, problem.target, point});
  if (!choice || choice->family->layout != Layout::blocked) return grid.points();
  if (pattern.all_tiled() && in_l2 < problem.rows) {
    grid.by("chain.micro_batch", {SettingsGrid::kAuto, 0, ceil_div(in_l2, 2), 2 * in_l2});
  }
  if (pattern.tiles == 0) grid.by("chain.push", {0, 1});
  return grid.points();
}

}  // namespace

Request Request::of(const Limits& limits, const EngineOptions& options, const Choices& choices) {
  check_arithmetic(options);
  return {{choices.portable ? limits.portable() : limits, element_of(options.precision),
           options.strict_fp32},
          choices,
          std::max<std::int64_t>(1, options.rows)};
}

std::vector<Step> schedule(std::span<const LayerPlan> layers, int first_layer,
                           const Request& request) {
  const std::size_t maskable = first_layer == 0 ? layers_to_mask(layers, request) : 0;
  const std::vector<Option> options = choose_options(layers, first_layer, maskable, request);
  // A step of many layers is packed by all threads, and single layers side by side.
  std::vector<Step> steps(options.size());
  const auto pack_if = [&](std::int64_t i, bool single) {
    if ((options[i].layers.size() == 1) != single) return;
    const int layer = first_layer + static_cast<int>(options[i].layers.data() - layers.data());
    steps[i] = pack_step(options[i], layer, request);
  };
  for (std::int64_t i = 0; i < std::ssize(options); ++i) pack_if(i, false);
  parallel_for(std::ssize(options), [&](std::int64_t i) { pack_if(i, true); });
  add_masked(layers.first(maskable), request, steps);
  return steps;
}

double seconds_per_layer(std::span<const LayerPlan> layers, const Request& request) {
  return best_option(layers, request, request.choices.settings).seconds_per_layer;
}

std::vector<Candidate> candidates_for(std::span<const Layer> layers, const Request& request) {
  // As a dense matrix, a layer with tiles this sparse may not even fit.
  constexpr double kLeastDensity = 0.01;
  const auto plans = Planner(kTilingRules).plan(layers);
  Problem problem = problem_of(plans.front(), request, {});
  std::vector<Settings> points;
  if (problem.pattern.all_tiled()) {
    points = on_chip_candidates(split_for(plans.front(), request.target) != Split::none);
    if (problem.pattern.density() < kLeastDensity) problem.settings.families = blocked_families();
  }
  for (const Settings& point : family_candidates(problem)) {
    std::ranges::copy(with_chain_settings(point, problem), std::back_inserter(points));
  }
  return ranked(points,
                [&](const Settings& point) { return estimate_pinned(plans, request, point); });
}

}  // namespace sparseline::cuda
