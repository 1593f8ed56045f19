#include "bound.hpp"

#include <cmath>

#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"

namespace sparseline::test {
namespace {

/// An output in float64, and how far from it an engine's may lie.
struct Bounded {
  double value;
  double error;
  double doubt;  ///< How far apart two runs may have it.
};

class LayerBound {
 public:
  LayerBound(const Layer& layer, Precision precision)
      : layer_(layer),
        fan_in_(layer.weights.columns()),
        rounding_(precision == Precision::fp16 ? 0x1p-11 : 0),
        floor_(precision == Precision::fp16 ? 0x1p-24 : 0) {
    for (const std::int32_t output : layer.weights.indices()) ++fan_in_[output];
  }

  [[nodiscard]] std::vector<Bounded> of_row(std::span<const float> row,
                                            std::span<const double> doubts) const {
    std::vector<Sums> sums(fan_in_.size());
    for (std::int64_t input = 0; input < std::ssize(row); ++input) {
      const double given = row[input];
      const double doubt = doubts[input];
      if (given == 0 && doubt == 0) continue;
      // In fp16 both factors are rounded.
      const double slip = rounding_ * (std::abs(given) + doubt) + floor_;
      const double reach = std::abs(given) + doubt + slip;
      const float* weight = layer_.weights.values(input).data();
      for (const std::int32_t output : layer_.weights.indices(input)) {
        Sums& to = sums[output];
        const double gain = std::abs(*weight);
        to.sum += given * *weight++;
        to.size += reach * gain;
        to.slip += slip * gain + reach * (rounding_ * gain + floor_);
        to.doubt += doubt * gain;
        to.squared_doubt += doubt * gain * doubt * gain;
      }
    }
    std::vector<Bounded> outputs;
    for (std::int64_t output = 0; output < std::ssize(sums); ++output) {
      const Sums& found = sums[output];
      const double likely = std::sqrt(found.squared_doubt);
      outputs.push_back({activate(layer_, output, found.sum), error_of(output, found, found.doubt),
                         error_of(output, found, likely) + error_of(output, found, 0)});
    }
    return outputs;
  }

 private:
  struct Sums {
    double sum = 0;
    double size = 0;
    double slip = 0;
    double doubt = 0;
    double squared_doubt = 0;
  };

  [[nodiscard]] double error_of(std::int64_t output, const Sums& sums, double doubt) const {
    const double bias = bias_of(layer_, output);
    const double error =
        doubt + sums.slip + (fan_in_[output] + 8) * 0x1p-23 * (sums.size + std::abs(bias));
    const double value = activate(clamping_, output, sums.sum);
    const auto distance = [&](double biased) {
      return std::abs(std::clamp<double>(biased, layer_.clamp.low, layer_.clamp.high) - value);
    };
    const bool always = layer_.bias_rule == BiasRule::always;
    double most = 0;
    if (always || sums.size > 0) {
      most = std::max(distance(sums.sum + bias - error), distance(sums.sum + bias + error));
    }
    // Under the challenge's rule, rounding can decide whether the bias is added.
    if (!always && std::abs(sums.sum) <= error) most = std::max(most, distance(0));
    return after_activation(value, with_rounding(value, most));
  }

  [[nodiscard]] double with_rounding(double value, double error) const {
    if (value == 0 && error == 0) return 0;
    return error + (rounding_ + 0x1p-24) * (std::abs(value) + error) + floor_;
  }

  [[nodiscard]] double after_activation(double x, double error) const {
    constexpr double kSteepest = 1.13;  // GELU's slope.
    const Activation activation = layer_.activation;
    if (!activation) return error;
    const double value = activate(activation, x);
    return with_rounding(value, std::max<double>(kSteepest, std::abs(activation.alpha)) * error +
                                    4 * 0x1p-23 * (std::abs(x) + error + std::abs(value)));
  }

  const Layer& layer_;
  Layer clamping_{{}, layer_.bias, layer_.bias_rule, layer_.clamp};
  std::vector<int> fan_in_;
  double rounding_;
  double floor_;
};

}  // namespace

std::vector<Network> prefixes_of(const Network& network) {
  std::vector<Network> prefixes;
  std::vector<Layer> layers;
  for (const Layer& layer : network.layers()) {
    layers.push_back(layer);
    prefixes.emplace_back(layers);
  }
  return prefixes;
}

::testing::AssertionResult within_bound(const Network& network, const SparseMatrix& input,
                                        const LayerOutputs& found, Precision precision, Seen seen) {
  if (found.size() != network.layers().size()) {
    return ::testing::AssertionFailure() << "there are outputs of " << found.size() << " layers";
  }
  const std::vector<float> first = to_dense(input);
  std::vector<double> doubts(first.size());
  for (std::size_t k = 0; k < found.size(); ++k) {
    const Layer& layer = network.layers()[k];
    const std::int64_t inputs = layer.weights.rows();
    const std::int64_t outputs = layer.weights.columns();
    if (std::ssize(found[k]) != input.rows() * outputs) {
      return ::testing::AssertionFailure()
             << "layer " << k << " has " << found[k].size() << " values";
    }
    const LayerBound bound(layer, precision);
    const std::span given(k == 0 ? first : found[k - 1]);
    std::vector<double> next_doubts;
    for (std::int64_t row = 0; row < input.rows(); ++row) {
      const auto expected = bound.of_row(given.subspan(row * inputs, inputs),
                                         std::span(doubts).subspan(row * inputs, inputs));
      for (std::int64_t output = 0; output < outputs; ++output) {
        const auto [value, error, doubt] = expected[output];
        next_doubts.push_back(seen == Seen::exactly ? 0 : doubt);
        const float actual = found[k][row * outputs + output];
        if (std::abs(actual - value) <= error) continue;
        return ::testing::AssertionFailure()
               << "layer " << k << ", row " << row << ", output " << output << " is " << actual
               << ", not " << value << " within " << error;
      }
    }
    doubts = std::move(next_doubts);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace sparseline::test
