// From the caller's sparse rows to row-major ones.

#include "chain/cuda/expand.cuh"
#include "chain/cuda/passes/passes.hpp"
#include "kernels/cuda/math.cuh"

namespace sparseline::cuda {
namespace {

template <class Math>
__global__ void __launch_bounds__(1024)
    expand_rows(const SparseRows input, const Activations out, int stretch_bytes) {
  using Element = typename Math::Element;
  auto* const row = address<Math, uint4>(out, blockIdx.x, 0);
  const int vectors = out.width / static_cast<int>(sizeof(uint4) / sizeof(Element));
  expand_row<Element>(
      input, out.width, stretch_bytes, [](int slot) { return slot; },
      [&](int number, const uint4& vector) {
        if (number < vectors) row[number] = vector;
      });
}

}  // namespace

void expand(const Queue& queue, const SparseRows& input, std::int32_t rows,
            const Activations& out) {
  const Grid grid = expansion_grid(rows, out.width * queue.target.element_bytes(), out.width);
  with_math(queue.target, [&]<class Math>(Math) {
    launch(queue, grid, expand_rows<Math>, input, out, grid.shared_bytes);
  });
}

}  // namespace sparseline::cuda
