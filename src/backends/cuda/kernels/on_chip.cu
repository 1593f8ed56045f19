// Many layers in one launch, with a block's rows in shared memory and one barrier a layer. Only
// weights come from L2: each warp reads its own stream of records, a few ahead of the one in use.

#include "backends/cuda/kernels/on_chip_io.cuh"
#include "backends/cuda/kernels/tile.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

/// All blocks read the same weights at nearly the same time, so a few fetch them into L2 early.
constexpr int kRowBlocksPerScout = 16;
constexpr int kScoutedRecords = 24;

struct Arguments {
  const std::byte* records;
  const std::int32_t* starts;  ///< Of the first layer to run, as are the shares.
  const gpu::Share* shares;
  plan::Activation activation;
  const std::int32_t* slots;
  int first_layer;
  int layers;
  unsigned parts;
  unsigned row_blocks;
  int plane_words;
  bool skips_zeros;
  SparseRows sparse;
  Transfer transfer;
};

template <bool kCluster>
__device__ void barrier() {
  __syncthreads();
#if __CUDA_ARCH__ >= 900
  // Only shared memory needs ordering. A full fence would wait for the weights in flight.
  if constexpr (kCluster) {
    asm volatile(
        "fence.release.sync_restrict::shared::cta.cluster;"
        "barrier.cluster.arrive.relaxed.aligned;"
        "barrier.cluster.wait.aligned;" ::: "memory");
  }
#endif
}

/// `column` is this lane's word of slot 0 in the first plane.
template <int kPlanes, bool kCluster>
__device__ Gathered<kPlanes> gather(const Word* column, const uint4& slots, int plane_words) {
  const auto four = untagged(slots);
  Gathered<kPlanes> inputs{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (kCluster) {
#if __CUDA_ARCH__ >= 900
      Word at = __cvta_generic_to_shared(column + (four[i] & ((1U << gpu::kRankShift) - 1)) * gpu::kPlaneColumns);
      asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(at) : "r"(four[i] >> gpu::kRankShift));
#pragma unroll
      for (int w = 0; w < kPlanes; ++w) {
        asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(inputs[i][w]) : "r"(at + w * plane_words * 4));
      }
#endif
    } else {
#pragma unroll
      for (int w = 0; w < kPlanes; ++w) inputs[i][w] = column[four[i] * gpu::kPlaneColumns + w * plane_words];
    }
  }
  return inputs;
}

/// Finds the last layer that leaves each row non-zero in this warp's tiles. Lane c keeps the count
/// for column c of the planes.
template <class Math, int kPlanes>
class Reach {
 public:
  __device__ void note(const Gathered<kPlanes>& outputs) {
#pragma unroll
    for (int i = 0; i < 2 * kPlanes; ++i) seen_[i] |= outputs[i % 2][i / 2] | outputs[2 + i % 2][i / 2];
  }

  __device__ void end_layer(int done) {
#pragma unroll
    for (int row = 0; row < Math::kRowsPerWord; ++row) {
      Word columns = 0;
#pragma unroll
      for (int i = 0; i < 2 * kPlanes; ++i) {
        if (Math::is_nonzero(seen_[i], row)) columns |= 1U << (i / 2 * gpu::kPlaneColumns + i % 2);
      }
      columns = __reduce_or_sync(kAllLanes, columns << (lane_id() % 4 * 2));
      if ((columns >> lane_id() & 1U) != 0) last_[row] = done;
    }
    seen_ = {};
  }

  __device__ void store(std::int32_t* reach, const Window& window) const {
#pragma unroll
    for (int i = 0; i < Math::kRowsPerWord; ++i) {
      const int row = window.first_row + lane_id() * Math::kRowsPerWord + i;
      if (last_[i] > 0 && row < window.count) atomicMax(reach + row, last_[i]);
    }
  }

 private:
  std::array<Word, 2 * kPlanes> seen_{};
  std::array<int, Math::kRowsPerWord> last_{};
};

/// Returns the offset of the planes that hold the last layer's outputs.
template <class Math, int kPlanes, int kAhead, bool kCluster>
__device__ int run_layers(const Arguments& a, const Window& window, const std::byte* first_record, bool scouts, Word* shared) {
  const int g = lane_id() / 4;
  RecordStream<Math, kAhead> records(first_record);
  Tile<Math, kPlanes> tile;
  Reach<Math, kPlanes> reach;
  int in = 0;
  int out = kPlanes * a.plane_words;
  int layer = 0;
  records.walk([&](const Record<Math>& record) {
      const Word flags = record.flags();
      if (flags & gpu::kFresh) tile.hold(gather<kPlanes, kCluster>(shared + in + g, record.slots, a.plane_words));
      if (!(flags & gpu::kIdle)) tile.multiply(record);
      if (flags & gpu::kEndsTile) {
        const auto outputs = finish(tile, record.bias, a.activation);
        reach.note(outputs);
        Word* const first = shared + out + record.tile() * 16 * gpu::kPlaneColumns + 2 * lane_id();
#pragma unroll
        for (int i = 0; i < 2 * kPlanes; ++i) {
          const int upper = i % 2;
          *reinterpret_cast<uint2*>(first + i / 2 * a.plane_words + upper * 8 * gpu::kPlaneColumns) = {
              outputs[2 * upper][i / 2], outputs[2 * upper + 1][i / 2]};
        }
      }
      if (scouts) asm volatile("prefetch.global.L2 [%0];" ::"l"(records.next() + kScoutedRecords * Record<Math>::kBytes + 128 * lane_id()));
      if (!(flags & gpu::kEndsWork)) return true;

      reach.end_layer(a.first_layer + ++layer);
      barrier<kCluster>();
      const int written = out;
      out = in;
      in = written;
      return layer < a.layers;
  });
  reach.store(a.transfer.live.reach, window);
  return in;
}

