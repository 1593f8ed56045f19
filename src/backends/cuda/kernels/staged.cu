// Loose outputs whose inputs are staged in shared memory. A block takes a group of outputs for one
// line of rows, and copies the next stage of their inputs while it sums over the current one.

#include <cuda_pipeline.h>

#include "backends/cuda/kernels/loose.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

constexpr int kThreads = gpu::kStagedWarps * gpu::kWarp;

struct Arguments {
  LooseLayer layer;
  const std::int64_t* input_start;
  const std::int32_t* inputs;
  const std::int64_t* list_start;
  const std::int64_t* starts;
  const gpu::Edge* edges;
  unsigned groups;
  int stage_inputs;
  Transfer transfer;
};

/// Sums one quad's edges in one stage. `pairs` and `lines` already point to this lane's share.
template <class Math>
__device__ void sum_list(LooseSums<Math>& sums, const uint4* pairs, int count, const uint4* lines) {
  constexpr int kAtOnce = 4;
  constexpr int kPairsAhead = 16;
  for (int first = 0; first < count; first += kAtOnce) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(pairs + (first + kPairsAhead + lane_id() % kAtOnce) * gpu::kQuad));
    std::array<uint4, kAtOnce> edges;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) edges[k] = first + k < count ? __ldg(pairs + (first + k) * gpu::kQuad) : uint4{};
    // A weight of zero is padding. Its input is not read, because that could be infinite.
    std::array<uint4, 2 * kAtOnce> inputs{};
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (edges[k].y != 0) inputs[2 * k] = lines[edges[k].x * kLineLanes];
      if (edges[k].w != 0) inputs[2 * k + 1] = lines[edges[k].z * kLineLanes];
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      sums.add(__uint_as_float(edges[k].y), inputs[2 * k]);
      sums.add(__uint_as_float(edges[k].w), inputs[2 * k + 1]);
    }
  }
}

template <class Math, int kQuads>
__global__ void __launch_bounds__(kThreads, 1) staged(const Arguments a) {
  extern __shared__ uint4 shared_vectors[];
  const unsigned group = blockIdx.x % a.groups;
  const int piece = lane_id() % kLineLanes;
  const int member = lane_id() / kLineLanes;
  const int line_row = static_cast<int>(blockIdx.x / a.groups) * kLineLanes * LooseSums<Math>::kRows;
  const int first_row = line_row + piece * LooseSums<Math>::kRows;
  const int count = count_of(a.transfer.live);
  if (line_row >= count) return;

  const std::int32_t* const inputs = a.inputs + a.input_start[group];
  const auto input_count = static_cast<int>(a.input_start[group + 1] - a.input_start[group]);
  const int stages = ceil_div(input_count, a.stage_inputs);
  const auto* const in = address<Math>(a.transfer.in, first_row, 0);
  const auto lines_of = [&](int stage) { return shared_vectors + stage % 2 * a.stage_inputs * kLineLanes + piece; };
  const auto start_copy = [&](int stage) {
    const int lines = min(a.stage_inputs, input_count - stage * a.stage_inputs);
#pragma unroll 5
    for (int line = static_cast<int>(threadIdx.x / kLineLanes); line < lines; line += kThreads / kLineLanes) {
      const std::int64_t slot = __ldg(inputs + stage * a.stage_inputs + line);
      __pipeline_memcpy_async(lines_of(stage) + line * kLineLanes, in + (slot << a.transfer.in.shift), sizeof(uint4));
    }
    __pipeline_commit();
  };

  std::array<LooseSums<Math>, kQuads> sums;
  const std::int64_t* starts = a.starts + a.list_start[group] + warp_id() * stages * kQuads;
  start_copy(0);
  for (int stage = 0; stage < stages; ++stage, starts += kQuads) {
    const std::int64_t first_edge = starts[0];
    const auto own_start = static_cast<int>(starts[min(lane_id(), kQuads)] - first_edge);
    __pipeline_wait_prior(0);
    __syncthreads();
    start_copy(stage + 1);
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const int begin = __shfl_sync(kAllLanes, own_start, quad);
      const int end = __shfl_sync(kAllLanes, own_start, quad + 1);
      sum_list(sums[quad], reinterpret_cast<const uint4*>(a.edges + first_edge + begin) + member,
               (end - begin) / (2 * gpu::kQuad), lines_of(stage));
    }
  }

  Word live = 0;
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    const int output = ((static_cast<int>(group) * gpu::kStagedWarps + warp_id()) * kQuads + quad) * gpu::kQuad + member;
    if (output >= a.layer.outputs) continue;
    live |= sums[quad].store(address<Math, Words<4>>(a.transfer.out, first_row, a.layer.first_slot + output),
                             a.layer.bias[output], a.layer.activation);
  }
  for (int other = kLineLanes; other < gpu::kWarp; other *= 2) live |= __shfl_xor_sync(kAllLanes, live, other);
  if (member == 0) a.layer.mark_live(a.transfer.live.reach, live, first_row, count);
}

}  // namespace

void run_staged(const Context& context, const LayerCall& call, const Transfer& transfer) {
  const auto& stages = std::get<gpu::Stages>(call.step.loose);
  const Arguments arguments{LooseLayer(call), stages.input_start.in(call.image), stages.inputs.in(call.image),
                            stages.list_start.in(call.image), stages.lists.starts.in(call.image),
                            stages.lists.edges.in(call.image), static_cast<unsigned>(stages.groups),
                            stages.stage_inputs, transfer};
  const std::int64_t lines = ceil_div(transfer.live.bound, gpu::kStageLineBytes / context.target.element_bytes());
  const Grid grid{lines * stages.groups, kThreads, 2 * stages.stage_inputs * gpu::kStageLineBytes};
  with_precision(context, [&]<class Math>(Math) {
    with_constant<1, 2, 4, 8>(stages.quads, [&](auto kQuads) { launch(context, grid, staged<Math, kQuads>, arguments); });
  });
}

}  // namespace sparseline::cuda
