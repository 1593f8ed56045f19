#pragma once

// 16-bit weights with at most two non-zeros in each group of four inputs. A record holds the
// operands of four mma.sp.m16n8k32, so that a lane loads its registers as they are.

#include "kernels/cuda/compact/format.hpp"

namespace sparseline::cuda::two_of_four {

inline constexpr int kGroup = 4;

struct alignas(16) Record {
  /// The two values of each group, by [32 inputs][16 outputs][lane][register].
  std::array<std::uint32_t, compact::kTileWeights / kGroup> pairs;
  /// Four bits for each group, with the indices of its two values, by [lane][32 inputs].
  std::array<std::uint32_t, std::size_t{2} * kWarp> metadata;
};

/// Where a group is in its record.
struct Place {
  int pair;
  int word;
  int shift;
};

constexpr Place place_of(int output, int group) {
  // The instruction's order of eight groups, for the operand that the lanes make of x.
  const int turn = group % 4 * 2 + group / 4 % 2;
  const int quad = output % 8 * 4;
  const int lower = output / 8 % 2;
  return {.pair = ((group / 8 * 2 + output / 16) * 32 + quad + turn % 4) * 4 + turn / 4 * 2 + lower,
          .word = (quad + output / 16 * 2 + turn / 4) * 2 + group / 8,
          .shift = lower * 16 + turn % 4 * 4};
}

/// The four weights of a group, with the first in the lowest bits.
constexpr std::uint64_t group_at(const Record& record, int output, int group) {
  const Place place = place_of(output, group);
  const std::uint32_t pair = record.pairs[place.pair];
  const std::uint32_t indices = record.metadata[place.word] >> place.shift;
  return std::uint64_t{pair & 0xFFFFU} << (indices & 3U) * 16 | std::uint64_t{pair >> 16U}
                                                                    << (indices >> 2U & 3U) * 16;
}

const compact::Launches& launches();
void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace);

}  // namespace sparseline::cuda::two_of_four
