#pragma once

// Pruned 16-bit weights for up to four rows, where the work follows the non-zeros. Each is stored
// with its gap from the one before, in 2, 4 or 8 bits. A longer gap is bridged with stored zeros.
//
// An output's entries come in octets, and end with the first octet that reaches the last input.
// A piece is the octets of some outputs, which one block takes. It is cut into runs of one length,
// one for each thread, wherever the outputs end. So every thread has the same work whatever the
// pattern, and finds it without a table.

#include "kernels/cuda/compact/packing.hpp"

namespace sparseline::cuda::delta {

using compact::Bits;
using compact::Vector;

inline constexpr int kOctet = compact::kVectorValues;

/// An octet's gaps, each less one.
template <int kGapBits>
using Code = std::conditional_t<kGapBits == 2, std::uint16_t,
                                std::conditional_t<kGapBits == 4, std::uint32_t, std::uint64_t>>;

/// Where gap `i` is in its code: so that a mask leaves four of them as the bytes of a word.
constexpr int shift_of(int i, int gap_bits) {
  if (gap_bits == 8) return 8 * i;
  if (gap_bits == 4) return 8 * (i % 4) + 4 * (i / 4);
  return 8 * (i % 2) + 4 * (i / 2 % 2) + 2 * (i / 4);
}

/// Where a run begins.
struct alignas(4) Start {
  std::uint16_t input;   ///< That a gap of one leads to.
  std::uint16_t output;  ///< In its piece.
};

struct Shape {
  compact::Tiling tiling;
  int gap_bits;
  int pieces;
  int runs;          ///< Of a piece.
  int steps;         ///< The octets of a run.
  int most_outputs;  ///< Of a piece, with those that its padding seems to have.

  [[nodiscard]] constexpr std::int64_t octets() const {
    return std::int64_t{pieces} * runs * steps;
  }
  [[nodiscard]] constexpr std::int64_t place_of(int piece, int run, int step) const {
    return (std::int64_t{piece} * steps + step) * runs + run;
  }
  [[nodiscard]] constexpr int threads() const { return round_up(runs, kWarp); }

  /// An output's last octet may reach into a vector after the inputs.
  [[nodiscard]] constexpr int input_vectors() const { return ceil_div(tiling.inputs, kOctet) + 1; }

  /// A block has the inputs, a sum for each part that runs and outputs cut each other into, and
  /// each output's last part.
  [[nodiscard]] constexpr int parts() const { return runs + most_outputs + 1; }
  [[nodiscard]] constexpr int shared_bytes(int rows) const {
    return rows * (16 * input_vectors() + 4 * parts()) + 4 * (most_outputs + 1);
  }
};

/// A packed matrix, on the host or the device.
struct Weights {
  Shape shape;
  const Vector* values;
  const std::uint8_t* codes;  ///< `gap_bits` bytes for each octet.
  const Start* starts;        ///< By piece and run.
  const int* first_outputs;   ///< Of each piece, and the end.
};

struct Arrays {
  Shape shape;
  std::vector<Vector> values;
  std::vector<std::uint8_t> codes;
  std::vector<Start> starts;
  std::vector<int> first_outputs;
};

/// The octets of one output.
int octets_of(std::span<const Bits> weights, int gap_bits);

/// For outputs that have this many octets each. `most_runs` may be lowered for a small matrix.
struct Cut {
  Shape shape;
  std::vector<int> first_outputs;
};
Cut cut(const compact::Tiling& tiling, int gap_bits, std::span<const int> octets, int most_pieces,
        int most_runs);

Arrays encode(const Cut& cut, compact::Rows<const Bits> dense);
void decode(const Weights& weights, compact::Rows<Bits> dense);

/// The kernel is compiled for these rows.
inline constexpr std::array kRowCounts{1, 2, 4, 8};

/// `rows` is one of kRowCounts, and the batch has no more.
void multiply(const Queue& queue, const Weights& weights, const compact::Batch& batch, int rows);
void expand(const Queue& queue, const Weights& weights, int first_output, int outputs,
            compact::Rows<Bits> dense);

}  // namespace sparseline::cuda::delta
