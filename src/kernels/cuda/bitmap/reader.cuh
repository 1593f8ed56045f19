#pragma once

#include "kernels/cuda/bitmap/format.hpp"
#include "kernels/cuda/compact/decode.cuh"

namespace sparseline::cuda::bitmap {

/// Decodes `kQuads` at once. The upper half of a pair is either cleared before it may be loaded, or
/// has its bit tested again, which takes fewer instructions but more registers. With one of
/// the tile's halves, the other's quads are passed over.
template <int kQuads, bool kClears, int kHalves = 2>
class Decoder {
 public:
  static constexpr int kScratchBytes = 0;

  __device__ explicit Decoder(uint4* /*scratch*/) {}

  /// Repeats the first lines after the last.
  __device__ static void prepare(uint4* record, unsigned vectors) {
    if (lane_id() < kRepeatedVectors) {
      const uint4 own = record[kHeaderVectors + lane_id()];
      const Word next = record[kHeaderVectors + lane_id() + 1].x;
      const auto shifted = [](Word low, Word high) { return __funnelshift_r(low, high, 16); };
      record[vectors + lane_id()] = {shifted(own.x, own.y), shifted(own.y, own.z),
                                     shifted(own.z, own.w), shifted(own.w, next)};
    }
    __syncwarp();
  }

  __device__ void open(const uint4* record, unsigned vectors) {
    const auto& header = *reinterpret_cast<const Header*>(record);
    const uint2 masks = reinterpret_cast<const uint2*>(header.masks.data())[lane_id()];
    masks_ = {compact::opaque(masks.x), compact::opaque(masks.y)};
    offset_ = header.offsets[lane_id()];
    modulus_ = compact::opaque(modulus_for(vectors));
    values_ = shared_address(record + kHeaderVectors);
  }

  __device__ uint4 fragment(int step, int half) {
    const int quad = kHalves == 2 ? 4 * step + 2 * half : 2 * step;
    if (quad % kQuads == 0) {
      kHalves == 2 ? decode_all(masks_[step / 2], quad % 8) : decode_half(masks_[step / 2], half);
    }
    const auto* const own = &pairs_[quad % kQuads];
    return {own[0][0], own[0][1], own[1][0], own[1][1]};
  }

  __device__ static void close() {}

 private:
  using Offsets = std::array<unsigned, kQuads>;

  /// Gives the offset of a quad in a word of the mask, and moves past it.
  __device__ unsigned pass(Word mask, int quad) {
    const unsigned own = offset_;
    offset_ =
        wrap(__dp4a(mask & 0x01010101U << quad, 0x01010101U * (kLine >> quad), own), modulus_);
    return own;
  }

  __device__ void decode_all(Word mask, int first) {
    Offsets offsets;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) offsets[i] = pass(mask, first + i);
    decode(offsets, mask, [&](int i) { return first + i; });
  }

  /// The halves have two quads in turn.
  __device__ void decode_half(Word mask, int half) {
    std::array<unsigned, 8> all;
#pragma unroll
    for (int quad = 0; quad < 8; ++quad) all[quad] = pass(mask, quad);
    const auto upper = [](int i) { return i / 2 * 4 + i % 2; };
    Offsets offsets{};
#pragma unroll
    for (int i = 0; i < 4; ++i) offsets[i] = half == 0 ? all[upper(i)] : all[upper(i) + 2];
    decode(offsets, compact::opaque(mask >> 2 * half), upper);
  }

  /// An offset cannot move on until its load has left, so the quads take turns.
  __device__ void decode(Offsets offsets, Word mask, const auto& quad) {
    const auto has = [&](int i, int place) { return (mask & 1U << (8 * place + quad(i))) != 0; };
    const auto load = [&](int i, int place, Word& weight) {
      if (!has(i, place)) return;
      asm volatile("ld.shared.u16 %0, [%1];" : "=r"(weight) : "r"(values_ + offsets[i]) : "memory");
      offsets[i] += kLine;
    };
    pairs_ = {};
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      if constexpr (kClears) uppers_ = {};
#pragma unroll
      for (int i = 0; i < kQuads; ++i) load(i, 2 * pair, pairs_[i][pair]);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) load(i, 2 * pair + 1, uppers_[i]);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        if (kClears || has(i, 2 * pair + 1)) {
          asm volatile("prmt.b32 %0, %0, %1, 0x5410;" : "+r"(pairs_[i][pair]) : "r"(uppers_[i]));
        }
      }
    }
  }

  std::array<Word, 2> masks_{};
  std::array<std::array<Word, 2>, kQuads> pairs_{};
  std::array<Word, kQuads> uppers_{};
  Word values_ = 0;
  unsigned offset_ = 0;
  unsigned modulus_ = 0;
};

/// The fastest on an H100, within the registers of each WarpShape.
template <int kStrips, int kGroups>
using Reader = compact::DecodingReader<
    Decoder<kStrips == 2 && kGroups <= 2 ? 8 : 4, kStrips == 2 && kGroups <= 4>, kStrips>;

}  // namespace sparseline::cuda::bitmap
