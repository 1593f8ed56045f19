// A first layer for very sparse input. A warp takes a row, keeps its sums in shared memory, and
// pushes each non-zero along its edges. The input is never expanded.

#include "backends/cuda/kernels/loose.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

constexpr int kMostWarps = 8;

template <class Math>
__global__ void pushed(const LooseLayer layer, const std::int64_t* starts, const gpu::Edge* edges,
                       const SparseRows input, const Transfer transfer) {
  using Element = typename Math::Element;
  extern __shared__ uint4 shared_vectors[];
  float* const sums = reinterpret_cast<float*>(shared_vectors) + warp_id() * layer.outputs;
  const std::int64_t row = thread_in_grid() / gpu::kWarp;
  if (row >= transfer.live.bound) return;
  for (int output = lane_id(); output < layer.outputs; output += gpu::kWarp) sums[output] = 0;

  const std::int64_t row_end = input.offsets[row + 1];
  for (std::int64_t first = input.offsets[row]; first < row_end; first += gpu::kWarp) {
    const std::int64_t entry = min(first + lane_id(), row_end - 1);
    const int slot = input.slot_of[input.indices[entry]];
    const auto own_value = static_cast<float>(static_cast<Element>(input.values[entry]));
    const std::int64_t own_begin = starts[slot];
    const std::int64_t own_end = starts[slot + 1];
    for (int k = 0; k < gpu::kWarp && first + k < row_end; ++k) {
      const float value = __shfl_sync(kAllLanes, own_value, k);
      const std::int64_t end = __shfl_sync(kAllLanes, own_end, k);
      const std::int64_t begin = __shfl_sync(kAllLanes, own_begin, k);
      __syncwarp();
      for (std::int64_t i = begin + lane_id(); i < end; i += gpu::kWarp) {
        const gpu::Edge edge = edges[i];
        sums[edge.input] = fmaf(edge.weight, value, sums[edge.input]);
      }
    }
  }
  __syncwarp();

  bool live = false;
  for (int output = lane_id(); output < layer.outputs; output += gpu::kWarp) {
    const Element value = activate(sums[output], layer.bias[output], layer.activation);
    *address<Math>(transfer.out, row, output) = value;
    live |= static_cast<float>(value) != 0;
  }
  if (live) transfer.live.reach[row] = layer.layer + 1;
}

}  // namespace

void run_pushed(const Context& context, const LayerCall& call, const SparseRows& input,
                const Transfer& transfer) {
  const gpu::EdgeLists lists = call.step.pushed.value_or(gpu::EdgeLists{});
  const int row_bytes = call.step.loose_outputs * static_cast<int>(sizeof(float));
  const int warps = std::min(kMostWarps, context.target.limits.shared_bytes / row_bytes);
  with_precision(context, [&]<class Math>(Math) {
    launch(context, {ceil_div(transfer.live.bound, warps), warps * gpu::kWarp, warps * row_bytes},
           pushed<Math>, LooseLayer(call), lists.starts.in(call.image), lists.edges.in(call.image),
           input, transfer);
  });
}

}  // namespace sparseline::cuda
