// The names of the activations, as files, the command and Python write them.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/fail.hpp"
#include "core/meaning.hpp"

namespace sparseline {
namespace {

/// In the order of Activation::Function.
constexpr std::array<std::string_view, 8> kFunctionNames{"none",      "tanh", "sigmoid",    "gelu",
                                                         "gelu_tanh", "silu", "leaky_relu", "elu"};

bool takes_alpha(Activation::Function function) {
  return function == Activation::leaky_relu || function == Activation::elu;
}

}  // namespace

Activation Activation::named(std::string_view name) {
  constexpr float kUsualSlope = 0.01F;
  const std::string_view word = name.substr(0, name.find(':'));
  const auto* const found = std::ranges::find(kFunctionNames, word);
  if (found == kFunctionNames.end()) {
    fail("the activation must be relu or one of {}, not {:?}", fmt::join(kFunctionNames, ", "),
         name.substr(0, 40));
  }
  Activation activation{static_cast<Function>(found - kFunctionNames.begin())};
  if (takes_alpha(activation.function))
    activation.alpha = activation.function == elu ? 1 : kUsualSlope;
  if (word == name) return activation;
  if (!takes_alpha(activation.function)) fail("the activation {} takes no number", word);
  const auto [end, error] = std::from_chars(word.end() + 1, name.end(), activation.alpha);
  if (error != std::errc() || end != name.end() || !std::isfinite(activation.alpha))
    fail("the colon after {0} must be followed by a number, as in {0}:0.2", word);
  return activation;
}

std::string Activation::name() const {
  const std::string_view word = kFunctionNames.at(function);
  return takes_alpha(function) ? fmt::format("{}:{}", word, alpha) : std::string(word);
}

}  // namespace sparseline
