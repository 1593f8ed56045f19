// The tiles of one layer, with activations in the device's memory. A warp takes a run of tiles for
// a strip of rows. Neighbouring warps take neighbouring strips, and share the weights through L1.

#include "backends/cuda/kernels/tile.cuh"
#include "core/numbers.hpp"
#include "plan/gpu/cost.hpp"

namespace sparseline::cuda {
namespace {

constexpr int kWarpsPerBlock = 4;

struct Arguments {
  const gpu::Run* runs;
  const std::byte* records;
  plan::Activation activation;
  int layer;
  unsigned run_count;
  unsigned strips_per_group;
  Transfer transfer;
};

/// Reads a lane's consecutive rows of any slot: as one vector, or one by one across gaps.
template <class Math, int kWords, bool kGapped>
class Source {
 public:
  __device__ Source(const Transfer& transfer, int first_row, int count)
      : line_bytes_(sizeof(typename Math::Element) << transfer.in.shift) {
#pragma unroll
    for (int i = 0; i < kStarts; ++i) {
      const int place = kGapped ? place_of(transfer.live, min(first_row + i, count - 1)) : first_row;
      starts_[i] = address<Math, const std::byte>(transfer.in, place, 0);
    }
  }

  __device__ void gather(const uint4& slots, Gathered<kWords>& inputs) const {
    const auto four = untagged(slots);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::size_t offset = std::size_t{four[i]} * line_bytes_;
      if constexpr (kGapped) {
#pragma unroll
        for (int row = 0; row < kStarts; ++row) {
          const Word bits = *reinterpret_cast<const typename Math::Bits*>(starts_[row] + offset);
          Word& word = inputs[i][row / Math::kRowsPerWord];
          word = row % Math::kRowsPerWord == 0 ? bits : word | bits << 16U;
        }
      } else if constexpr (kWords == 4) {
        const uint4 vector = __ldcg(reinterpret_cast<const uint4*>(starts_[0] + offset));
        inputs[i] = {{vector.x, vector.y, vector.z, vector.w}};
      } else {
        const uint2 vector = __ldcg(reinterpret_cast<const uint2*>(starts_[0] + offset));
        inputs[i] = {{vector.x, vector.y}};
      }
    }
  }

 private:
  static constexpr int kStarts = kGapped ? kWords * Math::kRowsPerWord : 1;

  std::array<const std::byte*, kStarts> starts_;
  unsigned line_bytes_;
};

/// Bit i of `seen` stands for row i of a lane's two pieces of the strip.
template <class Math, int kWords>
__device__ void note_live(const Gathered<kWords>& outputs, Word& seen) {
#pragma unroll
  for (int i = 0; i < 2 * kWords * Math::kRowsPerWord; ++i) {
    const int piece = i / (kWords * Math::kRowsPerWord);
    const int w = i / Math::kRowsPerWord % kWords;
    if (Math::is_nonzero(outputs[piece][w] | outputs[2 + piece][w], i % Math::kRowsPerWord)) seen |= 1U << i;
  }
}

template <class Math, int kWords, bool kGapped>
__global__ void __launch_bounds__(kWarpsPerBlock* gpu::kWarp, kGapped ? 3 : 4) streamed(const Arguments a) {
  constexpr int kLaneRows = kWords * Math::kRowsPerWord;
  const int g = lane_id() / 4;
  const int t = lane_id() % 4;
  const unsigned warp = blockIdx.x * kWarpsPerBlock + warp_id();
  const unsigned task = warp / a.strips_per_group;
  const gpu::Run& run = a.runs[task % a.run_count];
  const int strip = static_cast<int>(task / a.run_count * a.strips_per_group + warp % a.strips_per_group) * 8 * kLaneRows;

  const uint4 first_panel = __ldg(reinterpret_cast<const uint4*>(&run.slots) + t);
  const int first_tile = run.first_tile;
  RecordStream<Math, 1> records(a.records + std::int64_t{run.first_record} * Record<Math>::kBytes);
  wait_for_previous_kernel();
  const int count = count_of(a.transfer.live);
  if (strip >= count) return;

  // Column g is piece g / 2 + 4 (g % 2) of the strip, so that four lanes store adjacent pieces.
  const Source<Math, kWords, kGapped> source(a.transfer, strip + (g / 2 + 4 * (g % 2)) * kLaneRows, count);
  const unsigned line_bytes = sizeof(typename Math::Element) << a.transfer.out.shift;
  auto* const out = address<Math, std::byte>(a.transfer.out, strip + t * kLaneRows, first_tile * 16 + g);
  Gathered<kWords> arriving;
  source.gather(first_panel, arriving);
  Tile<Math, kWords> tile;
  Word seen = 0;
  records.walk([&](const Record<Math>& record) {
    const Word flags = record.flags();
    if (flags & gpu::kFresh) tile.hold(arriving);
    if (flags & gpu::kGathersAhead) source.gather(record.slots, arriving);
    tile.multiply(record);
    if (flags & gpu::kEndsTile) {
      const auto outputs = finish(tile, record.bias, a.activation);
      note_live<Math>(outputs, seen);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        auto* const line = out + std::size_t{line_bytes} * (record.tile() * 16 + i / 2 * 8);
        reinterpret_cast<Words<kWords>*>(line)[i % 2 * 4] = outputs[i];
      }
    }
    return !(flags & gpu::kEndsWork);
  });

#pragma unroll
  for (int other = 4; other < gpu::kWarp; other *= 2) seen |= __shfl_xor_sync(kAllLanes, seen, other);
  for (int i = g; i < 2 * kLaneRows; i += 8) {
    const int row = strip + (t + i / kLaneRows * 4) * kLaneRows + i % kLaneRows;
    if ((seen >> i & 1U) != 0 && row < count) a.transfer.live.reach[row] = a.layer + 1;
  }
}

}  // namespace

void run_streamed(const Context& context, const LayerCall& call, const Transfer& transfer) {
  const gpu::Target& target = context.target;
  const int words = gpu::choose_lane_words(transfer.live.bound, target);
  const int strip_rows = 8 * words * target.rows_per_word();
  const int strips = ceil_div(transfer.live.bound, strip_rows);
  const int per_group = std::min(strips, ceil_div(target.choices.group_rows.value_or(1 << 30), strip_rows));
  const Arguments arguments{call.step.run_table.in(call.image), call.step.records.in(call.image),
                            call.step.activation, call.layer, static_cast<unsigned>(call.step.runs),
                            static_cast<unsigned>(per_group), transfer};
  const Grid grid{.blocks = ceil_div(std::int64_t{round_up(strips, per_group)} * call.step.runs, kWarpsPerBlock),
                  .threads = kWarpsPerBlock * gpu::kWarp,
                  .overlaps = true};
  const bool gapped = transfer.live.gapped != nullptr || 1 << transfer.in.shift < strip_rows;
  with_precision(context, [&]<class Math>(Math) {
    with_constant<2, 4>(words, [&](auto kWords) {
      launch(context, grid, gapped ? streamed<Math, kWords, true> : streamed<Math, kWords, false>, arguments);
    });
  });
}

}  // namespace sparseline::cuda
