#include "chain/cuda/passes/passes.hpp"
#include "core/numbers.hpp"
#include "kernels/cuda/math.cuh"

namespace sparseline::cuda {
namespace {

__device__ float logistic(float x) { return 1 / (1 + expf(-x)); }

/// NaN stays NaN.
__device__ float activated(Activation activation, float x) {
  switch (activation.function) {
    case Activation::tanh:
      return tanhf(x);
    case Activation::sigmoid:
      return logistic(x);
    case Activation::gelu:
      return x * normcdff(x);
    case Activation::gelu_tanh:
      return x * logistic(x * fmaf(x * x, 0.0713548163F, 1.5957691216F));
    case Activation::silu:
      return x * logistic(x);
    case Activation::leaky_relu:
      return x < 0 ? activation.alpha * x : x;
    case Activation::elu:
      return x < 0 ? activation.alpha * expm1f(x) : x;
    default:
      return x;
  }
}

/// A thread takes a value, in the order in which they lie in either layout.
template <class Math>
__global__ void activate_values(const Activation activation, const Activations lines,
                                const RowSet rows) {
  const std::int64_t line = thread_in_grid() >> lines.shift;
  const std::int64_t row =
      (line / lines.width << lines.shift) + (thread_in_grid() & ((1 << lines.shift) - 1));
  if (row >= count_of(rows)) return;
  auto* const place = address<Math>(lines, row, line % lines.width);
  const typename Math::Element value = activated(activation, *place);
  *place = value;
  if (rows.marks != nullptr && static_cast<float>(value) != 0 && rows.marks[row] != rows.mark)
    rows.marks[row] = rows.mark;
}

}  // namespace

void activate_rows(const Queue& queue, Activation activation, const Activations& lines,
                   const RowSet& rows) {
  const std::int64_t values = round_up(std::int64_t{rows.bound}, 1 << lines.shift) * lines.width;
  with_math(queue.target, [&]<class Math>(Math) {
    launch(queue, {ceil_div(values, kUsualThreads), kUsualThreads}, activate_values<Math>,
           activation, lines, rows);
  });
}

}  // namespace sparseline::cuda
