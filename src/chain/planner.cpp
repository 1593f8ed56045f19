#include "chain/planner.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline {
namespace {

/// The network's inputs lie in the order in which the first layer's tiles gather them.
Numbering number_inputs(const LayerPlan& first, std::int64_t neurons) {
  Numbering numbering{std::vector<std::int32_t>(neurons, -1)};
  const auto give_slot = [&](std::int32_t input) {
    if (numbering.slot_of[input] < 0) numbering.slot_of[input] = numbering.slots++;
  };
  for (const Panel& panel : first.panels) std::ranges::for_each(panel, give_slot);
  for (std::int32_t input = 0; input < neurons; ++input) give_slot(input);
  numbering.slots = round_up(numbering.slots, kTile);
  return numbering;
}

/// The cheaper rule is used wherever the two agree, as under ReLU with no bias above zero.
bool always_adds_bias(const Layer& layer) {
  const auto clamped = [&](float value) {
    return std::clamp(value, layer.clamp.low, layer.clamp.high);
  };
  return layer.bias_rule == BiasRule::always ||
         std::ranges::all_of(layer.bias, [&](float bias) { return clamped(bias) == clamped(0); });
}

LayerPlan plan_alone(const Layer& layer, const TilingRules& rules, Numbering& outputs) {
  LayerPlan plan =
      plan_layer(ByOutput::of_transpose(layer.weights), layer.bias,
                 {layer.clamp.low, layer.clamp.high, always_adds_bias(layer)}, rules, outputs);
  plan.activation = layer.activation;
  return plan;
}

}  // namespace

std::span<const Layer> first_range(std::span<const Layer> layers, double edges) {
  std::size_t count = 0;
  for (; count < layers.size(); ++count) {
    edges -= static_cast<double>(layers[count].weights.nonzeros());
    if (edges < 0) break;
  }
  return layers.first(std::max<std::size_t>(1, count));
}

std::vector<std::span<const Layer>> ranges_of(const Network& network) {
  constexpr double kEdgesPerRange = 0x1p26;
  std::vector<std::span<const Layer>> ranges;
  for (auto rest = network.layers(); !rest.empty(); rest = rest.subspan(ranges.back().size())) {
    ranges.push_back(first_range(rest, kEdgesPerRange));
  }
  return ranges;
}

std::vector<LayerPlan> Planner::plan(std::span<const Layer> layers) {
  std::vector<LayerPlan> plans(layers.size());
  std::vector<Numbering> boundaries(layers.size() + 1);
  parallel_for(std::ssize(layers), [&](std::int64_t i) {
    plans[i] = plan_alone(layers[i], rules_, boundaries[i + 1]);
  });
  if (inputs_.slots == 0) {
    outputs_ = inputs_ = number_inputs(plans.front(), layers.front().weights.rows());
  }
  boundaries.front() = std::move(outputs_);
  parallel_for(std::ssize(layers), [&](std::int64_t i) { link(plans[i], boundaries[i]); });
  outputs_ = std::move(boundaries.back());
  return plans;
}

}  // namespace sparseline
