#include "sparseline/network.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline {
namespace {

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void check(const Layer& layer, std::int64_t number) {
  const auto inputs = layer.weights.rows();
  const auto outputs = layer.weights.columns();
  if (inputs < 1 || outputs < 1 || inputs > kMaxWidth) {
    fail("layer {} is {} x {}; widths must be from 1 to {}", number, inputs, outputs, kMaxWidth);
  }
  if (layer.bias.size() > 1 && std::ssize(layer.bias) != outputs) {
    fail("layer {} has {} outputs but {} biases", number, outputs, layer.bias.size());
  }
  if (!all_finite(layer.weights.values())) fail("layer {} has a NaN or infinite weight", number);
  if (!all_finite(layer.bias)) fail("layer {} has a NaN or infinite bias", number);
  if (!std::islessequal(layer.clamp.low, layer.clamp.high)) {
    fail("layer {} clamps to the empty range from {} to {}", number, layer.clamp.low,
         layer.clamp.high);
  }
}

}  // namespace

Network::Network(std::vector<Layer> layers, Ending ending)
    : layers_(std::make_shared<std::vector<Layer>>(std::move(layers))), ending_(ending) {
  const auto& all = *layers_;
  if (all.empty()) fail("a network needs at least one layer");
  parallel_for(std::ssize(all), [&](std::int64_t i) {
    check(all[i], i + 1);
    if (i > 0 && all[i - 1].weights.columns() != all[i].weights.rows()) {
      fail("layer {} has {} outputs but layer {} has {} inputs", i, all[i - 1].weights.columns(),
           i + 1, all[i].weights.rows());
    }
  });
}

std::int64_t Network::edges() const {
  std::int64_t total = 0;
  for (const Layer& layer : layers()) total += layer.weights.nonzeros();
  return total;
}

}  // namespace sparseline
