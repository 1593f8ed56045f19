#include <cstring>

#include "kernels/cuda/bitmap/format.hpp"

namespace sparseline::cuda::bitmap {
namespace {

using compact::Bits;
using compact::Tile;
using compact::Vector;

auto& value_at(auto record, unsigned offset) {
  return record[kHeaderVectors + offset / 16][offset % 16 / 2];
}

/// With a place for the zeros after the last non-zero, and the last place.
int vectors_for(const Tile& tile) {
  int non_zeros = 0;
  for (const auto& row : tile) {
    for (const Bits weight : row) non_zeros += weight != 0 ? 1 : 0;
  }
  const auto lines = ceil_div(static_cast<unsigned>((non_zeros + 2) * sizeof(Bits)), kLine);
  return kHeaderVectors + static_cast<int>(std::max(lines, kLeastLines) * kLine / 16);
}

void encode(const Tile& tile, std::span<Vector> record) {
  Header header{};
  unsigned offset = 0;
  for (int lane = 0; lane < kWarp; ++lane) {
    header.offsets[lane] = static_cast<std::uint16_t>(offset);
    for (int bit = 0; bit < kLaneWeights; ++bit) {
      // A zero is written too, and then overwritten, which spares a branch that no CPU can predict.
      const Bits weight = tile[output_of(lane, bit)][input_of(lane, bit)];
      const unsigned kept = weight != 0 ? 1 : 0;
      value_at(record, offset) = weight;
      header.masks[lane] |= std::uint64_t{kept} << place_in_mask(bit);
      offset = wrap(offset + kept * kLine, modulus_for(record.size()));
    }
  }
  record.back().back() = value_at(record, 0);
  std::memcpy(record.data(), &header, sizeof(header));
}

Tile decode(std::span<const Vector> record) {
  Header header{};
  std::memcpy(&header, record.data(), sizeof(header));
  Tile tile{};
  for (int lane = 0; lane < kWarp; ++lane) {
    unsigned offset = header.offsets[lane];
    for (int bit = 0; bit < kLaneWeights; ++bit) {
      if ((header.masks[lane] >> place_in_mask(bit) & 1U) == 0) continue;
      tile[output_of(lane, bit)][input_of(lane, bit)] = value_at(record, offset);
      offset = wrap(offset + kLine, modulus_for(record.size()));
    }
  }
  return tile;
}

}  // namespace

compact::Family family() {
  compact::Format format{
      "bitmap",
      vectors_for,
      encode,
      decode,
      [](int vectors) { return compact::Footprint{0, vectors + kRepeatedVectors}; },
      [](double /*vectors*/) { return 130.0; }};
  if constexpr (kHasCuda) format.launches = &launches();
  return family_of(format);
}

}  // namespace sparseline::cuda::bitmap
