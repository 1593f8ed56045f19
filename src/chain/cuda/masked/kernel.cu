// One layer on masked rows. A warp takes one tile for a group of rows: it lists those in which an
// input of the tile is not zero, and multiplies them 32 at a time. The rows are the tensor cores'
// A operand here, so that a lane loads and stores 16 bytes of a piece.

#include "chain/cuda/masked/masked.hpp"
#include "kernels/cuda/tf32.cuh"

namespace sparseline::cuda {
namespace {

constexpr int kMaskedWarps = 4;
constexpr int kLaneRows = 4;  ///< Lane 4g + t has rows g, g + 8, g + 16 and g + 24 of a round.

struct MaskedArguments {
  const std::int32_t* sources;
  const MaskedBlock* blocks;
  const float* bias;
  Epilogue epilogue;
  int panels;
  MaskedRows in;
  MaskedRows out;
  Word* marked;
  RowSet rows;
  /// Cutting the inputs also puts them in adjacent registers. With a constant, ptxas would leave
  /// the cut to the tensor cores, and move them there again for every product.
  Word tf32_bits = kTf32Bits;
};

/// One warp's part of shared memory.
struct Lists {
  std::array<std::uint16_t, std::size_t{kWarp} * kWarp> rows;
  std::array<std::array<MaskWord, kWarp>, kMostMaskedPanels> inputs;
  std::array<std::int64_t, kMostMaskedPanels> first_pieces;
  std::array<Word, kWarp> outputs;
};

/// The sum of `own` over the lanes before this one.
__device__ int sum_before(int own) {
  int sum = own;
#pragma unroll
  for (int apart = 1; apart < kWarp; apart *= 2) {
    const int other = __shfl_up_sync(kAllLanes, sum, apart);
    if (lane_id() >= apart) sum += other;
  }
  return sum - own;
}

/// A lane's quarter of one piece in each of its rows.
using Quarters = std::array<uint4, kLaneRows>;

/// [16 rows][8 columns]
using RoundSums = std::array<std::array<std::array<float, 4>, 2>, 2>;

class MaskedWarp {
 public:
  __device__ MaskedWarp(const MaskedArguments& a, int group, int tile, Lists& lists)
      : a_(a),
        group_(group),
        tile_(tile),
        lists_(lists),
        source_(__ldg(a.sources + tile * a.panels + min(lane_id(), a.panels - 1))) {}

  __device__ void run() {
    const int count = list_rows();
    for (int first = 0; first < count; first += kWarp) {
#pragma unroll
      for (int j = 0; j < kLaneRows; ++j) {
        const int place = first + lane_id() / 4 + 8 * j;
        rows_[j] = place < count ? lists_.rows[place] : -1;
      }
      RoundSums sums{};
      for (int panel = 0; panel < a_.panels; panel += 2) add_pair(panel, sums);
      store(sums);
    }
    __syncwarp();
    write_masks(lists_.outputs[lane_id()]);
  }

 private:
  __device__ int list_rows() {
    Word wanted = 0;
#pragma unroll 2
    for (int panel = 0; panel < a_.panels; ++panel) {
      const MaskWord* const words = a_.in.masks + a_.in.first_word(group_, source(panel));
      const MaskWord word = lane_id() < a_.in.words() ? words[lane_id()] : MaskWord{};
      lists_.inputs[panel][lane_id()] = word;
      wanted |= word.rows;
    }
    if (lane_id() < a_.panels) {
      lists_.first_pieces[lane_id()] = a_.in.first_piece(group_, source_);
    }
    lists_.outputs[lane_id()] = 0;
    int place = sum_before(__popc(wanted));
    for (; wanted != 0; wanted &= wanted - 1) {
      lists_.rows[place++] = lane_id() * kWarp + __ffs(static_cast<int>(wanted)) - 1;
    }
    __syncwarp();
    return __shfl_sync(kAllLanes, place, kWarp - 1);
  }

  [[nodiscard]] __device__ int source(int panel) const {
    return __shfl_sync(kAllLanes, source_, panel);
  }

  [[nodiscard]] __device__ Quarters gather(int panel) const {
    const uint4* const pieces = reinterpret_cast<const uint4*>(a_.in.pieces) +
                                4 * lists_.first_pieces[panel] + lane_id() % 4;
    Quarters quarters{};
#pragma unroll
    for (int j = 0; j < kLaneRows; ++j) {
      const auto row = static_cast<unsigned>(rows_[j]);
      const MaskWord word = lists_.inputs[panel][row / kWarp % kWarp];
      const Word bit = 1U << row % kWarp;
      const unsigned piece = word.before + __popc((word.rows | gaps_) & (bit - 1));
      if (rows_[j] >= 0 && (word.rows & bit) != 0) quarters[j] = pieces[4 * piece];
    }
    return quarters;
  }

