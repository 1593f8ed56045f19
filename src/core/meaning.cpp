#include "core/meaning.hpp"

#include <cmath>
#include <numbers>

namespace sparseline {
namespace {

bool keeps_zero(const Layer& layer) {
  const auto distinct_outputs = std::max<std::int64_t>(1, std::ssize(layer.bias));
  for (std::int64_t output = 0; output < distinct_outputs; ++output) {
    if (activate(layer, output, 0) != 0) return false;
  }
  return true;
}

}  // namespace

double activate(Activation activation, double x) {
  const auto logistic = [](double z) { return 1 / (1 + std::exp(-z)); };
  switch (activation.function) {
    case Activation::tanh:
      return std::tanh(x);
    case Activation::sigmoid:
      return logistic(x);
    case Activation::gelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::gelu_tanh:  // (1 + tanh(u)) / 2 is the sigmoid of 2 u, which does not cancel.
      return x * logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case Activation::silu:
      return x * logistic(x);
    case Activation::leaky_relu:
      return x < 0 ? activation.alpha * x : x;
    case Activation::elu:
      return x < 0 ? activation.alpha * std::expm1(x) : x;
    default:
      return x;
  }
}

int first_droppable(const Network& network) {
  auto done = static_cast<int>(network.layers().size());
  while (done > 0 && keeps_zero(network.layers()[done - 1])) --done;
  return done;
}

void apply_ending(Ending ending, std::span<float> row) {
  if (ending == Ending::sigmoid) {
    for (float& value : row) value = 1 / (1 + std::exp(-value));
  } else if (ending == Ending::softmax) {
    const float peak = std::ranges::max(row);
    double total = 0;
    for (float& value : row) {
      value = std::exp(value - peak);
      total += value;
    }
    for (float& value : row) value = static_cast<float>(value / total);
  } else if (ending == Ending::log_softmax) {
    const double peak = std::ranges::max(row);
    double total = 0;
    for (const float value : row) total += std::exp(value - peak);
    const double log_total = std::log(total);
    for (float& value : row) value = static_cast<float>(value - peak - log_total);
  }
}

}  // namespace sparseline
