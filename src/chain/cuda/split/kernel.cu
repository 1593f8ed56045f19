// Many layers in one launch, with one barrier a layer. The time goes to issuing instructions and to
// the one path through L1 and shared memory. So the usual tile is straight-line code that moves
// whole matrices, and a tile with exceptions leaves that loop.

#include "chain/cuda/on_chip/on_chip.hpp"
#include "chain/cuda/split/cursor.cuh"
#include "chain/cuda/split/planes.cuh"

namespace sparseline::cuda {
namespace {

struct SplitArguments {
  const SplitRecord* records;
  const std::int32_t* starts;  ///< Of the first layer to run, as are the lines.
  const std::uint16_t* lines;
  Epilogue epilogue;
  float scaled_high;
  int first_row;
  int first_layer;
  int layers;
  int wave_rows;
  int plane_bytes;
  int buffer_bytes;
  Scouts scouts;
  bool keeps_zero;
  bool drops_dead_rows;
  SparseRows sparse;
  Operands operands;
};

/// One warp's way through the layers.
template <int kFragments, bool kGuarded>
class SplitWalker {
  using Inputs = std::array<Matrices, kFragments>;
  using TileSums = std::array<ScaledSums, kFragments>;

 public:
  __device__ SplitWalker(const SplitArguments& a, std::int32_t first_record, Word lane_address,
                         float* last_rows)
      : a_(a),
        cursor_(a.records + first_record),
        in_(lane_address),
        out_(lane_address + a.buffer_bytes),
        last_rows_(last_rows + lane_id() % 4 * 2 * row_pitch() + lane_id() / 4) {}

  __device__ void run() {
    do {
      take_usual_tiles();
    } while (layer_ < a_.layers && take_tile_with_exceptions());
  }

  /// For each row, the last layer of the launch, from 1, that left it non-zero in this warp's
  /// tiles.
  __device__ void write_reach(int* rows) const {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      int last = reach_[i];
      for (int lanes = 4; lanes < kWarp; lanes *= 2)
        last = max(last, __shfl_xor_sync(kAllLanes, last, lanes));
      if (lane_id() < 4) rows[i / 2 * kFragmentColumns + 2 * lane_id() + i % 2] = last;
    }
  }

 private:
  [[nodiscard]] __device__ int row_pitch() const { return a_.operands.out.width + kRowPadding; }

  /// The records and the panels change roles at every step, so that nothing is copied.
  __device__ __forceinline__ void take_usual_tiles() {
    std::array<LaneRecord, 2> records{cursor_.read()};
    records[0].lines.y |= SplitRecord::kFresh;
    std::array<Inputs, 2> panels{};
    while (step(records[0], records[1], panels[0], panels[1]) &&
           step(records[1], records[0], panels[1], panels[0])) {
    }
  }

  /// `first` holds the second panel of the tile before. Returns false after the last layer, and at
  /// a tile that reads or writes an exception.
  __device__ __forceinline__ bool step(const LaneRecord& record, LaneRecord& next, Inputs& first,
                                       Inputs& second) {
    // ptxas tracks all these loads with one counter, so a wait for any is a wait for all. With the
    // step read from this record, the next one's loads cannot start before that wait.
    cursor_.advance(record.bytes());
    next = cursor_.read();
    if (record.has(SplitRecord::kFresh)) gather(record.input(0), first);
    gather(record.input(1), second);
    TileSums sums;
    Word lower = 0;
#pragma unroll
    for (int w = 0; w < kFragments; ++w) {
      sums[w] = multiply_parts(record.weights, first[w], second[w], record.bias);
      lower |= first[w].lower.x | first[w].lower.y | second[w].lower.x | second[w].lower.y;
    }
    if (__any_sync(kAllLanes, (lower & kExceptions) != 0)) return false;
    Least least;
    store(record, sums, [&](float first_row, float second_row) {
      if constexpr (kGuarded) least.note(first_row, second_row);
      return split_scaled(fminf(first_row, a_.scaled_high), fminf(second_row, a_.scaled_high));
    });
    return !(kGuarded && __any_sync(kAllLanes, least.is_too_small())) && end_tile(record);
  }

