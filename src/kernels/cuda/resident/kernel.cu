// A layer with no structure, from row-major rows to row-major rows in one launch. A block keeps all
// inputs of a few rows in shared memory, and streams the edges past them. The layout is in
// resident.hpp.

#include "core/numbers.hpp"
#include "kernels/cuda/resident/lines.cuh"

namespace sparseline::cuda::resident {
namespace {

struct ResidentArguments {
  const std::int32_t* first_packs;
  const Task* tasks;
  const PackWeights* weights;
  const PackInputs* inputs;
  Epilogue epilogue;
  int input_slots;
  int rounds;
  int rounds_per_block;
  unsigned groups;
  Operands operands;
};

/// A lane's edges, round after round. They are loaded a batch before their use.
template <int kPacks>
class PackStream {
 public:
  __device__ PackStream(const ResidentArguments& a, std::int32_t first_pack)
      : a_(a), next_(static_cast<unsigned>(first_pack) * kWarp + lane_id()) {
    request();
  }

  template <class Line>
  __device__ void sum(Line& sums, int edges, const typename Line::Vector* lines) {
    constexpr int kBatch = EdgeBatch<kPacks>::kEdges;
    const auto take = [&](int count) {
      const auto batch = batch_;
      next_ += ceil_div(count, kPackEdges) * kWarp;
      request();
      batch.add_to(sums, count, lines);
    };
#pragma unroll 1
    for (; edges >= kBatch; edges -= kBatch) take(kBatch);
    if (edges > 0) take(edges);
  }

 private:
  __device__ void request() { batch_.request(a_.weights, a_.inputs, next_); }

