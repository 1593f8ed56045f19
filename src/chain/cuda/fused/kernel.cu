#include "chain/cuda/fused/fused.hpp"
#include "kernels/cuda/resident/lines.cuh"

namespace sparseline::cuda {
namespace {

struct FusedArguments {
  std::array<FusedLayer, FusedLayers::kMost> layers;
  int count;
  int first_layer;
  int inputs;
  Operands operands;
};

/// A thread's share of one warp of the packing.
struct Turn {
  unsigned first_pack = 0;
  int edges = 0;
  int output = 0;  ///< Past the last, if the thread has none.

  /// The packing's warps are sorted by length, so every other turn deals them out backwards.
  __device__ Turn(const FusedLayer& layer, int turn) : output(layer.outputs) {
    const int warp = turn * kFusedWarps + (turn % 2 == 0 ? warp_id() : kFusedWarps - 1 - warp_id());
    if (warp >= layer.task_warps) return;
    const int thread = warp * kWarp + lane_id();
    const resident::TaskWords task{__ldg(reinterpret_cast<const uint4*>(layer.tasks) + thread)};
    first_pack = __ldg(layer.first_packs + warp) * kWarp + lane_id();
    edges = task.edges();
    output = (thread & -layer.round_threads) + task.place();
  }
};

template <class Math, int kRows>
class FusedWalker {
  using Line = resident::ResidentLine<kRows>;
  using Batch = resident::EdgeBatch<kRows == 16 ? 1 : resident::kPacksAhead>;
  static constexpr int kTurns = held_outputs(kRows);

 public:
  __device__ FusedWalker(const FusedLayer& first, typename Line::Vector* lines)
      : lines_(lines), next_(first, 0) {
    batch_.request(first.weights, first.inputs, next_.first_pack);
  }

  /// Returns a bit for each row that is not zero in this warp's outputs.
  __device__ Word run(const FusedLayer& layer, const FusedLayer& after) {
    std::array<Line, kTurns> sums;
    std::array<int, kTurns> outputs;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const Turn own = next_;
      const FusedLayer& then = turn + 1 < kTurns ? layer : after;
      next_ = Turn(then, (turn + 1) % kTurns);
      outputs[turn] = own.output;
      const float bias = own.output < layer.outputs ? __ldg(layer.bias + own.output) : 0;
      sum(layer, own, then, sums[turn]);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        // Adding the splits of an output also makes +0 of -0.
        sums[turn][row] = static_cast<typename Math::Element>(
            activate(sums[turn][row] + 0.0F, bias, layer.epilogue));
      }
    }
    __syncthreads();
    Line::clear_padding(lines_, layer.outputs);
    std::array<Word, kRows> seen{};
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (outputs[turn] >= layer.outputs) continue;
      sums[turn].store(lines_, outputs[turn]);
#pragma unroll
      for (int i = 0; i < kRows; ++i) seen[i] |= __float_as_uint(sums[turn][i]);
    }
    __syncthreads();
    Word live = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (Fp32::is_nonzero(seen[i], 0)) live |= 1U << (i ^ Line::twist() * Line::kWidth);
    }
    return __reduce_or_sync(kAllLanes, live);
  }

 private:
  /// The last batch of a turn asks for the first of the next.
  __device__ void sum(const FusedLayer& layer, Turn turn, const FusedLayer& then, Line& sums) {
#pragma unroll 1
    for (; turn.edges > Batch::kEdges; turn.edges -= Batch::kEdges) {
      const Batch batch = batch_;
      turn.first_pack += Batch::kEdges / resident::kPackEdges * kWarp;
      batch_.request(layer.weights, layer.inputs, turn.first_pack);
      batch.add_to(sums, Batch::kEdges, lines_);
    }
    const Batch batch = batch_;
    batch_.request(then.weights, then.inputs, next_.first_pack);
    batch.add_to(sums, turn.edges, lines_);
  }

  typename Line::Vector* lines_;
  Turn next_;
  Batch batch_;
};

template <class Math, int kRows>
__global__ void __launch_bounds__(kFusedWarps* kWarp, 1)
    multiply_fused(const __grid_constant__ FusedArguments a) {
  using Line = resident::ResidentLine<kRows>;
  extern __shared__ uint4 shared_vectors[];
  auto* const lines = reinterpret_cast<typename Line::Vector*>(shared_vectors);
  const int first_row = static_cast<int>(blockIdx.x) * kRows;
  const int count = count_of(a.operands.rows);
  if (first_row >= count) return;
  resident::stage_rows<Math, kRows>(a.operands, a.inputs, first_row, count, lines);
  FusedWalker<Math, kRows> walker(a.layers[0], lines);
  __syncthreads();

  int reach = 0;  // Of the row that has this lane's number.
  for (int layer = 0; layer < a.count; ++layer) {
    const Word live = walker.run(a.layers[layer], a.layers[min(layer + 1, a.count - 1)]);
    if ((live >> lane_id() & 1U) != 0) reach = a.first_layer + layer + 1;
  }
  const int rows = min(kRows, count - first_row);
  if (a.operands.rows.marks != nullptr && reach > 0 && lane_id() < rows) {
    atomicMax(a.operands.rows.marks + first_row + lane_id(), reach);
  }

  const Activations& out = a.operands.out;
  for (auto slot = static_cast<int>(threadIdx.x); slot < out.width; slot += kFusedWarps * kWarp) {
#pragma unroll
    for (int vector = 0; vector < Line::kVectors; ++vector) {
      const auto values = lines[slot * Line::kVectors + vector];
#pragma unroll
      for (int i = 0; i < Line::kWidth; ++i) {
        const int row = vector * Line::kWidth + i;
        if (row < rows) *address<Math>(out, first_row + row, slot) = values[i];
      }
    }
  }
}

}  // namespace

void run_fused(const Queue& queue, const FusedLayers& fused, int first_layer,
               const Operands& operands) {
  const FusedArguments arguments{fused.layers(), fused.count(), first_layer, fused.inputs(),
                                 operands};
  const int widest =
      std::max(fused.inputs(), std::ranges::max(fused.layers(), {}, &FusedLayer::outputs).outputs);
  const Grid grid{ceil_div(operands.rows.bound, fused.block_rows()), kFusedWarps * kWarp,
                  static_cast<int>(resident::resident_bytes(widest, fused.block_rows(), 0))};
  with_math(queue.target, [&]<class Math>(Math) {
    with_one_of<kFusedRows>(fused.block_rows(), [&](auto kRows) {
      launch(queue, grid, multiply_fused<Math, kRows>, arguments);
    });
  });
}

}  // namespace sparseline::cuda
