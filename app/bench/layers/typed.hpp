#pragma once

// Layers of any element type on the CPU. The arena's own rows stay fp32.

#include "bench/layers/arena.hpp"
#include "kernels/settings.hpp"
#include "sparseline/tensor.hpp"

namespace sparseline::bench {

/// Throws InputError if no layer has such a type.
ElementType type_named(std::string_view name);

/// In int8 the inputs are so many steps up to 1. That is exact in 255 steps too, and few enough
/// that a library without VNNI does not saturate.
inline constexpr float kInputSteps = 85;

/// [inputs][outputs] weights, and inputs from 0 to 1, as the nearest that are exact in the type. So
/// any error is the kernel's.
SparseMatrix exact_in(ElementType type, const SparseMatrix& weights);
void make_exact_in(ElementType type, std::span<float> input, std::int64_t columns);

/// Writes the zeros too.
void write_dense(const SparseMatrix& matrix, const TensorView& to);

/// The problem's input and output as a layer of its type takes them: in int8 they are fp32.
class TypedRows {
 public:
  explicit TypedRows(const LayerProblem& problem);
  TypedRows(const TypedRows&) = delete;
  TypedRows& operator=(const TypedRows&) = delete;

  /// Brings `y` to the problem's output.
  void deliver() const;

  ConstTensorView x;
  TensorView y;

 private:
  CacheAligned<std::uint16_t> input_;
  CacheAligned<std::uint16_t> output_;
  float* delivered_;
};

struct LinearWay {
  Way way;
  std::size_t bytes;  ///< Of one copy.
};

/// `hint` is LinearOptions::rows.
LinearWay linear_way(const LayerProblem& problem, int hint, const sparseline::Settings& settings);

}  // namespace sparseline::bench
