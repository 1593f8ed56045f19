#pragma once

// Tiles, as the tensor cores take them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/unset.hpp"
#include "kernels/cuda/image.hpp"
#include "kernels/cuda/target.hpp"
#include "pattern/tiling.hpp"

namespace sparseline::cuda {

/// Tensor cores truncate, and from 28 inputs up the fp32 error bound has room for that.
inline constexpr TilingRules kTilingRules{.least_fill = 0.25, .least_fan_in = 28};

/// A tile is multiplied by a few fragments of 8 words, each word one fp32 or two fp16 rows.
inline constexpr int kFragmentColumns = 8;

// A tile kernel reads a stream of records, one per block of 16 x 16 weights. A record is the
// weights, in the order of the tensor cores' fragments, and then this header. Lane 4g + t of a warp
// gathers the four inputs `slots[t]`, and ends up with the tile's outputs g and g + 8.
using PanelSlots = std::array<std::array<std::uint32_t, 4>, 4>;

struct RecordHeader {
  PanelSlots slots;
  std::array<std::array<float, 2>, 8> bias;
};

/// The top byte of slots[t][0] holds these flags, and that of slots[t][1] the tile's number.
inline constexpr unsigned kTagShift = 24;
inline constexpr std::uint32_t kSlotMask = (1U << kTagShift) - 1;
inline constexpr std::uint32_t kFresh = 1U << kTagShift;  ///< The panel differs from the last.
inline constexpr std::uint32_t kEndsTile = 2U << kTagShift;
inline constexpr std::uint32_t kEndsWork = 4U << kTagShift;  ///< The warp's last in this layer.

/// Kernels load this many records ahead, so every stream is followed by as many.
inline constexpr int kRecordsAhead = 4;

constexpr int weight_bytes(ElementType type) { return kTile * kTile * size_of(type); }
constexpr int record_bytes(ElementType type) {
  return weight_bytes(type) + int{sizeof(RecordHeader)};
}

/// Of a scheduler, for one record on so many fragments.
double record_clocks(int fragments, const Target& target);

/// What multiplies tiles, for people and as Description::arithmetic has it.
struct TileUnit {
  std::string_view text;
  std::string_view arithmetic;
};
TileUnit tile_unit(const Target& target);

/// Turns a layer's slot into the address under which a kernel finds it.
using Locate = std::function<std::uint32_t(std::int32_t)>;

/// Streams of records, being written. Threads may write different records at the same time.
class Records {
 public:
  Records(std::int64_t count, ElementType type);

  /// Writes one block of a layer, with no tags. Without `weights`, they are zeros.
  void write(std::int64_t record, const LayerPlan& layer, std::int32_t tile, const Panel& panel,
             const Block* weights, const Locate& locate);

  void tag(std::int64_t record, std::uint32_t flags, std::uint32_t tile_number);

  RecordHeader& header(std::int64_t record);

  Offset<std::byte> move_to(Image& image) && { return image.add(std::move(bytes_)); }

 private:
  ElementType type_;
  UnsetVector<std::byte> bytes_;
};

}  // namespace sparseline::cuda
