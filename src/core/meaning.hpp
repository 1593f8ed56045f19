#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "sparseline/network.hpp"

namespace sparseline {

inline float bias_of(const Layer& layer, std::int64_t output) {
  if (layer.bias.empty()) return 0;
  return layer.bias[layer.bias.size() == 1 ? 0 : output];
}

inline bool clamps(const Layer& layer) {
  return std::isfinite(layer.clamp.low) || std::isfinite(layer.clamp.high);
}

/// The definition of each activation. NaN stays NaN.
double activate(Activation activation, double x);

/// An output's value, given its weighted sum. NaN stays NaN.
inline double activate(const Layer& layer, std::int64_t output, double sum) {
  if (sum != 0 || layer.bias_rule == BiasRule::always) sum += bias_of(layer, output);
  sum = std::clamp<double>(sum, layer.clamp.low, layer.clamp.high);
  return layer.activation ? activate(layer.activation, sum) : sum;
}

/// The fewest layers after which a row of zeros stays zero to the last layer, and can be dropped.
int first_droppable(const Network& network);

void apply_ending(Ending ending, std::span<float> row);

}  // namespace sparseline
