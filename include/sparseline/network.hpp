#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sparseline/matrix.hpp"

namespace sparseline {

enum class BiasRule : std::uint8_t {
  always,
  where_nonzero,  ///< The challenge's rule: only where Y W is not zero.
};

/// The activation that kernels fuse. The default is none; ReLU is {.low = 0}.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// Any other activation. It costs a pass over the layer's outputs.
struct Activation {
  enum Function : std::uint8_t { none, tanh, sigmoid, gelu, gelu_tanh, silu, leaky_relu, elu };

  Function function = none;
  float alpha = 0;  ///< Below zero, leaky_relu is alpha x, and elu is alpha (exp(x) - 1).

  /// From a name such as "tanh" or "leaky_relu:0.2". Without a number, alpha is PyTorch's default.
  static Activation named(std::string_view name);
  [[nodiscard]] std::string name() const;

  explicit operator bool() const { return function != none; }
  bool operator==(const Activation&) const = default;
};

/// Y' = activation(clamp(Y weights + bias)), with a row of Y per input.
struct Layer {
  SparseMatrix weights{};     ///< [inputs][outputs]
  std::vector<float> bias{};  ///< Empty, one number, or one per output.
  BiasRule bias_rule = BiasRule::always;
  Clamp clamp{};
  Activation activation{};
};

/// Applied to each row after the last layer.
enum class Ending : std::uint8_t { none, sigmoid, softmax, log_softmax };

/// An immutable chain of layers. Copies share their storage.
class Network {
 public:
  /// Throws InputError if shapes do not chain or a weight or bias is not finite.
  explicit Network(std::vector<Layer> layers, Ending ending = Ending::none);

  [[nodiscard]] std::span<const Layer> layers() const { return *layers_; }
  [[nodiscard]] Ending ending() const { return ending_; }
  [[nodiscard]] std::int64_t inputs() const { return layers_->front().weights.rows(); }
  [[nodiscard]] std::int64_t outputs() const { return layers_->back().weights.columns(); }
  [[nodiscard]] std::int64_t edges() const;

 private:
  std::shared_ptr<const std::vector<Layer>> layers_;
  Ending ending_;
};

}  // namespace sparseline
