// Many layers in one launch, with a block's rows in shared memory and one barrier a layer. Only
// weights come from L2: each warp reads its own stream of records, two at a time.
//
// The time goes to issuing instructions, not to the tensor cores or to memory. So the usual pair
// of records is straight-line code, and whatever else a layer needs is compiled separately.

#include "chain/cuda/on_chip/mover.cuh"
#include "chain/cuda/on_chip/scout.cuh"
#include "core/numbers.hpp"
#include "kernels/cuda/tile.cuh"

namespace sparseline::cuda {
namespace {

constexpr int kScoutDistance = 24;
constexpr int kScoutedRecords = 10;

struct OnChipArguments {
  const std::byte* records;
  const std::int32_t* starts;  ///< Of the first layer to run, as are the shares.
  const Share* shares;
  const std::int32_t* tiles;
  Epilogue epilogue;
  int first_row;
  int first_layer;
  int layers;
  unsigned parts;
  unsigned row_blocks;
  int buffer_words;
  Scouts scouts;
  bool skips_zeros;
  SparseRows sparse;
  Operands operands;
};

enum class Mode : std::uint8_t {
  general,
  plain,     ///< As in OnChipStep.
  skipping,  ///< Plain, and tiles whose inputs are all zero are not computed.
};

template <class MathType, int kFragmentCount, bool kIsCluster, Mode kOwnMode>
struct Config {
  using Math = MathType;
  static constexpr int kFragments = kFragmentCount;
  static constexpr bool kCluster = kIsCluster;
  static constexpr Mode kMode = kOwnMode;
  static constexpr int kLineWords = line_words(kFragments);

  /// Whether the next pair is loaded before this one is multiplied, at the cost of registers.
  static constexpr bool kLoadsEarly = kMode != Mode::general && (kCluster || kIsFp16<Math>);
};

template <bool kCluster>
__device__ void barrier() {
  __syncthreads();
#if __CUDA_ARCH__ >= 900
  // Only shared memory needs ordering, which is cheaper than the barrier's own fence.
  if constexpr (kCluster) {
    asm volatile(
        "fence.release.sync_restrict::shared::cta.cluster;"
        "barrier.cluster.arrive.relaxed.aligned;"
        "barrier.cluster.wait.aligned;" ::
            : "memory");
  }
#endif
}

/// Finds the last layer that leaves each row non-zero in this warp's tiles. Lane c keeps the count
/// for column c of the lines.
template <class Math, int kFragments>
class Reach {
 public:
  __device__ void note(const Gathered<kFragments>& outputs) {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      seen_[i] |= outputs[i % 2][i / 2] | outputs[2 + i % 2][i / 2];
    }
  }

  __device__ void end_layer(int done) {
#pragma unroll
    for (int row = 0; row < Math::kRowsPerWord; ++row) {
      Word columns = 0;
#pragma unroll
      for (int i = 0; i < 2 * kFragments; ++i) {
        if (Math::is_nonzero(seen_[i], row)) columns |= 1U << (i / 2 * kFragmentColumns + i % 2);
      }
      columns = __reduce_or_sync(kAllLanes, columns << (lane_id() % 4 * 2));
      if ((columns >> lane_id() & 1U) != 0) last_[row] = done;
    }
    seen_ = {};
  }

  __device__ void store(std::int32_t* reach, const BlockExtent& extent) const {
#pragma unroll
    for (int i = 0; i < Math::kRowsPerWord; ++i) {
      const int row = extent.first_row + lane_id() * Math::kRowsPerWord + i;
      if (last_[i] > 0 && row < extent.count) atomicMax(reach + row, last_[i]);
    }
  }

 private:
  std::array<Word, std::size_t{2} * kFragments> seen_{};
  std::array<int, Math::kRowsPerWord> last_{};
};

/// One warp's way through the layers.
template <class C>
class Walker {
  using Math = typename C::Math;
  using Inputs = HeldPanel<Math, C::kFragments>;

  struct Pair {
    std::array<Weights<Math>, 2> weights;
    std::array<uint4, 2> slots;
    float2 bias;
  };

 public:
  __device__ Walker(const OnChipArguments& a, std::int64_t first_record, unsigned row_block,
                    const Word* shared)
      : a_(a),
        cursor_(a.records, first_record, lane_id() % 4),
        row_block_(row_block),
        in_(shared_address(shared + lane_id() / 4)),
        out_(shared_address(shared + a.buffer_words + lane_id() / 4 * C::kLineWords +
                            lane_id() % 4 * 2)) {}

  /// The pairs and the panels change roles at every step, so that nothing is copied.
  __device__ void run(const BlockExtent& extent) {
    std::array<Pair, 2> pairs{read_pair()};
    std::array<Inputs, 2> panels;
    while (step(pairs[0], pairs[1], panels[0], panels[1]) &&
           step(pairs[1], pairs[0], panels[1], panels[0])) {
    }
    reach_.store(a_.operands.rows.marks, extent);
  }

