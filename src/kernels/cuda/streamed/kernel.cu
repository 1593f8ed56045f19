// The tiles of one layer, with activations in the device's memory. A warp takes a run of tiles for
// a strip of rows. Neighbouring warps take neighbouring strips, and share the weights through L1.

#include <cuda_pipeline.h>

#include "core/numbers.hpp"
#include "kernels/cuda/streamed/streamed.hpp"
#include "kernels/cuda/tile.cuh"

namespace sparseline::cuda::streamed {
namespace {

constexpr int kWarpsPerBlock = 4;
constexpr int kStreamedThreads = kWarpsPerBlock * kWarp;

struct StreamedArguments {
  const Run* runs;
  const std::byte* records;
  Epilogue epilogue;
  unsigned run_count;
  unsigned strips;
  Operands operands;
  bool single_tiles;  ///< The runs are those of Streamed::single_tiles.
  bool stays_in_l2;   ///< Whether the outputs fit there.
};

template <class Math>
struct Record {
  Weights<Math> weights;
  uint4 slots;
  float2 bias;

  __device__ explicit Record(RecordCursor<Math>& cursor)
      : weights(cursor.weights(0)), slots(cursor.slots(0)), bias(cursor.bias(0)) {
    cursor.advance(1);
  }
};

template <int kWords>
constexpr int kQueueBytes = kPanelsAhead * 4 * kStreamedThreads * sizeof(Words<kWords>);

/// A warp's queue of panels on their way from memory. It lies in shared memory, not in registers,
/// so that several panels are in flight and the warp can wait for the oldest alone.
///
/// A strip's line is eight pieces. Lane 8t + p asks for piece p of the inputs `slots[t]`, so that
/// neighbouring lanes read neighbouring bytes.
template <class Math, int kWords, bool kGapped>
class PanelQueue {
 public:
  __device__ PanelQueue(const Operands& operands, int strip, int count, void* shared, bool evicts)
      : line_bytes_(sizeof(typename Math::Element) << operands.in.shift),
        cells_(static_cast<Piece*>(shared) + warp_id() * kWarp) {
    const int first_row = strip + lane_id() % 8 * kPieceRows;
#pragma unroll
    for (int i = 0; i < kStarts; ++i) {
      const int place =
          kGapped ? place_of(operands.rows, min(first_row + i, count - 1)) : first_row;
      starts_[i] = address<Math, const std::byte>(operands.in, place, 0);
    }
    // Inputs are not needed again, so L2 should keep the outputs for the next layer instead.
    if (evicts) {
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy_));
    } else {
      asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy_));
    }
  }

  [[nodiscard]] __device__ static int own_list() { return lane_id() / 8; }

  /// Every pop() is followed by a push(), with or without a panel to ask for.
  __device__ void push(const uint4& slots, Word flags) {
    if (flags & kGathersAhead) {
      const uint4 plain = untagged(slots);
      const std::array<Word, 4> four{plain.x, plain.y, plain.z, plain.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        request(cell(i, own_list(), lane_id() % 8), std::size_t{four[i]} * line_bytes_);
      }
    }
    __pipeline_commit();
    turn_ = (turn_ + 1) % kPanelsAhead;
  }

  /// Column g is piece g / 2 + 4 (g % 2), so that four lanes end up with adjacent pieces to store.
  __device__ Gathered<kWords> pop() const {
    const int g = lane_id() / 4;
    __pipeline_wait_prior(kPanelsAhead - 1);
    __syncwarp();
    Gathered<kWords> inputs;
#pragma unroll
    for (int i = 0; i < 4; ++i) inputs[i] = *cell(i, lane_id() % 4, g / 2 + 4 * (g % 2));
    __syncwarp();
    return inputs;
  }

 private:
  using Piece = Words<kWords>;
  static constexpr int kPieceRows = kWords * Math::kRowsPerWord;

  /// A piece is one vector, unless there are gaps between its rows.
  static constexpr int kStarts = kGapped ? kPieceRows : 1;

  /// Pieces are swizzled so that both ways of access use every bank.
  [[nodiscard]] __device__ Piece* cell(int input, int list, int piece) const {
    return cells_ + (turn_ * 4 + input) * kStreamedThreads + 8 * list + (piece ^ list);
  }

  __device__ void request(Piece* to, std::size_t offset) const {
    if constexpr (kGapped && kIsFp16<Math>) {
      // Two bytes are too few for an asynchronous copy.
      const auto half = [&](int row) -> Word {
        return *reinterpret_cast<const std::uint16_t*>(starts_[row] + offset);
      };
#pragma unroll
      for (int w = 0; w < kWords; ++w) (*to)[w] = half(2 * w) | half(2 * w + 1) << 16U;
    } else if constexpr (!kGapped && kWords == 4) {
      asm volatile(
          "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
          "l"(starts_[0] + offset), "l"(policy_)
          : "memory");
    } else {
#pragma unroll
      for (int i = 0; i < kStarts; ++i) {
        __pipeline_memcpy_async(&(*to)[i], starts_[i] + offset, sizeof *to / kStarts);
      }
    }
  }

  std::array<const std::byte*, kStarts> starts_;
  unsigned line_bytes_;
  Piece* cells_;
  std::uint64_t policy_ = 0;
  int turn_ = 0;
};