  const ResidentArguments& a_;
  unsigned next_;
  EdgeBatch<kPacks> batch_;
};

/// Adds up an output's splits in `kVectors` vectors of rows, from the first that is this thread's,
/// and writes them. Returns a bit for each row that is not zero.
template <class Math, int kRows, int kVectors>
__device__ Word finish_output(const ResidentArguments& a, const TaskWords& task, int first_row,
                              int count, const typename ResidentLine<kRows>::Vector* sums) {
  using Element = typename Math::Element;
  using Line = ResidentLine<kRows>;
  constexpr int kWidth = Line::kWidth;
  const int own_row = task.rank() * kVectors * kWidth;
  const int rows = count - first_row - own_row;
  if (rows <= 0) return 0;
  const auto* parts = sums + task.first_split() * Line::kVectors + task.rank() * kVectors;
  ResidentLine<kVectors * kWidth> share;
  constexpr int kSplitsAtOnce = kVectors > 2 ? 1 : 4;
#pragma unroll kSplitsAtOnce
  for (int split = 0; split < task.splits(); ++split) {
#pragma unroll
    for (int turn = 0; turn < kVectors; ++turn) {
      const auto part = parts[split * Line::kVectors + (turn ^ share.twist())];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) share.vectors[turn][i] += part[i];
    }
  }
  share.untwist();
  const Activations& out = a.operands.out;
  auto* to = static_cast<Element*>(out.data) + std::int64_t{first_row + own_row} * out.stride +
             task.output();
  const auto write = [&](int limit) {
#pragma unroll
    for (int row = 0; row < kVectors * kWidth; ++row, to += out.stride) {
      const Element value = activate(share[row], task.bias(), a.epilogue);
      if (row < limit) *to = value;
      share[row] = value;
    }
  };
  rows >= kVectors* kWidth ? write(kVectors * kWidth) : write(rows);
  Word live = 0;
  if (a.operands.rows.marks == nullptr) return live;
#pragma unroll
  for (int row = 0; row < kVectors * kWidth; ++row) live |= share[row] != 0 ? 1U << row : 0;
  return live << own_row;
}

/// Picks the code for the share of the rows that the task gives this thread.
template <class Math, int kRows, int kVectors = ResidentLine<kRows>::kVectors>
__device__ Word finish_share(const ResidentArguments& a, const TaskWords& task, int first_row,
                             int count, const typename ResidentLine<kRows>::Vector* sums) {
  if constexpr (kVectors > 1) {
    if (task.team_size() * kVectors > ResidentLine<kRows>::kVectors) {
      return finish_share<Math, kRows, kVectors / 2>(a, task, first_row, count, sums);
    }
  }
  return finish_output<Math, kRows, kVectors>(a, task, first_row, count, sums);
}

template <class Math, int kRows>
__global__ void __launch_bounds__(most_resident_warps(kRows) * kWarp, 1)
    multiply(const __grid_constant__ ResidentArguments a) {
  using Line = ResidentLine<kRows>;
  extern __shared__ uint4 shared_vectors[];
  auto* const lines = reinterpret_cast<typename Line::Vector*>(shared_vectors);
  auto* const sums = lines + (a.input_slots + kBankVectors) * Line::kVectors;
  const int first_row = static_cast<int>(blockIdx.x / a.groups) * kRows;
  const int first_round = static_cast<int>(blockIdx.x % a.groups) * a.rounds_per_block;
  const int end_round = min(a.rounds, first_round + a.rounds_per_block);
  const auto task_in = [&](int round) {
    return TaskWords{
        __ldg(reinterpret_cast<const uint4*>(a.tasks) + round * blockDim.x + threadIdx.x)};
  };

  TaskWords next = task_in(first_round);
  PackStream<kRows == 16 ? 1 : kPacksAhead> edges(
      a, a.first_packs[first_round * warp_count() + warp_id()]);
  wait_then_admit_next_kernel();
  const int count = count_of(a.operands.rows);
  if (first_row >= count) return;
  stage_rows<Math, kRows>(a.operands, a.input_slots, first_row, count, lines);
  __syncthreads();

  Word live = 0;
  for (int round = first_round; round < end_round; ++round) {
    const TaskWords task = next;
    Line own;
    edges.sum(own, task.edges(), lines);
    next = task_in(min(round + 1, end_round - 1));
    if (round > first_round) __syncthreads();
    own.store(sums, task.place());
    __syncthreads();
    if (task.team_size() > 0 && task.rank() < Line::kVectors &&
        task.output() < a.operands.out.width) {
      live |= finish_share<Math, kRows>(a, task, first_row, count, sums);
    }
  }
  if (a.operands.rows.marks == nullptr) return;
  if ((__reduce_or_sync(kAllLanes, live) >> lane_id() & 1U) != 0 && first_row + lane_id() < count) {
    a.operands.rows.marks[first_row + lane_id()] = a.operands.rows.mark;
  }
}

}  // namespace

void enqueue(const Resident& kernel, const Call& call) {
  const Queue queue{call.stream, kernel.target};
  const Operands& operands = call.operands;
  const Shape& shape = kernel.shape;
  const LaunchGrid chosen = choose_grid(kernel.size, shape, operands.rows.bound, kernel.target);
  const int groups = ceil_div(shape.rounds, chosen.rounds);
  const ResidentArguments arguments{kernel.first_packs.in(call.image),
                                    kernel.tasks.in(call.image),
                                    kernel.weights.in(call.image),
                                    kernel.inputs.in(call.image),
                                    kernel.epilogue,
                                    kernel.size.inputs,
                                    shape.rounds,
                                    chosen.rounds,
                                    static_cast<unsigned>(groups),
                                    operands};
  const Grid grid{.blocks = std::int64_t{groups} * ceil_div(operands.rows.bound, chosen.rows),
                  .threads = shape.warps * kWarp,
                  .shared_bytes = static_cast<int>(
                      resident_bytes(kernel.size.inputs, chosen.rows, shape.warps)),
                  .overlaps = true};
  with_math(queue.target, [&]<class Math>(Math) {
    with_one_of<kResidentRows>(
        chosen.rows, [&](auto kRows) { launch(queue, grid, multiply<Math, kRows>, arguments); });
  });
}

}  // namespace sparseline::cuda::resident
