#pragma once

// Matrices of bf16 and fp16 numbers, for the tests of the compact formats and of their kernels.

#include "kernels/cuda/compact/layer.hpp"
#include "support.hpp"

namespace sparseline::test::compact_weights {

namespace compact = cuda::compact;
using compact::Bits;

inline constexpr Bits kNan = 0xFFFF;
inline constexpr Bits kSign = 0x8000;

/// It starts `offset` values into its memory, and NaN lies between its rows.
struct Matrix {
  int rows;
  int columns;
  ElementType type = ElementType::bf16;
  int offset = 0;
  int stride = columns + 3 * offset;
  std::vector<Bits> memory = std::vector<Bits>(offset + std::size_t{1} * rows * stride, kNan);

  Bits& at(std::int64_t row, int column) { return memory[offset + row * stride + column]; }
  [[nodiscard]] double value(std::int64_t row, int column) const {
    return from_bits(memory[offset + row * stride + column], type);
  }

  Matrix& fill(const auto& value_at) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        at(row, column) = to_bits(value_at(row, column), type);
      }
    }
    return *this;
  }

  [[nodiscard]] compact::Tiling tiling() const { return {rows, columns}; }
  [[nodiscard]] compact::Rows<const Bits> lines() const { return {&memory[offset], stride}; }
  [[nodiscard]] ConstTensorView view() const {
    return {&memory[offset], rows, columns, type, Device::cpu, stride};
  }
};

/// Zeroes the smaller two of every four, and leaves their signs.
inline void prune_to_two_of_four(Matrix& weights) {
  for (int row = 0; row < weights.rows; ++row) {
    for (int first = 0; first < weights.columns; first += 4) {
      std::vector<Bits*> group;
      for (int i = first; i < std::min(first + 4, weights.columns); ++i) {
        group.push_back(&weights.at(row, i));
      }
      std::ranges::sort(group, std::greater{}, [](const Bits* bits) { return *bits & ~kSign; });
      for (std::size_t i = 2; i < group.size(); ++i) *group[i] &= kSign;
    }
  }
}

/// Tiles from empty to full, with uneven rows and columns, and one full row.
inline Matrix uneven_weights(Random& random, int outputs, int inputs, ElementType type,
                             std::string_view family) {
  static constexpr std::array kDensities{0.5, 0.0, 2.0, 0.1, 0.003, 0.3, 0.12, 0.98};
  const std::uint64_t seed = random.next();
  Matrix weights{outputs, inputs, type, 1};
  weights.fill([&](int output, int input) {
    const std::uint64_t tile =
        splitmix64(seed + output / compact::kTileOutputs * 1000 + input / compact::kTileInputs);
    const double density = kDensities[tile % kDensities.size()] * (output % 3 == 0 ? 0.5 : 1);
    const bool kept = output == 40 || random.unit() < density;
    return random.between(-1, 1) * (kept ? 1.0F : 0.0F);
  });
  if (family == "two_of_four") prune_to_two_of_four(weights);
  return weights;
}

/// Every width of gaps, with runs that hold many outputs and with outputs of many runs.
inline const std::array<std::string, 4> kDeltaCuts{
    "", "delta.gap_bits=2 delta.pieces=1 delta.runs=8", "delta.gap_bits=4 delta.pieces=3",
    "delta.gap_bits=8 delta.pieces=2 delta.runs=36"};

}  // namespace sparseline::test::compact_weights
