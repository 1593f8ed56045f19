#pragma once

// The vectors lie across the outputs, and 64 neighbouring inputs of a row fill a register: a table.
// One byte permutation looks up four inputs for each of 16 outputs, and one dot product adds them.

#include "kernels/cpu/int8/family.hpp"

namespace sparseline::cpu::lookup {

inline constexpr int kTable = 64;
inline constexpr int kRows = 16;
inline constexpr int kGroupTiles = int8::kGroup / kTile;

/// A block lies as [stretch][row][pitch]. Stretches overlap, so that each table lies within one.
struct Stretches {
  int pitch;
  int inputs;  ///< From one stretch to the next.
  int grain;   ///< A table starts at a multiple of this.

  [[nodiscard]] constexpr int bytes() const { return kRows * pitch; }
};

/// A table that is one cache line loads sooner, but the block then holds each input four times.
inline constexpr Stretches kAligned{kTable, 16, 16};
inline constexpr Stretches kUnaligned{4 * kTable, 3 * kTable, 1};

/// The next four edges of each output in a tile, as far as they lie in one table.
struct alignas(64) Step {
  std::array<std::uint8_t, kTable> inputs;  ///< In the table.
  std::array<std::int8_t, kTable> weights;  ///< Zero where an output has no more.
};

/// One tile's steps within one pass over the inputs.
struct Run {
  std::int32_t first_stretch;
  std::uint8_t tile;  ///< In its panel.
  bool starts;        ///< Whether it is the tile's first. Every tile has one.
  std::uint16_t length;
};

/// A tile takes as many steps as its longest output. So a group's outputs lie in order of length,
/// and this has the place of each.
struct alignas(64) Places : std::array<std::uint32_t, int8::kGroup> {};

struct Panel {
  std::vector<Run> runs;  ///< Pass after pass.
  std::vector<Step> steps;
  std::vector<std::uint16_t> tables;  ///< For each step, in bytes from its run's first stretch.
  std::vector<Places> places;         ///< For each group.
};

/// `next` is the panel that is likely to follow.
using Function = void(const Panel& panel, const Panel& next, std::int64_t first_group,
                      const int8::RowBlock& block);

bool has_instructions(const Target& target);

/// Without those instructions it is a plain loop, by which any processor can test the packing.
Function* function_for(const Target& target, const Stretches& stretches);

}  // namespace sparseline::cpu::lookup
