#pragma once

// Whole layers in one block, as on chip, with fp32 made of three fp16 products. Those take half as
// long as three in TF32, and a number is split into its two fp16 parts only once, when it is
// stored. fp16's range is narrow, so an activation outside it is an exception: it stays in fp32,
// and goes through TF32.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/image.hpp"
#include "kernels/cuda/target.hpp"
#include "pattern/layer_plan.hpp"

namespace sparseline::cuda {

/// Activations are scaled by this. Both parts then hold all their bits, from the least up to the
/// limit.
inline constexpr float kActivationScale = 0x1p10F;
inline constexpr float kLeastActivation = 0x1p-13F;
inline constexpr float kActivationLimit = 64;

/// Weights are scaled too, and what their upper parts leave is scaled again. Both parts are
/// rounded.
inline constexpr float kWeightScale = 0x1p12F;
inline constexpr float kLowerWeightScale = 0x1p11F;

/// How a layer takes its inputs.
enum class Split : std::uint8_t {
  none,
  guarded,   ///< Those below the least are exceptions.
  absolute,  ///< They are split all the same, since the bias dwarfs what that loses.
};

/// It depends on the layer alone, so that a row's bits do not depend on where steps begin.
Split split_for(const LayerPlan& layer, const Target& target);

// In shared memory, a fragment of 8 rows has a plane of upper parts and then one of lower parts. A
// plane has a line for each slot, though not quite in their order.
inline constexpr int kSplitLineBytes = 16;

/// The lines that ldmatrix reads at once, which must differ modulo this to lie in different banks.
inline constexpr int kLinesAtOnce = 8;

/// For each slot before this layer, the offset of its line. Slots change places only within their
/// half of a tile, so that each half of a panel lies in all the banks.
std::vector<std::uint16_t> spread_over_banks(const LayerPlan& layer);

/// A tile of two panels. Each warp reads its own stream of these, through all the layers.
struct alignas(16) SplitRecord {
  static constexpr std::uint16_t kFresh = 1;   ///< The first panel is not the last one read.
  static constexpr std::uint16_t kStores = 2;  ///< A warp with no tile has a record all the same.
  static constexpr std::uint16_t kEndsLayer = 4;

  /// Offsets in a plane, of input k of each panel and of output k.
  struct Lines {
    std::array<std::uint16_t, 2> inputs;
    std::uint16_t output_and_flags;
    std::uint16_t record_bytes;  ///< The kernel says why it reads them here.
  };

  /// A operands of mma.m16n8k16: [panel][upper or lower][lane].
  using Fragment = std::array<std::array<std::uint16_t, 8>, kWarp>;
  std::array<std::array<Fragment, 2>, 2> weights;
  std::array<Lines, kTile> lines;
  std::array<std::array<float, 2>, 8> bias;  ///< Of outputs g and g + 8, scaled as activations are.
};

struct SplitLayers {
  Offset<SplitRecord> records;
  Offset<std::int32_t> starts;  ///< The first record: [layer][warp].
  Offset<std::uint16_t> lines;  ///< For a launch that starts there: [layer][slot].
};

/// `slots` is the most that any layer reads or writes.
SplitLayers pack_split(std::span<const LayerPlan> layers, int slots, Image& image);

/// A launch's last layer writes rows of fp32, which this many more words keep in different banks.
inline constexpr int kRowPadding = 4;

/// A layer reads one of two such buffers, and writes the other.
constexpr int split_buffer_bytes(int slots, int rows) { return 4 * (slots + kRowPadding) * rows; }

}  // namespace sparseline::cuda
