#include <utility>

#include "core/numbers.hpp"
#include "kernels/cpu/bitmap/bitmap.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bitmap/kernel_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/cpu/bitmap/chunk-inl.hpp"
#include "kernels/cpu/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

using bitmap::Packed;

constexpr int kBytesAhead = 1024;

const std::uint8_t* values_of(const Packed& packed, std::int64_t tile) {
  return reinterpret_cast<const std::uint8_t*>(&packed.values[packed.tile_start[tile]]);
}

/// To L1, or with 2 to L2.
template <int kLocality = 3>
HWY_INLINE void prefetch(const Bits* bits) {
  __builtin_prefetch(bits->data(), 0, kLocality);
  __builtin_prefetch(bits->data() + kTile / 2, 0, kLocality);
}

/// For one row, the vectors lie across the outputs. Several tiles hide the latency of FMA, and
/// their streams that of memory.
template <class Decoder, int kTiles>
HWY_INLINE void sum_tiles(const Packed& packed, std::int64_t first_tile, const float* in,
                          float* out) {
  const typename Decoder::Floats floats;
  constexpr int kSums = Decoder::kVectors * Decoder::kInputs;
  std::array<typename Decoder::Vector, std::size_t{kTiles} * kSums> sums;
  // Unless these two loops are unrolled, GCC keeps both arrays in memory throughout.
#pragma GCC unroll 32
  for (int i = 0; i < kTiles * kSums; ++i) sums[i] = hn::Zero(floats);
  std::array<const std::uint8_t*, kTiles> values;
#pragma GCC unroll 4
  for (int tile = 0; tile < kTiles; ++tile) values[tile] = values_of(packed, first_tile + tile);
  const std::int64_t chunks = packed.chunks;
  const Bits* bits = &packed.bits[first_tile * chunks];
  std::array<float, kChunk> padded{};
  for (std::int64_t first = 0; first < packed.layer.inputs; first += kChunk, ++bits) {
    const float* inputs = in + first;
    if (first + kChunk > packed.layer.inputs) {
      std::copy(inputs, in + packed.layer.inputs, padded.begin());
      inputs = padded.data();
    }
    for (int tile = 0; tile < kTiles; ++tile) prefetch(bits + tile * chunks + 4);
    for (int field = 0; field < Decoder::kFields; ++field, inputs += Decoder::kInputs * kTile) {
#pragma GCC unroll 2
      for (int word = 0; word < kTile; ++word) {
#pragma GCC unroll 4
        for (int tile = 0; tile < kTiles; ++tile) {
          if (word % 2 == 0) hwy::Prefetch(values[tile] + kBytesAhead);
          Decoder::step(bits[tile * chunks], field, word, values[tile],
                        [&](int input, int vector, auto weights) HWY_ATTR {
                          auto& sum = sums[tile * kSums + vector * Decoder::kInputs + input];
                          sum = hn::MulAdd(weights, hn::Set(floats, inputs[input * kTile + word]),
                                           sum);
                        });
        }
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kTiles * Decoder::kVectors; ++i) {
    const auto sum = Decoder::kInputs == 1 ? sums[i]
                                           : hn::Add(sums[i * Decoder::kInputs],
                                                     sums[(i + 1) * Decoder::kInputs - 1]);
    hn::StoreU(sum, floats, out + first_tile * kTile + i * Decoder::kLanes);
  }
}

template <class Decoder>
std::uint64_t run_row(const Packed& packed, const Part& part, const float* in, float* out) {
  constexpr int kTilesAtOnce = std::max(1, bitmap::kMostRowTiles / Decoder::kVectors);
  std::int64_t tile = part.first_slot / kTile;
  for (; tile + kTilesAtOnce <= part.end_slot / kTile; tile += kTilesAtOnce) {
    sum_tiles<Decoder, kTilesAtOnce>(packed, tile, in, out);
  }
  for (; tile < part.end_slot / kTile; ++tile) sum_tiles<Decoder, 1>(packed, tile, in, out);
  return finish_in_place(RowLine{}, packed.layer, part.first_slot, part.end_slot, out);
}

/// What is needed next. It is asked for a little at each output, since all at once would hold up
/// the work. The values are taken to be as many as those at hand.
struct Upcoming {
  static constexpr int kLineFloats = 16;  ///< In a cache line.

  const std::uint8_t* of_next_tile;
  const std::uint8_t* of_next_chunk;
  std::int64_t bytes_per_output;
  const float* inputs;  ///< This tile's share of the next chunk's, in one block.

  HWY_INLINE void prefetch(int output) const {
    __builtin_prefetch(inputs + std::int64_t{output} * kLineFloats, 0, 2);
    for (const int line : {0, 64}) {
      __builtin_prefetch(of_next_tile + output * bytes_per_output + line);
      __builtin_prefetch(of_next_chunk + output * bytes_per_output + line + 64, 0, 2);
    }
  }
};

/// Adds each output's edges to its sums in all the blocks, one input after another. `in` has the
/// chunk's inputs as [input][block].
template <class Line, int kBlocks, class Weights>
HWY_NOINLINE void add_edges(const Weights& weights, const Bits& inputs_of, const float* in,
                            const Blocks& blocks, std::int64_t first_slot,
                            const Upcoming& upcoming) {
  std::array<float*, kBlocks> out;
  for (int i = 0; i < kBlocks; ++i) out[i] = blocks.out[i] + first_slot * Line::kRows;
  for (int output = 0; output < kTile; ++output) {
    std::array<Line, kBlocks> sums;
#pragma GCC unroll 4
    for (int i = 0; i < kBlocks; ++i) sums[i] = Line::load(out[i], output);
    upcoming.prefetch(output);
    for (std::uint64_t rest = inputs_of[output]; rest != 0; rest &= rest - 1) {
      const std::size_t input = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
      const auto weight = hn::Set(typename Line::Tag(), weights.weight(input, output));
      const float* lines = in + input * kBlocks * Line::kRows;
      asm("" : "+r"(lines));  // Keeps the compiler from an addition for each block.
#pragma GCC unroll 4
      for (int i = 0; i < kBlocks; ++i) sums[i].add_product(weight, Line::load(lines, i));
    }
#pragma GCC unroll 4
    for (int i = 0; i < kBlocks; ++i) sums[i].store(out[i], output);
  }
}

/// By the number of blocks, from 1.
template <class Line, class Weights>
constexpr std::array kEdgeAdders{add_edges<Line, 1, Weights>, add_edges<Line, 2, Weights>,
                                 add_edges<Line, 3, Weights>, add_edges<Line, 4, Weights>};

/// The same sums for one block and some outputs, with the zeros too.
template <class Line, int kFirst, int kEnd>
HWY_INLINE void add_dense(const Expanded& weights, int inputs, const float* in, float* out) {
  std::array<Line, kEnd - kFirst> sums;
#pragma GCC unroll 8
  for (int j = kFirst; j < kEnd; ++j) sums[j - kFirst] = Line::load(out, j);
  for (int k = 0; k < inputs; ++k) {
    const auto input = Line::load(in, k);
#pragma GCC unroll 8
    for (int j = kFirst; j < kEnd; ++j) {
      sums[j - kFirst].add_product(hn::Set(typename Line::Tag(), weights[k][j]), input);
    }
  }
#pragma GCC unroll 8
  for (int j = kFirst; j < kEnd; ++j) sums[j - kFirst].store(out, j);
}

template <class Line>
HWY_NOINLINE void add_expanded(const Expanded& weights, int inputs, const Blocks& blocks,
                               std::int64_t first_input, std::int64_t first_slot) {
  for (std::size_t i = 0; i < blocks.in.size(); ++i) {
    for_register_tiles([&]<int kFirst, int kEnd>() HWY_ATTR {
      add_dense<Line, kFirst, kEnd>(weights, inputs, blocks.in[i] + first_input * Line::kRows,
                                    blocks.out[i] + first_slot * Line::kRows);
    });
  }
}

/// Copies a chunk's inputs as [input][block]. Where they lie, an input's lines all fall in the same
/// sets of L1, and each needs an address of its own.
template <class Line>
HWY_INLINE void gather_inputs(const Blocks& blocks, std::int64_t first, int inputs, float* to) {
  std::int64_t place = 0;
  for (int input = 0; input < inputs; ++input) {
    for (const float* const in : blocks.in) Line::load(in, first + input).store(to, place++);
  }
}

/// A chunk's inputs stay in L1 for a group of tiles, whose sums stay in L2.
template <class Line, class Decoder>
void run_lines(const Packed& packed, const Part& part, const Blocks& blocks) {
  using bitmap::kGroupTiles;
  static_assert(kMostBlocksAtOnce == 4);
  const auto count = static_cast<int>(blocks.in.size());
  constexpr std::int64_t kChunkFloats = kChunk * Line::kRows;
  const double as_dense = bitmap::clocks_as_dense(count) * Line::kRows / BlockLine::kRows;
  alignas(64) std::array<float, kChunkFloats * kMostBlocksAtOnce> in;
  Expanded weights;
  Index index;
  for (std::int64_t first = part.first_slot; first < part.end_slot;
       first += std::int64_t{kGroupTiles} * kTile) {
    const std::int64_t tiles = std::min<std::int64_t>(kGroupTiles, (part.end_slot - first) / kTile);
    std::array<const std::uint8_t*, kGroupTiles> values{};
    for (int i = 0; i < tiles; ++i) values[i] = values_of(packed, first / kTile + i);
    for (float* const out : blocks.out)
      std::fill_n(out + first * Line::kRows, tiles * kTile * Line::kRows, 0.0F);
    for (std::int64_t chunk = 0; chunk < packed.chunks; ++chunk) {
      const int inputs = std::min(kChunk, packed.layer.inputs - static_cast<int>(chunk) * kChunk);
      gather_inputs<Line>(blocks, chunk * kChunk, inputs, in.data());
      for (std::int64_t i = 0; i < tiles; ++i) {
        const Bits& bits = packed.bits[(first / kTile + i) * packed.chunks + chunk];
        const std::int64_t edges = count_of(bits);
        const std::uint8_t* const own =
            std::exchange(values[i], values[i] + edges * Decoder::kBytes);
        const std::int64_t next = i + 1 < tiles ? i + 1 : 0;
        prefetch(&bits + (next - i) * packed.chunks + std::int64_t{next == 0});
        prefetch<2>(&bits + 1);
        const Upcoming upcoming{values[next], values[i], edges * Decoder::kBytes / kTile,
                                blocks.in[i % count] + (chunk + 1) * kChunkFloats +
                                    i / count * kTile * Upcoming::kLineFloats % kChunkFloats};
        const std::int64_t slot = first + i * kTile;
        if (bitmap::clocks_by_edges(real(edges), count) >= as_dense) {
          for (int output = 0; output < kTile; ++output) upcoming.prefetch(output);
          expand<Decoder>(bits, own, weights);
          add_expanded<Line>(weights, inputs, blocks, chunk * kChunk, slot);
        } else if (packed.expands_all) {
          expand<Decoder>(bits, own, weights);
          kEdgeAdders<Line, Expanded>[count - 1](weights, inputs_by_output<Decoder>(bits),
                                                 in.data(), blocks, slot, upcoming);
        } else {
          make_index<Decoder>(bits, own, weights, index);
          kEdgeAdders<Line, Index>[count - 1](index, inputs_by_output<Decoder>(bits), in.data(),
                                              blocks, slot, upcoming);
        }
      }
    }
    for (std::size_t i = 0; i < blocks.out.size(); ++i) {
      blocks.live[i] |=
          finish_in_place(Line{}, packed.layer, first, first + tiles * kTile, blocks.out[i]);
    }
  }
}

template <class Decoder>
void run_blocks(const Packed& packed, const Part& part, const Blocks& blocks) {
  if (blocks.rows == 1) {
    for (std::size_t i = 0; i < blocks.in.size(); ++i) {
      blocks.live[i] |= run_row<Decoder>(packed, part, blocks.in[i], blocks.out[i]);
    }
  } else if (blocks.rows < BlockLine::kRows) {
    run_lines<HalfLine, Decoder>(packed, part, blocks);
  } else {
    run_lines<BlockLine, Decoder>(packed, part, blocks);
  }
}

template <ElementType kType>
bitmap::Function* function_for() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512vbmi2")) return run_blocks<Decoder<kType, true>>;
#endif
  constexpr bool kHasAvx2 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  return run_blocks<Decoder<kType, kHasAvx2 && kType == ElementType::fp32>>;
}

bitmap::Function* bitmap_function(ElementType type) {
  if (type == ElementType::fp32) return function_for<ElementType::fp32>();
  return type == ElementType::fp16 ? function_for<ElementType::fp16>()
                                   : function_for<ElementType::bf16>();
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(bitmap_function);

bitmap::Function* bitmap::best_function(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(bitmap_function)(type);
}

}  // namespace sparseline::cpu
#endif