  /// The record before the cursor is read again, so that the usual way need not keep it in
  /// registers.
  __device__ __forceinline__ bool take_tile_with_exceptions() {
    const LaneRecord record = cursor_.read(-1);
    std::array<Inputs, 2> panels;
    gather(record.input(0), panels[0]);
    gather(record.input(1), panels[1]);
    TileSums sums;
#pragma unroll
    for (int w = 0; w < kFragments; ++w)
      sums[w] = multiply_with_exceptions(record.weights, {panels[0][w], panels[1][w]}, record.bias);
    store(record, sums, [&](float first_row, float second_row) {
      return split_or_except<kGuarded>(output_of(first_row), output_of(second_row));
    });
    return end_tile(record);
  }

  __device__ void gather(Word line, Inputs& inputs) const {
#pragma unroll
    for (int w = 0; w < kFragments; ++w) inputs[w].load(in_ + line + w * 2 * a_.plane_bytes);
  }

  [[nodiscard]] __device__ float output_of(float sum) const {
    return clamp(sum * (1 / kActivationScale), a_.epilogue);
  }

  template <class PartsOf>
  __device__ __forceinline__ void store(const LaneRecord& record, const TileSums& sums,
                                        PartsOf parts_of) {
    if (__builtin_expect(!record.has(SplitRecord::kStores), 0)) return;
    if (__builtin_expect(layer_ + 1 == a_.layers, 0)) {
      store_in_rows(record.output() / (kTile * kSplitLineBytes), sums);
      return;
    }
#pragma unroll
    for (int w = 0; w < kFragments; ++w) {
      const Matrices parts(parts_of(sums[w][0], sums[w][1]), parts_of(sums[w][2], sums[w][3]));
      parts.store(out_ + record.output() + w * 2 * a_.plane_bytes);
      seen_[w] |= parts.upper.x | parts.upper.y | parts.lower.x | parts.lower.y;
    }
  }

  /// The last layer leaves plain fp32, which the next launch splits as this one would have.
  __device__ void store_in_rows(Word tile, const TileSums& sums) {
#pragma unroll
    for (int n = 0; n < 4 * kFragments; ++n) {
      const float output = output_of(sums[n / 4][n % 4]);
      last_rows_[(n / 4 * kFragmentColumns + n % 2) * row_pitch() + tile * kTile + n / 2 % 2 * 8] =
          output;
      if (output != 0) seen_[n / 4] |= 1U << (n % 2 * 16);
    }
  }

  /// Returns false after the last layer.
  __device__ bool end_tile(const LaneRecord& record) {
    if (!record.has(SplitRecord::kEndsLayer)) return true;
    ++layer_;
    if (a_.scouts.has_turn(blockIdx.x, layer_)) cursor_.scout();
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      if ((seen_[i / 2] & 0xFFFFU << (i % 2 * 16)) != 0) reach_[i] = layer_;
    }
    seen_ = {};
    const Word written = out_;
    out_ = in_;
    in_ = written;
    __syncthreads();
    return layer_ < a_.layers;
  }

  const SplitArguments& a_;
  SplitCursor cursor_;
  Word in_;
  Word out_;
  float* last_rows_;  ///< This lane's first place in them.
  int layer_ = 0;
  std::array<Word, kFragments> seen_{};  ///< In this layer, a half for each row.
  std::array<int, std::size_t{2} * kFragments> reach_{};
};

/// A warp takes a row at a time. `reach` is [warp][row of the block].
template <int kRows>
__device__ void store_rows(const SplitArguments& a, BlockRows rows, const float* from,
                           const int* reach) {
  const Activations& out = a.operands.out;
  for (int row = warp_id(); row < rows.count; row += kOnChipWarps) {
    const int last = __reduce_max_sync(kAllLanes, reach[lane_id() % kOnChipWarps * kRows + row]);
    if (last > 0 && lane_id() == 0)
      atomicMax(a.operands.rows.marks + rows.first + row, a.first_layer + last);
    const bool lives = last == a.layers;
    if (!lives && a.drops_dead_rows) continue;
    const auto* const own = reinterpret_cast<const float4*>(from + row * (out.width + kRowPadding));
    auto* const to = address<Fp32, float4>(out, rows.first + row, 0);
#pragma unroll 4
    for (int i = lane_id(); i < out.width / 4; i += kWarp) to[i] = lives ? own[i] : float4{};
  }
}

