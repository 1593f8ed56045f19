#pragma once

// ONNX's Add, for two tensors whose last axes have the same size.

#include "graph.hpp"
#include "sparseline/linear.hpp"

namespace sparseline::ort {

struct Term {
  const float* data;
  Shape shape;
};

/// The shape of the sum. Throws InputError if there is none.
Shape broadcast(const Shape& a, const Shape& b);

/// `sum` has the shape `whole`. It may be the data of a term with as many rows.
void add(const Term& a, const Term& b, const Shape& whole, float* sum, const ParallelFor& threads);

}  // namespace sparseline::ort
