#include "sparseline/builder.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/fail.hpp"
#include "core/layer_checks.hpp"
#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"

namespace sparseline {
namespace {

/// Each weight is multiplied by factor(input, output).
SparseMatrix rescaled(const SparseMatrix& weights, const auto& factor) {
  return build_rows(weights.rows(), weights.columns(), [&](std::int64_t input, RowBuilder& row) {
    const float* weight = weights.values(input).data();
    for (const std::int32_t output : weights.indices(input)) {
      row.add(output, static_cast<float>(*weight++ * factor(input, output)));
    }
  });
}

SparseMatrix identity_matrix(std::int64_t width) {
  return build_rows(width, width, [](std::int64_t input, RowBuilder& row) {
    row.add(static_cast<std::int32_t>(input), 1);
  });
}

}  // namespace

struct NetworkBuilder::State {
  /// value * scale + shift, for each value of a row. Empty vectors leave the row as it is.
  struct Affine {
    std::vector<double> scale;
    std::vector<double> shift;

    [[nodiscard]] bool scales() const {
      return std::ranges::any_of(scale, [](double factor) { return factor != 1; });
    }
    [[nodiscard]] bool shifts() const {
      return std::ranges::any_of(shift, [](double term) { return term != 0; });
    }
  };

  /// Runs an action that needs the width of a row, as soon as a product has told it.
  void apply(std::function<void()> action) {
    if (ending != Ending::none) fail("it follows the network's ending, which must come last");
    width > 0 ? action() : waiting.push_back(std::move(action));
  }

  /// Calls change(scale, shift, number) for each value of a row.
  void change_pending(std::span<const double> numbers, auto change) {
    if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
      fail("it scales or shifts by a NaN or an infinity");
    apply([this, change, numbers = std::vector(numbers.begin(), numbers.end())] {
      if (numbers.empty() || width % std::ssize(numbers) != 0)
        fail("{} factors or terms do not fit a row of {} values", numbers.size(), width);
      pending.scale.resize(width, 1);
      pending.shift.resize(width, 0);
      for (std::int64_t i = 0; i < width; ++i) {
        change(pending.scale[i], pending.shift[i], numbers[i % numbers.size()]);
      }
    });
  }

  [[nodiscard]] bool ends_in_a_sum() const {
    return !layers.empty() && !clamps(layers.back()) && !layers.back().activation;
  }

  /// Folds what is pending into the last layer, or into a new one if that has an activation.
  void settle() {
    if (pending.scales() || pending.shifts()) {
      if (!ends_in_a_sum()) {
        subtract_large_offsets();
        layers.push_back({identity_matrix(width)});
      }
      Layer& layer = layers.back();
      if (pending.scales()) {
        layer.weights = rescaled(layer.weights, [&](std::int64_t, std::int64_t output) {
          return pending.scale[output];
        });
      }
      if (pending.shifts()) layer.bias.resize(width);
      for (std::size_t i = 0; i < layer.bias.size(); ++i) {
        layer.bias[i] = static_cast<float>(layer.bias[i] * pending.scale[i] + pending.shift[i]);
      }
    }
    pending = {};
  }

  /// Values such as years lie far from zero for their spread. If their mean were taken away only
  /// after a product, the sums would cancel, so a layer of its own does it first.
  void subtract_large_offsets() {
    constexpr double kLargeShift = 64;  // Costs 6 bits, for values that are scaled to about 1.
    std::vector<float> offsets(pending.shift.size());
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const auto offset = static_cast<float>(pending.shift[i] / pending.scale[i]);
      if (std::abs(pending.shift[i]) < kLargeShift || !std::isfinite(offset)) continue;
      offsets[i] = offset;
      pending.shift[i] -= offset * pending.scale[i];
    }
    if (std::ranges::count(offsets, 0) < std::ssize(offsets))
      layers.push_back({identity_matrix(width), std::move(offsets)});
  }

  /// The layer that takes what is pending, and then multiplies.
  Layer after_pending(const SparseMatrix& weights) {
    ends_in_a_sum() ? settle() : subtract_large_offsets();
    Layer layer{weights};
    if (pending.shifts()) {
      std::vector<double> bias(weights.columns());
      for (std::int64_t input = 0; input < width; ++input) {
        const float* weight = weights.values(input).data();
        for (const std::int32_t output : weights.indices(input)) {
          bias[output] += pending.shift[input] * *weight++;
        }
      }
      layer.bias.assign(bias.begin(), bias.end());
    }
    if (pending.scales()) {
      layer.weights =
          rescaled(weights, [&](std::int64_t input, std::int64_t) { return pending.scale[input]; });
    }
    pending = {};
    return layer;
  }

  /// The last layer, or a new one, whose result can still be clamped and given an activation.
  Layer& open_layer() {
    settle();
    if (layers.empty() || layers.back().activation) layers.push_back({identity_matrix(width)});
    return layers.back();
  }

  std::vector<Layer> layers;
  std::int64_t width = 0;  ///< Of a row after those layers.
  Affine pending;          ///< What follows them.
  std::vector<std::function<void()>> waiting;
  Ending ending = Ending::none;
};

NetworkBuilder::NetworkBuilder() : state_(std::make_unique<State>()) {}
NetworkBuilder::NetworkBuilder(NetworkBuilder&&) noexcept = default;
NetworkBuilder& NetworkBuilder::operator=(NetworkBuilder&&) noexcept = default;
NetworkBuilder::~NetworkBuilder() = default;

void NetworkBuilder::multiply(const SparseMatrix& weights) {
  check_parameters(weights, {}, {}, "the product");
  State& state = *state_;
  if (state.width == 0) state.width = weights.rows();
  for (const auto& action : std::exchange(state.waiting, {})) action();
  state.apply([&] {
    if (weights.rows() != state.width)
      fail("it has {} inputs, but follows {} outputs", weights.rows(), state.width);
    state.layers.push_back(state.after_pending(weights));
    state.width = weights.columns();
  });
}

void NetworkBuilder::scale(std::span<const double> factors) {
  state_->change_pending(factors, [](double& scale, double& shift, double factor) {
    scale *= factor;
    shift *= factor;
  });
}

void NetworkBuilder::shift(std::span<const double> terms) {
  state_->change_pending(terms, [](double&, double& shift, double term) { shift += term; });
}

void NetworkBuilder::clamp(Clamp clamp) {
  if (std::isnan(clamp.low) || std::isnan(clamp.high)) fail("one of its ends is NaN");
  state_->apply([state = state_.get(), clamp] {
    Clamp& ends = state->open_layer().clamp;
    for (float* end : {&ends.low, &ends.high})
      *end = std::min(std::max(*end, clamp.low), clamp.high);
  });
}

void NetworkBuilder::activate(Activation activation) {
  if (!activation) return;
  state_->apply(
      [state = state_.get(), activation] { state->open_layer().activation = activation; });
}

void NetworkBuilder::end(Ending ending) {
  if (state_->width == 0) fail("it must follow a product");
  state_->apply([&] { state_->ending = ending; });
}

Network NetworkBuilder::finish() {
  const auto state = std::exchange(state_, std::make_unique<State>());
  if (state->width == 0) fail("the model has no product of matrices");
  state->settle();
  Activation& last = state->layers.back().activation;
  // As an ending it lets dead rows be dropped, and needs no newer file.
  if (state->ending == Ending::none && last.function == Activation::sigmoid) {
    last = {};
    state->ending = Ending::sigmoid;
  }
  return Network(std::move(state->layers), state->ending);
}

}  // namespace sparseline