 private:
  [[nodiscard]] __device__ Pair read_pair() const {
    return {{cursor_.weights(0), cursor_.weights(1)},
            {cursor_.slots(0), cursor_.slots(1)},
            cursor_.bias(1)};
  }

  /// `held` is the second panel of the pair before. Returns false after the last layer.
  __device__ __forceinline__ bool step(const Pair& pair, Pair& next, Inputs& held, Inputs& second) {
    const Word flags = flags_of(pair.slots[0]);
    // ptxas tracks all these loads with one counter, so a wait for any is a wait for all. With the
    // step read from this pair, the next pair's loads cannot start before that wait.
    cursor_.advance(pair.slots[0].z >> kTagShift);
    if constexpr (C::kLoadsEarly) next = read_pair();
    if (flags & kFresh) {
      const auto first = gather(untagged(pair.slots[0]));
      held.hold(first);
      if constexpr (C::kMode == Mode::skipping) held_is_zero_ = all_zero(first);
    }
    const auto gathered = gather(pair.slots[1]);
    if constexpr (C::kMode == Mode::skipping) {
      const bool first_is_zero = held_is_zero_;
      held_is_zero_ = all_zero(gathered);
      if (first_is_zero && held_is_zero_) {
        if constexpr (!C::kLoadsEarly) next = read_pair();
        second = {};
        if (flags & kEndsTile) store({}, tile_of(pair.slots[0]));
        return !(flags & kEndsWork) || end_layer();
      }
    }
    Sums<Math, C::kFragments> sums{};
    held.add_small(pair.weights[0], sums);
    second.hold(gathered);
    second.add_small(pair.weights[1], sums);
    held.add_large(pair.weights[0], sums);
    second.add_large(pair.weights[1], sums);
    if constexpr (!C::kLoadsEarly) next = read_pair();
    if constexpr (C::kMode == Mode::general) {
      carried_.add(sums);
      if (flags & kEndsTile) {
        store(carried_.finish(pair.bias, a_.epilogue), tile_of(pair.slots[0]));
      }
      if (flags & (kEndsTile | kEndsWork)) carried_ = {};
    } else {
      const auto outputs = sums.finish(pair.bias, {a_.epilogue.low, a_.epilogue.high, true});
      if (flags & kEndsTile) store(outputs, tile_of(pair.slots[0]));
    }
    return !(flags & kEndsWork) || end_layer();
  }

  __device__ static bool all_zero(const Gathered<C::kFragments>& inputs) {
    Word any = 0;
#pragma unroll
    for (int n = 0; n < 4 * C::kFragments; ++n) any |= inputs[n % 4][n / 4];
    return __all_sync(kAllLanes, any == 0);
  }

  [[nodiscard]] __device__ Gathered<C::kFragments> gather(const uint4& slots) const {
    const std::array<Word, 4> four{slots.x, slots.y, slots.z, slots.w};
    Gathered<C::kFragments> inputs{};
#pragma unroll
    for (int n = 0; n < 4 * C::kFragments; ++n) {
      const Word slot = four[n / C::kFragments];
      const Word fragment = n % C::kFragments * kFragmentColumns * 4;
      Word& input = inputs[n / C::kFragments][n % C::kFragments];
      if constexpr (C::kCluster) {
#if __CUDA_ARCH__ >= 900
        Word at = in_ + slot % (1U << kRankShift) * C::kLineWords * 4;
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(at) : "r"(slot >> kRankShift));
        asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(input) : "r"(at + fragment));
#endif
      } else {
        asm volatile("ld.shared.u32 %0, [%1];"
                     : "=r"(input)
                     : "r"(in_ + slot * C::kLineWords * 4 + fragment));
      }
    }
    return inputs;
  }

  __device__ void store(const Gathered<C::kFragments>& outputs, int tile) {
    reach_.note(outputs);
#pragma unroll
    for (int i = 0; i < 2 * C::kFragments; ++i) {
      const int upper = i % 2;
      const Word at =
          out_ + 4 * ((tile * 16 + upper * 8) * C::kLineWords + i / 2 * kFragmentColumns);
      asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(at), "r"(outputs[2 * upper][i / 2]),
                   "r"(outputs[2 * upper + 1][i / 2]));
    }
  }

  __device__ bool end_layer() {
    if (a_.scouts.has_turn(row_block_, layer_)) {
      prefetch_to_l2(cursor_.place(kScoutDistance), kScoutedRecords * RecordCursor<Math>::kBytes);
    }
    reach_.end_layer(a_.first_layer + ++layer_);
    const int shift = (layer_ % 2 == 1 ? 4 : -4) * a_.buffer_words;
    in_ += shift;
    out_ -= shift;
    barrier<C::kCluster>();
    return layer_ < a_.layers;
  }

  const OnChipArguments& a_;
  RecordCursor<Math> cursor_;
  unsigned row_block_;
  Word in_;  ///< This lane's place in slot 0, as a shared address.
  Word out_;
  int layer_ = 0;
  bool held_is_zero_ = false;
  Sums<Math, C::kFragments> carried_{};
  Reach<Math, C::kFragments> reach_;
};