/// Bit i of `seen` stands for row i of a lane's two pieces of the strip.
template <class Math, int kWords>
__device__ void note_live(const Gathered<kWords>& outputs, Word& seen) {
#pragma unroll
  for (int i = 0; i < 2 * kWords * Math::kRowsPerWord; ++i) {
    const int piece = i / (kWords * Math::kRowsPerWord);
    const int w = i / Math::kRowsPerWord % kWords;
    if (Math::is_nonzero(outputs[piece][w] | outputs[2 + piece][w], i % Math::kRowsPerWord)) {
      seen |= 1U << i;
    }
  }
}

template <class Math, int kWords, bool kGapped>
__global__ void __launch_bounds__(kStreamedThreads, 4) multiply(const StreamedArguments a) {
  extern __shared__ uint4 shared_vectors[];
  using Panels = PanelQueue<Math, kWords, kGapped>;
  constexpr int kLaneRows = kWords * Math::kRowsPerWord;
  const int g = lane_id() / 4;
  const int t = lane_id() % 4;
  const unsigned warp = blockIdx.x * kWarpsPerBlock + warp_id();
  const Run& run = a.runs[min(warp / a.strips, a.run_count - 1)];
  const int strip = static_cast<int>(warp % a.strips) * 8 * kLaneRows;

  std::array<uint4, kPanelsAhead> first_panels;
#pragma unroll
  for (int i = 0; i < kPanelsAhead; ++i) {
    first_panels[i] = __ldg(reinterpret_cast<const uint4*>(&run.panels[i]) + Panels::own_list());
  }
  const int first_tile = run.first_tile;
  RecordCursor<Math> cursor(a.records, run.first_record, Panels::own_list());
  Record<Math> next(cursor);
  wait_for_previous_kernel();
  const int count = count_of(a.operands.rows);
  if (strip >= count || warp / a.strips >= a.run_count) return;

  Panels queue(a.operands, strip, count, shared_vectors, a.stays_in_l2);
  const unsigned line_bytes = sizeof(typename Math::Element) << a.operands.out.shift;
  auto* const out =
      address<Math, std::byte>(a.operands.out, strip + t * kLaneRows, first_tile * 16 + g);
#pragma unroll
  for (int i = 0; i < kPanelsAhead; ++i) {
    queue.push(first_panels[i], flags_of(first_panels[i]));
  }
  HeldPanel<Math, kWords> panel;
  Sums<Math, kWords> small{};
  Sums<Math, kWords> large{};
  Word seen = 0;
  for (Word flags = 0; !(flags & kEndsWork);) {
    const Record<Math> record = next;
    flags = flags_of(record.slots);
    if (a.single_tiles) {
      flags = kFresh | ((flags & kEndsTile) != 0 ? kEndsTile | kEndsWork : 0);
    }
    next = Record<Math>(cursor);
    if (flags & kFresh) {
      panel.hold(queue.pop());
      queue.push(record.slots, flags);
    }
    panel.add_small(record.weights, small);
    panel.add_large(record.weights, large);
    if (flags & kEndsTile) {
      if constexpr (!kIsFp16<Math>) large.add(small);
      const auto outputs = large.finish(record.bias, a.epilogue);
      small = large = {};
      note_live<Math>(outputs, seen);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        auto* const line = out + std::size_t{line_bytes} * (tile_of(record.slots) * 16 + i / 2 * 8);
        reinterpret_cast<Words<kWords>*>(line)[i % 2 * 4] = outputs[i];
      }
    }
  }

#pragma unroll
  for (int other = 4; other < kWarp; other *= 2) {
    seen |= __shfl_xor_sync(kAllLanes, seen, other);
  }
  if (a.operands.rows.marks == nullptr) return;
  for (int i = g; i < 2 * kLaneRows; i += 8) {
    const int row = strip + (t + i / kLaneRows * 4) * kLaneRows + i % kLaneRows;
    if ((seen >> i & 1U) != 0 && row < count) a.operands.rows.marks[row] = a.operands.rows.mark;
  }
}

}  // namespace

void enqueue(const Streamed& kernel, const Call& call) {
  const Target& target = kernel.target;
  const Queue queue{call.stream, target};
  const Operands& operands = call.operands;
  const int words = kernel.lane_words(operands.rows.bound);
  const int strip_rows = kFragmentColumns * words * target.rows_per_word();
  const std::int64_t strips = kernel.strips(operands.rows.bound);
  const Runs& runs = kernel.runs_for(operands.rows.bound);
  const StreamedArguments arguments{runs.table.in(call.image),
                                    kernel.records.in(call.image),
                                    kernel.epilogue,
                                    static_cast<unsigned>(runs.count),
                                    static_cast<unsigned>(strips),
                                    operands,
                                    &runs == &kernel.single_tiles,
                                    stays_in_l2(operands.out.width, operands.rows.bound, target)};
  const std::int64_t blocks = ceil_div(strips * runs.count, kWarpsPerBlock);
  const bool gapped = operands.rows.gather != nullptr || 1 << operands.in.shift < strip_rows;
  with_tile_math(queue.target, [&]<class Math>(Math) {
    with_constant<2, 4>(words, [&](auto kWords) {
      const Grid grid{.blocks = blocks,
                      .threads = kStreamedThreads,
                      .shared_bytes = kQueueBytes<kWords>,
                      .overlaps = true};
      launch(queue, grid, gapped ? multiply<Math, kWords, true> : multiply<Math, kWords, false>,
             arguments);
    });
  });
}

}  // namespace sparseline::cuda::streamed
