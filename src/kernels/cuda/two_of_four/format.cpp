#include <bit>
#include <cstring>

#include "kernels/cuda/two_of_four/format.hpp"

namespace sparseline::cuda::two_of_four {
namespace {

using compact::Bits;
using compact::kTileInputs;
using compact::kTileOutputs;
using compact::Tile;
using compact::Vector;

/// A bit for each non-zero of a group.
unsigned mask_of(const Bits* group) {
  unsigned mask = 0;
  for (int i = 0; i < kGroup; ++i) mask |= (group[i] != 0 ? 1U : 0U) << i;
  return mask;
}

int vectors_for(const Tile& tile) {
  for (const auto& row : tile) {
    for (int input = 0; input < kTileInputs; input += kGroup) {
      if (std::popcount(mask_of(&row[input])) > 2) return compact::kUnfit;
    }
  }
  return sizeof(Record) / sizeof(Vector);
}

void encode(const Tile& tile, std::span<Vector> vectors) {
  Record record{};
  for (int output = 0; output < kTileOutputs; ++output) {
    for (int input = 0; input < kTileInputs; input += kGroup) {
      const Bits* const group = &tile[output][input];
      // Zeros stand in for missing values, and the indices must ascend.
      const unsigned mask = mask_of(group);
      const int first = std::countr_zero(mask | 0b0100U);
      const int second = std::countr_zero((mask & ~(1U << first)) | 0b1000U);
      const Place place = place_of(output, input / kGroup);
      record.pairs[place.pair] = group[first] | std::uint32_t{group[second]} << 16U;
      record.metadata[place.word] |= static_cast<std::uint32_t>(first | second << 2) << place.shift;
    }
  }
  std::memcpy(vectors.data(), &record, sizeof(record));
}

Tile decode(std::span<const Vector> vectors) {
  Record record{};
  std::memcpy(&record, vectors.data(), sizeof(record));
  Tile tile{};
  for (int output = 0; output < kTileOutputs; ++output) {
    for (int input = 0; input < kTileInputs; ++input) {
      tile[output][input] =
          static_cast<Bits>(group_at(record, output, input / kGroup) >> input % kGroup * 16);
    }
  }
  return tile;
}

}  // namespace

compact::Family family() {
  compact::Format format{.name = "two_of_four",
                         .vectors_for = vectors_for,
                         .encode = encode,
                         .decode = decode,
                         .footprint = [](int /*vectors*/) { return compact::Footprint{0, 0}; },
                         .clocks = [](double /*vectors*/) { return 35.0; },
                         .sparse_products = true};
  if constexpr (kHasCuda) format.launches = &launches();
  return family_of(format);
}

}  // namespace sparseline::cuda::two_of_four