template <class Math, int kPlanes, int kAhead, bool kCluster>
__global__ void __launch_bounds__(gpu::kMostOnChipWarps* gpu::kWarp, 1) on_chip(const Arguments a) {
  extern __shared__ uint4 shared_vectors[];
  auto* const shared = reinterpret_cast<Word*>(shared_vectors);
  // Cones go one after another, so that only one cone's weights need be in L2.
  const unsigned part = kCluster ? blockIdx.x % a.parts : blockIdx.x / a.row_blocks;
  const unsigned row_block = kCluster ? blockIdx.x / a.parts : blockIdx.x % a.row_blocks;
  const auto window_at = [&](int boundary) {
    const gpu::Share share = a.shares[boundary * a.parts + part];
    return Window{static_cast<int>(row_block) * kPlanes * gpu::kPlaneColumns * Math::kRowsPerWord,
                  count_of(a.transfer.live), a.slots + share.first, share.count, a.plane_words};
  };
  const Window first = window_at(0);
  const Window last = window_at(a.layers);
  const std::int64_t start = a.starts[part * warp_count() + warp_id()];
  if (first.first_row >= first.count) return;

  bool nonzero = true;
  if (!kCluster && a.sparse.offsets != nullptr) {
    load_sparse<Math, kPlanes>(a.sparse, first, shared);
  } else {
    nonzero = load_lines<Math, kPlanes>(a.transfer, first, shared);
  }
  int result = 0;
  if constexpr (kCluster) barrier<true>();
  if (kCluster || __syncthreads_or(nonzero || !a.skips_zeros)) {
    const bool scouts = row_block % kRowBlocksPerScout == 0 && lane_id() < Record<Math>::kBytes / 128;
    result = run_layers<Math, kPlanes, kAhead, kCluster>(a, first, a.records + start * Record<Math>::kBytes, scouts, shared);
  } else if (last.slot_count > first.slot_count) {
    for (unsigned i = threadIdx.x; i < kPlanes * a.plane_words; i += blockDim.x) shared[i] = 0;
    __syncthreads();
  }
  store_lines<Math, kPlanes>(a.transfer.out, last, shared + result);
}

}  // namespace

void run_on_chip(const Context& context, const OnChipCall& call, const Transfer& transfer) {
  const gpu::OnChipStep& step = call.step;
  const gpu::OnChipShape& shape = step.shape;
  const int row_blocks = ceil_div(transfer.live.bound, call.planes * gpu::kPlaneColumns * context.target.rows_per_word());
  const std::int64_t boundary = call.first;
  const Arguments arguments{.records = step.records.in(call.image),
                            .starts = step.starts.in(call.image) + boundary * shape.parts * shape.warps,
                            .shares = step.shares.in(call.image) + boundary * shape.parts,
                            .activation = step.activation,
                            .slots = step.slots.in(call.image),
                            .first_layer = call.step_layer + call.first,
                            .layers = call.end - call.first,
                            .parts = static_cast<unsigned>(shape.parts),
                            .row_blocks = static_cast<unsigned>(row_blocks),
                            .plane_words = shape.slots * gpu::kPlaneColumns,
                            .skips_zeros = call.keeps_zero,
                            .sparse = call.sparse,
                            .transfer = transfer};
  const Grid grid{.blocks = std::int64_t{row_blocks} * shape.parts,
                  .threads = shape.warps * gpu::kWarp,
                  .shared_bytes = gpu::on_chip_bytes(shape.slots, call.planes),
                  .cluster = shape.cluster ? shape.parts : 1};
  with_precision(context, [&]<class Math>(Math) {
    with_constant<1, 2, 3, 4>(call.planes, [&](auto kPlanes) {
      with_constant<1, 2>(context.target.choices.ahead.value_or(call.planes <= 2 || context.target.half ? 2 : 1), [&](auto kAhead) {
        launch(context, grid, shape.cluster ? on_chip<Math, kPlanes, kAhead, true> : on_chip<Math, kPlanes, kAhead, false>, arguments);
      });
    });
  });
}

}  // namespace sparseline::cuda
