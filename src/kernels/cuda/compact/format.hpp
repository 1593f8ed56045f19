#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/cuda/compact/packing.hpp"
#include "kernels/cuda/compact/wide_schedule.hpp"

namespace sparseline::cuda::compact {

/// [output][input], with +0 for every zero and beyond the matrix.
using Tile = std::array<std::array<Bits, kTileInputs>, kTileOutputs>;

struct Launches {
  void (*multiply)(const Queue&, const Product&, const Schedule&);
  void (*multiply_wide)(const Queue&, const Product&, const WideSchedule&, std::byte* workspace);
  void (*expand)(const Queue&, const Expansion&, const Footprint&);
};

/// What a family with a record for each tile supplies. Packing and scheduling are the same for all.
struct Format {
  std::string_view name;

  /// The length of a tile's record, which is never 0, or kUnfit if the format cannot hold it.
  int (*vectors_for)(const Tile&);

  /// The record has that length, and holds zeros.
  void (*encode)(const Tile&, std::span<Vector> record);
  Tile (*decode)(std::span<const Vector> record);

  /// Of shared memory, for a warp, if the longest record has this length.
  Footprint (*footprint)(int vectors);

  /// A multiprocessor's clocks for a tile with a record of this length, whatever the rows.
  double (*clocks)(double vectors);

  /// Whether the sparse tensor cores take it, at about twice the rate.
  bool sparse_products = false;

  /// Null in a build without CUDA.
  const Launches* launches = nullptr;
};

Family family_of(const Format& format);

inline constexpr int kUnfit = -1;

}  // namespace sparseline::cuda::compact
