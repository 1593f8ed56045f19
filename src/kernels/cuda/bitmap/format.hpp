#pragma once

// Pruned 16-bit weights with no structure, up to about 80% zeros. A lane has 64 weights of a tile:
// those of its operands for the tensor cores, in their order. A record is a Header and then the
// non-zeros, lane after lane.
//
// The non-zeros run down the columns of lines of 128 bytes. A lane's then lie in about one bank of
// shared memory, and the lanes seldom meet, however their masks differ.

#include <algorithm>

#include "kernels/cuda/compact/format.hpp"

namespace sparseline::cuda::bitmap {

inline constexpr int kLaneWeights = 64;
inline constexpr unsigned kLine = 128;

struct alignas(16) Header {
  std::array<std::uint64_t, kWarp> masks;
  std::array<std::uint16_t, kWarp> offsets;  ///< Of each lane's first non-zero.
};
inline constexpr int kHeaderVectors = sizeof(Header) / sizeof(compact::Vector);

constexpr int output_of(int lane, int bit) { return bit / 8 % 2 * 16 + bit / 2 % 2 * 8 + lane / 4; }
constexpr int input_of(int lane, int bit) {
  return bit / 32 * 32 + lane % 4 * 8 + bit / 16 % 2 * 4 + bit / 4 % 2 * 2 + bit % 2;
}

/// Four weights in a row are a quad, and have the same bit in the four bytes of a word.
constexpr int place_in_mask(int bit) { return bit / 32 * 32 + bit % 4 * 8 + bit / 4 % 8; }

/// Offsets are in bytes after the header. They advance by a line, modulo the size of the lines less
/// one value, which leads from the end of a column to the start of the next.
constexpr unsigned modulus_for(unsigned record_vectors) {
  return (record_vectors - kHeaderVectors) * 16 - 2;
}
constexpr unsigned wrap(unsigned offset, unsigned modulus) {
  return std::min(offset, offset - modulus);
}

/// A kernel lets an offset run this far beyond the end before it wraps, and repeats the first lines
/// there. The record has the start of that in its last place, which no offset reaches.
inline constexpr int kRepeatedLines = 3;
inline constexpr int kRepeatedVectors = kRepeatedLines * kLine / 16;

/// So that wrapping once is enough.
inline constexpr unsigned kLeastLines = kRepeatedLines + 2;

const compact::Launches& launches();
void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace);

}  // namespace sparseline::cuda::bitmap
