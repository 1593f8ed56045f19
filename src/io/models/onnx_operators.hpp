#pragma once

#include "io/models/onnx_constants.hpp"
#include "io/models/onnx_formula.hpp"
#include "io/models/onnx_rows.hpp"
#include "sparseline/builder.hpp"

namespace sparseline::io::onnx {

/// Gives a builder the meaning of each operator that the rows go through.
class Operators {
 public:
  Operators(const Constants& constants, const Port& input, std::int64_t opset)
      : constants_(constants), rows_(input.shape), opset_(opset) {}

  static bool supports(const Node& node) { return handler_of(node) != nullptr; }

  /// The rows are its input number `data`, and all its others are constants.
  void apply(const Node& node, std::size_t data);

  void apply(const Formula::Match& match);

  /// Makes a row of several affine functions of one output, as the two probabilities of a
  /// classifier.
  void spread(const Node& concat, std::span<const Formula::Match> columns);

  [[nodiscard]] const RowShape& rows() const { return rows_; }

  Model finish();

 private:
  using Handler = void (Operators::*)(const Node&);

  static Handler handler_of(const Node& node);

  void multiply_by(const SparseMatrix& weights);
  void scale_by(Values factors);
  void shift_by(Values terms, double factor = 1);
  [[nodiscard]] double number(const Node& node, std::string_view key, std::size_t input,
                              double usual) const;

  void pass(const Node& node);
  void reshape(const Node& node);
  void transpose(const Node& node);
  void product(const Node& node);
  void arithmetic(const Node& node);
  void batch_normalization(const Node& node);
  void clip(const Node& node);
  void activation(const Node& node);
  void gelu(const Node& node);
  void softmax(const Node& node);
  void scaler(const Node& node);
  void linear_model(const Node& node);
  void normalizer(const Node& node);

  const Constants& constants_;
  RowShape rows_;
  std::int64_t opset_;
  NetworkBuilder builder_;
  std::size_t data_ = 0;
  bool sums_to_one_ = false;  ///< Of the last node's rows.
};

}  // namespace sparseline::io::onnx
