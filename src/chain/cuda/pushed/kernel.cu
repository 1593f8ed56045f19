#include "chain/cuda/pushed/pushed.hpp"
#include "kernels/cuda/loose.cuh"

namespace sparseline::cuda {
namespace {

constexpr int kMostWarps = 8;

template <class Math>
__global__ void push(const LooseLayer layer, const std::int64_t* starts, const Edge* edges,
                     const SparseRows input, const Operands operands) {
  using Element = typename Math::Element;
  extern __shared__ uint4 shared_vectors[];
  float* const sums = reinterpret_cast<float*>(shared_vectors) + warp_id() * layer.outputs;
  const std::int64_t row = thread_in_grid() / kWarp;
  if (row >= operands.rows.bound) return;
  for (int output = lane_id(); output < layer.outputs; output += kWarp) sums[output] = 0;

  const std::int64_t row_end = input.offsets[row + 1];
  for (std::int64_t first = input.offsets[row]; first < row_end; first += kWarp) {
    const std::int64_t entry = min(first + lane_id(), row_end - 1);
    const int slot = input.slot_of[input.indices[entry]];
    const auto own_value = static_cast<float>(static_cast<Element>(input.values[entry]));
    const std::int64_t own_begin = starts[slot];
    const std::int64_t own_end = starts[slot + 1];
    for (int k = 0; k < kWarp && first + k < row_end; ++k) {
      const float value = __shfl_sync(kAllLanes, own_value, k);
      const std::int64_t end = __shfl_sync(kAllLanes, own_end, k);
      const std::int64_t begin = __shfl_sync(kAllLanes, own_begin, k);
      __syncwarp();
      for (std::int64_t i = begin + lane_id(); i < end; i += kWarp) {
        const Edge edge = edges[i];
        sums[edge.input] = fmaf(edge.weight, value, sums[edge.input]);
      }
    }
  }
  __syncwarp();

  bool live = false;
  for (int output = lane_id(); output < layer.outputs; output += kWarp) {
    const Element value = activate(sums[output], layer.bias[output], layer.epilogue);
    *address<Math>(operands.out, row, output) = value;
    live |= static_cast<float>(value) != 0;
  }
  if (live && operands.rows.marks != nullptr) operands.rows.marks[row] = operands.rows.mark;
}

}  // namespace

void run_pushed(const Queue& queue, const PushedStep& step, const std::byte* image,
                const SparseRows& input, const Operands& operands) {
  const int row_bytes = step.outputs.count * static_cast<int>(sizeof(float));
  const int warps = std::min(kMostWarps, queue.target.limits.shared_bytes / row_bytes);
  with_math(queue.target, [&]<class Math>(Math) {
    launch(queue, {ceil_div(operands.rows.bound, warps), warps * kWarp, warps * row_bytes},
           push<Math>, LooseLayer(step.outputs, image), step.by_input.starts.in(image),
           step.by_input.edges.in(image), input, operands);
  });
}

}  // namespace sparseline::cuda