template <class C>
__global__ void __launch_bounds__(kOnChipWarps* kWarp, 1)
    on_chip(const __grid_constant__ OnChipArguments a) {
  using Math = typename C::Math;
  extern __shared__ uint4 shared_vectors[];
  auto* const shared = reinterpret_cast<Word*>(shared_vectors);
  // Cones go one after another, so that only one cone's weights need be in L2.
  const unsigned part = C::kCluster ? blockIdx.x % a.parts : blockIdx.x / a.row_blocks;
  const unsigned row_block = C::kCluster ? blockIdx.x / a.parts : blockIdx.x % a.row_blocks;
  const auto window_at = [&](int boundary) {
    const Share share = a.shares[boundary * a.parts + part];
    return BlockExtent{a.first_row + static_cast<int>(row_block) * C::kFragments *
                                         kFragmentColumns * Math::kRowsPerWord,
                       count_of(a.operands.rows), a.tiles + share.first, share.count};
  };
  const BlockExtent first = window_at(0);
  const BlockExtent last = window_at(a.layers);
  const std::int64_t start = a.starts[part * warp_count() + warp_id()];
  if (first.first_row >= first.count) return;

  const Mover<Math, C::kFragments> mover;
  bool nonzero = true;
  if (!C::kCluster && a.sparse.offsets != nullptr) {
    load_sparse<Math, C::kFragments>(a.sparse, first, shared);
  } else {
    nonzero = mover.load(a.operands, first, shared);
  }
  if constexpr (C::kCluster) barrier<true>();
  const bool computes = C::kCluster || __syncthreads_or(nonzero || !a.skips_zeros);
  if (computes) Walker<C>(a, start, row_block, shared).run(first);
  mover.store(a.operands.out, last, computes ? shared + a.layers % 2 * a.buffer_words : nullptr);
}

void run_blocks(const Queue& queue, const OnChipCall& call, const OnChipLaunch& own,
                const Operands& operands) {
  const OnChipStep& step = call.step;
  const OnChipShape& shape = step.shape;
  const int fragments = own.fragments;
  const auto row_blocks = static_cast<int>(own.row_blocks);
  const std::int64_t boundary = call.first;
  const OnChipArguments arguments{
      .records = step.records.in(call.image),
      .starts = step.starts.in(call.image) + boundary * shape.parts * shape.warps,
      .shares = step.shares.in(call.image) + boundary * shape.parts,
      .tiles = step.tiles.in(call.image),
      .epilogue = step.epilogue,
      .first_row = static_cast<int>(own.first_row),
      .first_layer = call.step_layer + call.first,
      .layers = call.end - call.first,
      .parts = static_cast<unsigned>(shape.parts),
      .row_blocks = static_cast<unsigned>(row_blocks),
      .buffer_words = shape.slots * line_words(fragments),
      .scouts = Scouts::among(row_blocks),
      .skips_zeros = call.keeps_zero,
      .sparse = call.sparse,
      .operands = operands};
  const Grid grid{.blocks = std::int64_t{row_blocks} * shape.parts,
                  .threads = shape.warps * kWarp,
                  .shared_bytes = shape.shared_bytes(fragments),
                  .cluster = shape.cluster ? shape.parts : 1};
  const bool skips = call.keeps_zero && !shape.cluster &&
                     step.target.config.skip_zeros.value_or(call.expects_zeros) != 0;
  with_tile_math(queue.target, [&]<class Math>(Math) {
    with_constant<1, 2, 3>(fragments, [&](auto kFragments) {
      with_constant<false, true>(shape.cluster, [&](auto kCluster) {
        auto* kernel = on_chip<Config<Math, kFragments, kCluster, Mode::general>>;
        // FMA is bound by its shuffles, beside which the other modes would save little.
        if constexpr (!std::is_same_v<Math, StrictFp32>) {
          if (step.plain) kernel = on_chip<Config<Math, kFragments, kCluster, Mode::plain>>;
          if (step.plain && skips)
            kernel = on_chip<Config<Math, kFragments, false, Mode::skipping>>;
        }
        launch(queue, grid, kernel, arguments);
      });
    });
  });
}

}  // namespace

void run_on_chip(const Queue& queue, const OnChipCall& call, const Operands& operands) {
  const OnChipStep& step = call.step;
  const auto run = step.shape.split == Split::none ? run_blocks : run_split;
  for (const OnChipLaunch& own :
       choose_launches(step.shape, call.end - call.first, operands.rows.bound, step.target)) {
    if (own.row_blocks > 0) run(queue, call, own, operands);
  }
}

}  // namespace sparseline::cuda
