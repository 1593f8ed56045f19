#pragma once

// Finds the nodes that amount to one Linear.

#include <set>

#include "graph.hpp"
#include "sparseline/network.hpp"

namespace sparseline::ort {

/// From one number, or one for each output.
inline float for_output(const std::vector<float>& numbers, std::int64_t output) {
  return numbers[numbers.size() == 1 ? 0 : output];
}

/// A matrix as the model has it. An element means (value - zero point) * scale.
struct Weight {
  std::string name;
  Constant values;
  bool by_output = false;             ///< [outputs][inputs]. MatMul has it the other way.
  std::vector<float> scales{1};       ///< One, or one for each output.
  std::vector<float> zero_points{0};  ///< The same.

  [[nodiscard]] std::int64_t inputs() const { return values.shape[by_output ? 1 : 0]; }
  [[nodiscard]] std::int64_t outputs() const { return values.shape[by_output ? 0 : 1]; }
  [[nodiscard]] bool is_quantized() const { return values.type == kInt8 || values.type == kUint8; }
};

/// A number that is constant, or that the value of this name holds at each run.
struct Scalar {
  float constant = 0;
  std::string name{};
};

/// What a product reads and writes at each run. Values go by their names.
struct Operands {
  std::string x;
  Scalar scale{1};  ///< Of x, if that is quantized.
  Scalar zero_point{0};
  bool is_matrix = false;  ///< Gemm takes no other rank.
  Shape reshape;           ///< Empty, or the shape that its rows are given.
  std::string residual;    ///< May be empty.
  std::string result;
};

/// result = clamp(x weight + bias) + residual
struct Product {
  std::vector<Node> nodes;  ///< What it replaces.
  Operands operands;
  Weight weight;
  std::vector<float> bias;  ///< Empty, or one for each output.
  Clamp clamp;
  bool is_of_sequences = true;  ///< Unless x is known to have fewer than three axes.
  std::int64_t rows = 0;        ///< Of x, if the model fixes them.
};

/// The product around `node`, or nothing if that does not multiply by a weight.
/// Throws InputError with the reason if it does, but in a way that Linear cannot.
/// `claimed` has the ids of the nodes that belong to other products.
std::optional<Product> product_at(Node node, const std::set<std::size_t>& claimed);

}  // namespace sparseline::ort
