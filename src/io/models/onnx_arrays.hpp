#pragma once

// ONNX's rules for shapes, and its arithmetic on whole arrays.

#include <span>

#include "io/models/onnx_graph.hpp"

namespace sparseline::io::onnx {

/// Counts from the end if it is negative. Throws unless it is then below `rank`.
std::size_t axis_within(std::int64_t axis, std::size_t rank);

/// Transpose's order of the axes, checked.
Shape permutation_of(const Node& node, std::size_t rank);

Shape permuted(const Shape& values, const Shape& order);

/// What Reshape, Flatten, Squeeze or Unsqueeze makes of a shape. `numbers` are its shape or its
/// axes. A size of -1 that no whole number fits is left so.
Shape reshaped(const Node& node, const Shape& shape, const Shape& numbers);

/// With ones in front, up to that many dimensions.
Shape with_rank(Shape shape, std::size_t rank);

/// This and joined() throw, before they allocate, if a small file would ask for a large array.
Values made_dense(Values values);
Values joined(std::span<const Values> lists);

Values broadcast(Values values, const Shape& shape);
Values with_axes(const Values& values, const Shape& order);

/// Whether it computes each value from those at the same place.
bool is_elementwise(const Node& node);
Values compute_elementwise(const Node& node, std::vector<Values> operands);

}  // namespace sparseline::io::onnx
