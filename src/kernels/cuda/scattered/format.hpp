#pragma once

// Pruned 16-bit weights with no structure, from about 80% zeros on. A tile's non-zeros are stored
// in octets: a vector of values, and a code with the position of the first and the gaps to the
// other seven. A record holds the vectors and then the codes. A lane scatters an octet into a
// zeroed copy of the tile in shared memory, so that the work follows the non-zeros.
//
// Positions run down one bank of that copy after another. So the lanes, which have consecutive
// octets, are about a bank apart.

#include "kernels/cuda/compact/format.hpp"

namespace sparseline::cuda::scattered {

using Code = std::uint64_t;

inline constexpr int kOctet = compact::kVectorValues;
inline constexpr int kPositionBits = 11;
static_assert(1 << kPositionBits == compact::kTileWeights);

/// A longer gap is bridged with stored zeros.
inline constexpr int kGapBits = 7;
inline constexpr int kLongestGap = 1 << kGapBits;

inline constexpr int kCopyBytes = compact::kTileWeights * sizeof(compact::Bits);

/// For one row, the lanes' sums take the place of the copy, and the tile's inputs follow them.
inline constexpr int kScratchBytes = kCopyBytes + compact::kTileInputs * sizeof(compact::Bits);

constexpr unsigned octets_in(unsigned record_vectors) { return record_vectors * 2 / 3; }

/// Where a weight lies in the copy, in values. The copy is made of 8 x 8 matrices for ldmatrix.
constexpr int place_of(int output, int input) {
  return (input / 32 * 4 + input / 2 % 4) * 256 + output * 8 + input / 8 % 4 * 2 + input % 2;
}

/// A position, kept twice in one word, so that one addition moves it and one shift finds its place.
/// From the top: its line of 128 bytes (5 bits), its column (6), and its line again (5).
class Cursor {
 public:
  /// At the first weight of an octet.
  constexpr explicit Cursor(Code code)
      : word_(static_cast<std::uint32_t>(code) % compact::kTileWeights * kStep) {}

  /// Moves on to weight `i`, from the one before. The code holds kLongestGap less the gap, so
  /// setting the bits above that gives minus the gap.
  constexpr void advance(Code code, int i) {
    const auto field = static_cast<std::uint32_t>(code >> (kPositionBits + (i - 1) * kGapBits));
    word_ -= (field | -std::uint32_t{kLongestGap}) * kStep;
  }

  [[nodiscard]] constexpr std::uint32_t place() const { return word_ >> 21U; }
  [[nodiscard]] constexpr std::uint32_t output() const { return word_ >> 24U & 31U; }

  /// The input, with its bits in another order.
  [[nodiscard]] constexpr std::uint32_t key() const { return word_ >> 18U & 63U; }
  static constexpr int key_of(int input) {
    return place_of(0, input) % 8 * 8 + place_of(0, input) / 256;
  }

 private:
  static constexpr std::uint32_t kStep = 1U << 27U | 1U << 16U;
  std::uint32_t word_;
};

const compact::Launches& launches();
void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace);

}  // namespace sparseline::cuda::scattered
