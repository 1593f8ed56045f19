#include <bit>
#include <cstring>

#include "core/element.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "kernels/cpu/bitmap/bitmap.hpp"

namespace sparseline::cpu::bitmap {
namespace {

/// [input][output]
using Chunk = std::array<std::array<float, kTile>, kChunk>;

std::byte* write_value(float value, ElementType type, std::byte* to) {
  const std::uint32_t bits =
      type == ElementType::fp32 ? std::bit_cast<std::uint32_t>(value) : to_bits(value, type);
  std::memcpy(to, &bits, size_of(type));
  return to + size_of(type);
}

float read_value(const std::byte* from, ElementType type) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, from, size_of(type));
  return type == ElementType::fp32 ? std::bit_cast<float>(bits) : from_bits(bits, type);
}

/// Calls visit(word, bit, input, output) for a chunk's weights, in the order of their values.
void for_places(ElementType type, const auto& visit) {
  const int inputs = inputs_per_step(size_of(type));
  const int field_bits = inputs * kTile;
  for (int field = 0; field < kChunk; field += field_bits) {
    for (int word = 0; word < kTile; ++word) {
      for (int bit = 0; bit < field_bits; ++bit) {
        visit(word, std::uint64_t{1} << (field + bit), field + (bit & (inputs - 1)) * kTile + word,
              bit >> (inputs - 1));
      }
    }
  }
}

/// Returns the end of its values.
std::byte* pack_chunk(const Chunk& weights, ElementType type, Bits& bits, std::byte* values) {
  for_places(type, [&](int word, std::uint64_t bit, int input, int output) {
    if (weights[input][output] == 0) return;
    bits[word] |= bit;
    values = write_value(weights[input][output], type, values);
  });
  return values;
}

}  // namespace

void pack_edges(const SparseMatrix& by_output, ElementType type, Packed& packed) {
  const std::int64_t tiles = by_output.rows() / kTile;
  packed.type = type;
  packed.chunks = static_cast<int>(ceil_div(by_output.columns(), kChunk));
  packed.bits.resize(tiles * packed.chunks);
  packed.values.resize(by_output.nonzeros() * size_of(type) + kOverreadBytes);
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    packed.tile_start.push_back(by_output.offsets()[tile * kTile] * size_of(type));
  }
  parallel_for(tiles, [&](std::int64_t tile) {
    std::byte* values = &packed.values[packed.tile_start[tile]];
    std::array<std::size_t, kTile> taken{};
    for (int chunk = 0; chunk < packed.chunks; ++chunk) {
      Chunk weights{};
      for (int output = 0; output < kTile; ++output) {
        const auto inputs = by_output.indices(tile * kTile + output);
        const auto own = by_output.values(tile * kTile + output);
        for (std::size_t& i = taken[output]; i < inputs.size() && inputs[i] / kChunk == chunk;
             ++i) {
          weights[inputs[i] % kChunk][output] = own[i];
        }
      }
      values = pack_chunk(weights, type, packed.bits[tile * packed.chunks + chunk], values);
    }
  });
}

SparseMatrix Packed::unpack() const {
  std::vector<std::vector<Entry>> entries(tile_start.size());
  parallel_for(std::ssize(entries), [&](std::int64_t tile) {
    const std::byte* value = &values[tile_start[tile]];
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const Bits& own = bits[tile * chunks + chunk];
      for_places(type, [&](int word, std::uint64_t bit, int input, int output) {
        if ((own[word] & bit) == 0) return;
        entries[tile].push_back({static_cast<std::int32_t>(tile * kTile + output),
                                 chunk * kChunk + input, read_value(value, type)});
        value += size_of(type);
      });
    }
  });
  return from_entries(layer.outputs, layer.inputs, std::move(entries));
}

}  // namespace sparseline::cpu::bitmap
