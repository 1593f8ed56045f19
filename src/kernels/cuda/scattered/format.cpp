#include <cstring>

#include "kernels/cuda/scattered/format.hpp"

namespace sparseline::cuda::scattered {
namespace {

using compact::Bits;
using compact::kTileWeights;
using compact::Tile;
using compact::Vector;

using Copy = std::array<Bits, kTileWeights>;

/// Calls visit(place in the copy, weight) for all of a tile.
void for_each_weight(auto& tile, const auto& visit) {
  for (int input = 0; input < compact::kTileInputs; ++input) {
    for (int output = 0; output < compact::kTileOutputs; ++output) {
      visit(place_of(output, input), tile[output][input]);
    }
  }
}

/// The positions that are stored of a tile: its non-zeros, and zeros to make whole octets.
class Cover {
 public:
  explicit Cover(const Tile& tile) {
    for_each_weight(tile, [&](int place, Bits weight) { copy_[place] = weight; });
    std::array<std::int16_t, kTileWeights> non_zeros;
    int count = 0;
    for (int position = 0; position < kTileWeights; ++position) {
      non_zeros[count] = static_cast<std::int16_t>(position);
      count += at(position) != 0 ? 1 : 0;
    }
    for (const int position : std::span(non_zeros).first(count)) {
      while (is_open() && position - last() > kLongestGap) add(last() + kLongestGap);
      add(position);
    }
    close();
  }

  [[nodiscard]] int octets() const { return size_ / kOctet; }

  void write(std::span<Vector> record) const {
    std::byte* const codes = std::as_writable_bytes(record.subspan(octets())).data();
    for (int octet = 0; octet < octets(); ++octet) {
      const std::int16_t* const own = &positions_[octet * kOctet];
      Code code = own[0];
      for (int i = 1; i < kOctet; ++i) {
        code |= static_cast<Code>(kLongestGap - (own[i] - own[i - 1]))
                << (kPositionBits + (i - 1) * kGapBits);
      }
      std::memcpy(codes + octet * sizeof(Code), &code, sizeof(Code));
      for (int i = 0; i < kOctet; ++i) record[octet][i] = at(own[i]);
    }
  }

 private:
  [[nodiscard]] Bits at(int position) const { return copy_[Cursor(position).place()]; }
  [[nodiscard]] bool is_open() const { return size_ % kOctet != 0; }
  [[nodiscard]] int last() const { return positions_[size_ - 1]; }
  void add(int position) { positions_[size_++] = static_cast<std::int16_t>(position); }

  /// Fills the last octet with the zeros after it, and at the end of the tile with those before.
  void close() {
    while (is_open() && last() + 1 < kTileWeights) add(last() + 1);
    int first_of_run = kTileWeights;
    while ((size_ + kTileWeights - first_of_run) % kOctet != 0) {
      --first_of_run;
      if (size_ > 0 && last() == first_of_run) --size_;
    }
    while (first_of_run < kTileWeights) add(first_of_run++);
  }

  Copy copy_{};
  std::array<std::int16_t, kTileWeights> positions_{};
  int size_ = 0;
};

int vectors_for(const Tile& tile) { return std::max(1, ceil_div(3 * Cover(tile).octets(), 2)); }

void encode(const Tile& tile, std::span<Vector> record) { Cover(tile).write(record); }

Tile decode(std::span<const Vector> record) {
  const unsigned octets = octets_in(record.size());
  const std::byte* const codes = std::as_bytes(record.subspan(octets)).data();
  Copy copy{};
  for (unsigned octet = 0; octet < octets; ++octet) {
    Code code = 0;
    std::memcpy(&code, codes + octet * sizeof(Code), sizeof(Code));
    Cursor cursor(code);
    for (int i = 0; i < kOctet; ++i) {
      if (i > 0) cursor.advance(code, i);
      copy[cursor.place()] = record[octet][i];
    }
  }
  Tile tile{};
  for_each_weight(tile, [&](int place, Bits& weight) { weight = copy[place]; });
  return tile;
}

}  // namespace

compact::Family family() {
  compact::Format format{"scattered",
                         vectors_for,
                         encode,
                         decode,
                         [](int vectors) { return compact::Footprint{kScratchBytes, vectors}; },
                         [](double vectors) { return std::max(68.0, 2 * vectors - 10); }};
  if constexpr (kHasCuda) format.launches = &launches();
  return family_of(format);
}

}  // namespace sparseline::cuda::scattered