  /// In the on-chip kernel's order: the small products of both panels, and then the large ones.
  __device__ void add_pair(int first_panel, RoundSums& sums) const {
    const std::array inputs{gather(first_panel), gather(first_panel + 1)};
    const auto* const blocks =
        reinterpret_cast<const uint4*>(a_.blocks + std::int64_t{tile_} * a_.panels + first_panel);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::array weights{__ldg(blocks + half * kWarp + lane_id()),
                               __ldg(blocks + (2 + half) * kWarp + lane_id())};
      std::array<std::array<float, 4>, 2> own{};
      const auto for_steps = [&](auto multiply) {
#pragma unroll
        for (int n = 0; n < 8; ++n) {
          const int panel = n / 4;
          const bool later = n / 2 % 2 == 1;
          const uint4 top = inputs[panel][2 * (n % 2)];
          const uint4 bottom = inputs[panel][2 * (n % 2) + 1];
          const uint4 w = weights[panel];
          multiply(later ? uint4{top.z, bottom.z, top.w, bottom.w}
                         : uint4{top.x, bottom.x, top.y, bottom.y},
                   later ? uint2{w.z, w.w} : uint2{w.x, w.y}, own[n % 2]);
        }
      };
      const Word bits = a_.tf32_bits;
      const auto upper_of = [&](const uint4& x) {
        return uint4{x.x & bits, x.y & bits, x.z & bits, x.w & bits};
      };
      for_steps([&](const uint4& x, const uint2& w, auto& sum) {
        multiply_tf32(tf32_rest(x, bits), w, sum);
        multiply_tf32(upper_of(x), {tf32_rest(w.x), tf32_rest(w.y)}, sum);
      });
      for_steps(
          [&](const uint4& x, const uint2& w, auto& sum) { multiply_tf32(upper_of(x), w, sum); });
#pragma unroll
      for (int n = 0; n < 8; ++n) sums[n / 4][half][n % 4] += own[n / 4][n % 4];
    }
  }

  __device__ void store(const RoundSums& sums) {
    const float4 bias = __ldg(reinterpret_cast<const float4*>(a_.bias) + 4 * tile_ + lane_id() % 4);
    uint4* const pieces = reinterpret_cast<uint4*>(a_.out.pieces) +
                          4 * a_.out.first_piece(group_, tile_) + lane_id() % 4;
    const Word own_bit = 1U << lane_id() / 4 * 4;
#pragma unroll
    for (int j = 0; j < kLaneRows; ++j) {
      const auto output = [&](int i, float own_bias) {
        return __float_as_uint(
            activate(sums[j / 2][i / 2][j % 2 * 2 + i % 2], own_bias, a_.epilogue));
      };
      const uint4 four{output(0, bias.x), output(1, bias.y), output(2, bias.z), output(3, bias.w)};
      Word kept = __ballot_sync(
          kAllLanes, rows_[j] >= 0 && Fp32::is_nonzero(four.x | four.y | four.z | four.w, 0));
      kept |= kept >> 1U;
      kept = (kept | kept >> 2U) & 0x11111111U;  // A bit for each four lanes.
      if ((kept & own_bit) != 0) {
        pieces[4 * (stored_ + __popc(kept & (own_bit - 1)))] = four;
        if (lane_id() % 4 == 0) atomicOr(&lists_.outputs[rows_[j] / kWarp], 1U << rows_[j] % kWarp);
      }
      stored_ += __popc(kept);
    }
  }

  /// Of all the tiles that find a row alive, only the first marks it.
  __device__ void write_masks(Word rows) const {
    const auto before = static_cast<Word>(sum_before(__popc(rows)));
    if (lane_id() >= a_.out.words()) return;
    a_.out.masks[a_.out.first_word(group_, tile_) + lane_id()] = {rows, before};
    const int word = group_ * a_.out.words() + lane_id();
    if (rows == 0 || (rows & ~a_.marked[word]) == 0) return;
    for (rows &= ~atomicOr(a_.marked + word, rows); rows != 0; rows &= rows - 1) {
      a_.rows.marks[word * kWarp + __ffs(static_cast<int>(rows)) - 1] = a_.rows.mark;
    }
  }

  const MaskedArguments& a_;
  int group_;
  int tile_;
  Lists& lists_;
  int source_;  ///< Of the panel that has this lane's number.
  std::array<int, kLaneRows> rows_{};
  int stored_ = 0;
  Word gaps_ = a_.in.packed ? 0 : ~0U;  ///< The rows that take a place without a piece.
};

__global__ void __launch_bounds__(kMaskedWarps* kWarp, 4)
    multiply_masked(const __grid_constant__ MaskedArguments a) {
  __shared__ std::array<Lists, kMaskedWarps> lists;
  const unsigned task = blockIdx.x * kMaskedWarps + warp_id();
  const auto group = static_cast<int>(task / a.out.tiles);
  MaskedWarp warp(a, group, static_cast<int>(task % a.out.tiles), lists[warp_id()]);
  wait_for_previous_kernel();
  if (group < a.out.groups()) warp.run();
}

}  // namespace

void run_masked(const Queue& queue, const MaskedCall& call) {
  const MaskedLayer& layer = call.layer;
  const MaskedArguments arguments{layer.sources.in(call.image),
                                  layer.blocks.in(call.image),
                                  layer.bias.in(call.image),
                                  layer.epilogue,
                                  layer.panels,
                                  call.in,
                                  call.out,
                                  call.marked,
                                  call.rows};
  const Grid grid{.blocks = ceil_div(std::int64_t{call.out.groups()} * layer.tiles, kMaskedWarps),
                  .threads = kMaskedWarps * kWarp,
                  .overlaps = true};
  launch(queue, grid, multiply_masked, arguments);
}

}  // namespace sparseline::cuda