/// By a whole warp, as far as the input has them.
__device__ void prefetch_rows(const SparseRows& input, int first, int count, int all) {
  constexpr std::int64_t kMostEntries = 1 << 13;
  const std::int64_t begin = input.offsets[min(first, all)];
  const auto entries =
      static_cast<int>(min(input.offsets[min(first + count, all)] - begin, kMostEntries));
  prefetch_to_l2(input.indices + begin, entries * sizeof(*input.indices));
  prefetch_to_l2(input.values + begin, entries * sizeof(*input.values));
}

template <int kFragments, bool kGuarded>
__global__ void __launch_bounds__(kOnChipWarps* kWarp, 1)
    split_on_chip(const __grid_constant__ SplitArguments a) {
  constexpr int kRows = kFragments * kFragmentColumns;
  extern __shared__ uint4 shared_vectors[];
  auto* const shared = reinterpret_cast<std::byte*>(shared_vectors);
  const int first_row = a.first_row + static_cast<int>(blockIdx.x) * kRows;
  const BlockRows rows{first_row, min(kRows, count_of(a.operands.rows) - first_row)};
  const std::int32_t first_record = a.starts[warp_id()];
  if (rows.count <= 0) return;

  const Planes<kFragments, kGuarded> planes{shared, a.plane_bytes};
  bool nonzero = true;
  if (a.sparse.offsets != nullptr) {
    planes.load(a.sparse, rows, a.lines);
    // The last warp had no rows to read, so it asks for those of the next wave.
    if (warp_id() == kOnChipWarps - 1)
      prefetch_rows(a.sparse, first_row + a.wave_rows, kRows, a.operands.rows.bound);
  } else {
    nonzero = planes.load(a.operands, rows, a.lines);
  }
  auto* const last_rows = reinterpret_cast<float*>(shared + a.layers % 2 * a.buffer_bytes);
  SplitWalker<kFragments, kGuarded> walker(a, first_record, planes.lane_address(), last_rows);
  if (__syncthreads_or(nonzero || !a.keeps_zero)) walker.run();
  auto* const reach = reinterpret_cast<int*>(shared + (a.layers + 1) % 2 * a.buffer_bytes);
  walker.write_reach(reach + warp_id() * kRows);
  __syncthreads();
  store_rows<kRows>(a, rows, last_rows, reach);
}

}  // namespace

void run_split(const Queue& queue, const OnChipCall& call, const OnChipLaunch& own,
               const Operands& operands) {
  const int fragments = own.fragments;
  const OnChipStep& step = call.step;
  const int slots = step.shape.slots;
  const int block_rows = fragments * kFragmentColumns;
  const auto blocks = static_cast<int>(own.row_blocks);
  const std::int64_t first = call.first;
  const SplitArguments arguments{.records = step.split.records.in(call.image),
                                 .starts = step.split.starts.in(call.image) + first * kOnChipWarps,
                                 .lines = step.split.lines.in(call.image) + first * slots,
                                 .epilogue = step.epilogue,
                                 .scaled_high = step.epilogue.high * kActivationScale,
                                 .first_row = static_cast<int>(own.first_row),
                                 .first_layer = call.step_layer + call.first,
                                 .layers = call.end - call.first,
                                 .wave_rows = queue.target.limits.multiprocessors * block_rows,
                                 .plane_bytes = slots * kSplitLineBytes,
                                 .buffer_bytes = split_buffer_bytes(slots, block_rows),
                                 .scouts = Scouts::among(blocks),
                                 .keeps_zero = call.keeps_zero,
                                 .drops_dead_rows = call.drops_dead_rows,
                                 .sparse = call.sparse,
                                 .operands = operands};
  const Grid grid{.blocks = blocks,
                  .threads = kOnChipWarps * kWarp,
                  .shared_bytes = step.shape.shared_bytes(fragments)};
  with_constant<1, 2, 3>(fragments, [&](auto kFragments) {
    launch(queue, grid,
           step.shape.split == Split::guarded ? split_on_chip<kFragments, true>
                                              : split_on_chip<kFragments, false>,
           arguments);
  });
}

}  // namespace sparseline::cuda
