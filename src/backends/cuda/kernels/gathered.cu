// Loose outputs whose inputs come straight from the caches. It suits outputs that share too few
// inputs for staging to pay.

#include <bit>

#include "backends/cuda/kernels/loose.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

/// The lanes that take one output side by side. All outputs are done for them before the next
/// rows start, so that their inputs stay in L2.
constexpr int kMostLanes = 32;

template <class Math>
__global__ void __launch_bounds__(kUsualThreads)
    gathered(const LooseLayer layer, const std::int64_t* starts, const gpu::Edge* edges, int lanes,
             const Transfer transfer) {
  const std::int64_t task = thread_in_grid() / lanes;
  const auto output = static_cast<int>(task % layer.outputs);
  const std::int64_t first_row =
      (task / layer.outputs * lanes + threadIdx.x % lanes) * LooseSums<Math>::kRows;
  const int count = count_of(transfer.live);
  if (first_row >= count) return;
  const auto* const in = address<Math>(transfer.in, first_row, 0);
  LooseSums<Math> sums;
  const std::int64_t end = starts[output + 1];
#pragma unroll 8
  for (std::int64_t i = starts[output]; i < end; ++i) {
    const gpu::Edge edge = edges[i];
    sums.add(edge.weight, __ldg(reinterpret_cast<const uint4*>(
                              in + (std::int64_t{edge.input} << transfer.in.shift))));
  }
  const Word live =
      sums.store(address<Math, Words<4>>(transfer.out, first_row, layer.first_slot + output),
                 layer.bias[output], layer.activation);
  layer.mark_live(transfer.live.reach, live, static_cast<int>(first_row), count);
}

}  // namespace

void run_gathered(const Context& context, const LayerCall& call, const Transfer& transfer) {
  const auto& lists = std::get<gpu::EdgeLists>(call.step.loose);
  with_precision(context, [&]<class Math>(Math) {
    const unsigned needed = ceil_div(transfer.live.bound, LooseSums<Math>::kRows);
    const auto lanes = static_cast<int>(std::min<unsigned>(kMostLanes, std::bit_ceil(needed)));
    const std::int64_t threads = std::int64_t{round_up(needed, lanes)} * call.step.loose_outputs;
    launch(context, {ceil_div(threads, kUsualThreads), kUsualThreads}, gathered<Math>,
           LooseLayer(call), lists.starts.in(call.image), lists.edges.in(call.image), lanes,
           transfer);
  });
}

}  // namespace sparseline::cuda
