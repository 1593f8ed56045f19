#pragma once

#include <vector>

#include "sparseline/linear.hpp"

namespace sparseline {

/// A weight as whole numbers from -255 to 255, with a scale for each output.
struct IntegerWeight {
  SparseMatrix integers;  ///< [outputs][inputs]
  std::vector<float> scales;
  ElementType type;  ///< Of the layer's floats.
};

/// Rounds each output's finite weights to the nearest of 127 steps on either side of zero.
IntegerWeight quantized(const SparseMatrix& weight, ElementType type);

/// Takes the zero points off. The view has been checked, and this checks the rest.
IntegerWeight without_zero_points(const QuantizedWeight& weight);

/// Throws InputError unless it is a value of that type.
void check_zero_point(std::int32_t zero_point, ElementType type);

}  // namespace sparseline
