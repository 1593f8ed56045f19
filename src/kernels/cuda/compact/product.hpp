#pragma once

// What the kernels are asked to do. Device code takes these as they are.

#include "kernels/cuda/compact/tiles.hpp"
#include "pattern/epilogue.hpp"

namespace sparseline::cuda::compact {

/// y = clamp(x weights^T + bias)
struct Batch {
  int rows;
  Rows<const Bits> x;  ///< Each row is made of aligned vectors, and padded with zeros.
  Rows<Bits> y;
  const float* bias;  ///< May be null.
  Epilogue epilogue;

  /// At most `count` of the rows, from `first` on.
  [[nodiscard]] constexpr Batch part(int first, int count) const {
    return {count < rows - first ? count : rows - first,
            {x[first], x.stride},
            {y[first], y.stride},
            bias,
            epilogue};
  }
};

/// The same, with weights in tiles.
struct Product : Batch {
  Weights weights;
  Tiling tiling;
};

/// A warp writes its outputs through 8 rows of shared memory, which are this many values apart.
inline constexpr int kWriterPitch = kTileOutputs + kVectorValues;

/// Some tiles, from the start of a strip on, written out with their zeros and their padding.
struct Expansion {
  Weights weights;  ///< With `firsts` at the first of those tiles.
  int tiles;
  int strip_tiles;
  Rows<Bits> dense;
};

}  // namespace sparseline::cuda::compact
