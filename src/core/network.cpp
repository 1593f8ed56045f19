#include "sparseline/network.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/layer_checks.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "core/read_ahead.hpp"

namespace sparseline {
namespace {

bool all_finite(std::span<const float> values) {
  int faults = 0;  // Unlike a search, this is vectorized.
  const auto count = [&](std::size_t i) { faults |= int{!std::isfinite(values[i])}; };
  for_each_reading_ahead(0, values.size(), count, values.data());
  return faults == 0;
}

}  // namespace

void check_parameters(const SparseMatrix& weights, std::span<const float> bias, const Clamp& clamp,
                      std::string_view layer) {
  if (weights.rows() < 1 || weights.columns() < 1 || weights.rows() > kMaxWidth) {
    fail("{} is {} x {}; widths must be from 1 to {}", layer, weights.rows(), weights.columns(),
         kMaxWidth);
  }
  if (weights.nonzeros() > kMaxLayerEdges) {
    fail("{} has {} edges, and the limit is {}", layer, weights.nonzeros(), kMaxLayerEdges);
  }
  if (!all_finite(weights.values())) fail("{} has a NaN or infinite weight", layer);
  if (!all_finite(bias)) fail("{} has a NaN or infinite bias", layer);
  if (!std::islessequal(clamp.low, clamp.high)) {
    fail("{} clamps to the empty range from {} to {}", layer, clamp.low, clamp.high);
  }
}

void check_layer(const Layer& layer, std::string_view name) {
  check_parameters(layer.weights, layer.bias, layer.clamp, fmt::format("layer {}", name));
  if (layer.activation.function > Activation::elu || !std::isfinite(layer.activation.alpha))
    fail("layer {} has an unknown activation, or its alpha is not finite", name);
  const auto outputs = layer.weights.columns();
  if (layer.bias.size() > 1 && std::ssize(layer.bias) != outputs) {
    fail("layer {} has {} outputs but {} biases{}", name, outputs, layer.bias.size(),
         std::ssize(layer.bias) == layer.weights.rows()
             ? "; if its weights are [outputs][inputs], as in PyTorch, transpose them"
             : "");
  }
}

void check_link(const Layer& first, std::string_view first_name, const Layer& second,
                std::string_view second_name) {
  if (first.weights.columns() == second.weights.rows()) return;
  fail("layer {} has {} outputs but layer {} has {} inputs", first_name, first.weights.columns(),
       second_name, second.weights.rows());
}

Network::Network(std::vector<Layer> layers, Ending ending)
    : layers_(std::make_shared<std::vector<Layer>>(std::move(layers))), ending_(ending) {
  const auto& all = *layers_;
  if (all.empty()) fail("a network needs at least one layer");
  if (std::ssize(all) > kMaxLayers) fail("the limit is {} layers", kMaxLayers);
  parallel_for(std::ssize(all), [&](std::int64_t i) {
    check_layer(all[i], std::to_string(i + 1));
    if (i > 0) check_link(all[i - 1], std::to_string(i), all[i], std::to_string(i + 1));
  });
}

std::int64_t Network::edges() const {
  std::int64_t total = 0;
  for (const Layer& layer : layers()) total += layer.weights.nonzeros();
  return total;
}

}  // namespace sparseline
