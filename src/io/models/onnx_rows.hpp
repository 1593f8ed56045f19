#pragma once

#include <string>

#include "io/models/onnx_graph.hpp"
#include "sparseline/io.hpp"

namespace sparseline::io::onnx {

/// The shape of the tensor that goes through a graph. Its values lie one row after another whatever
/// that is, so reshaping costs nothing, and it is enough that each product finds whole rows.
class RowShape {
 public:
  explicit RowShape(const std::optional<Shape>& input);

  [[nodiscard]] const Shape& sizes() const { return sizes_; }

  /// Which of those only stand in for a size that the model leaves open.
  [[nodiscard]] std::vector<bool> open_sizes() const;

  /// The outputs of the last product, or 0.
  [[nodiscard]] std::int64_t width() const { return width_; }

  [[nodiscard]] Flattening flattening() const { return flattening_; }

  /// If the input has no shape.
  void assume_two_axes() { knows_rank_ = true; }

  void reshape(Shape sizes);
  void transpose(const Shape& order);

  /// Swaps the last two axes, if there are two.
  void flip();

  /// By a matrix on the right.
  void multiply(std::int64_t inputs, std::int64_t outputs);

  /// The numbers that an operand of elementwise arithmetic repeats along the rows.
  std::vector<double> along_rows(Values operand);

  /// Throws unless that axis, or all from it on, hold just a row.
  void require_row_at(std::int64_t axis, bool and_later) const;

  /// Throws if the rows lie in columns.
  void require_rows() const;

 private:
  [[nodiscard]] bool is_open(std::int64_t size) const;
  [[nodiscard]] std::string text() const;

  Shape sizes_;
  bool knows_rank_;
  bool has_open_sizes_ = false;
  bool in_columns_ = false;  ///< The last two axes are swapped.
  std::int64_t width_ = 0;
  Flattening flattening_ = Flattening::none;
};

}  // namespace sparseline::io::onnx
