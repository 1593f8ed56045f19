#include "io/models/onnx_formula.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/meaning.hpp"
#include "io/models/onnx_arrays.hpp"

namespace sparseline::io::onnx {
namespace {

constexpr std::array kProbes{0.0, 20.0, -20.0, 1e4,  -1e4, 0.01, -0.03, 0.3,  -0.4, 0.7, -0.8,
                             1.1, -1.3, 1.7,   -1.9, 2.3,  -2.7, 3.1,   -3.7, 4.3,  -5.9};

}  // namespace

Formula::Formula(std::string_view argument)
    : results_{{argument, {{kProbes.size()}, {kProbes.begin(), kProbes.end()}}}} {}

bool Formula::add(const Node& node, const Constants& constants) {
  constexpr std::array kSmooth{"Add", "Sub", "Mul", "Div", "Neg", "Pow", "Erf", "Tanh", "Sigmoid"};
  if (!node.domain.empty() || std::ranges::count(kSmooth, node.type) == 0) return false;
  std::vector<Values> operands;
  for (const std::string_view name : node.inputs) {
    if (results_.contains(name)) {
      operands.push_back(results_.at(name));
      continue;
    }
    const auto number = constants.fixed(name).dense;
    if (number.size() != 1) return false;
    operands.push_back({{}, number});
  }
  results_[node.outputs.at(0)] = compute_elementwise(node, std::move(operands));
  return true;
}

std::optional<Formula::Match> Formula::match(std::string_view result) const {
  constexpr double kTolerance = 1e-6;  // The constants were rounded to fp32.
  const auto found = results_.find(result);
  if (found == results_.end()) return std::nullopt;
  const std::vector<double>& values = found->second.dense;
  for (const auto function :
       {Activation::none, Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
    // Each is 0 at 0, and x at the far probe.
    const Match match{{function}, (values[3] - values[0]) / kProbes[3], values[0]};
    const auto agrees = [&](double x, double value) {
      return std::abs(match.factor * activate(match.activation, x) + match.term - value) <=
             kTolerance * std::abs(match.factor * x);
    };
    if (std::ranges::equal(kProbes, values, agrees)) return match;
  }
  return std::nullopt;
}

}  // namespace sparseline::io::onnx
