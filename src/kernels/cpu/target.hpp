#pragma once

#include <cstdint>

#include "sparseline/tensor.hpp"

namespace sparseline::cpu {

/// Up to this many rows run one by one, and not in a block.
inline constexpr int kFewRows = 2;

/// Two vectors of AVX-512.
inline constexpr int kMostBlockRows = 32;

/// What the estimates know of a processor.
struct Target {
  const char* instruction_set = "";
  int block_rows = 16;
  int threads = 1;
  double l1_bytes = 32 << 10;
  double l2_bytes = 512 << 10;
  double l3_bytes = 32 << 20;
  double clock = 3e9;                       ///< A typical one will do to compare kernels.
  ElementType element = ElementType::fp32;  ///< In which the weights are exact.

  // Beyond AVX-512. No kernel uses AMX, but dense libraries do.
  bool has_vnni = false;
  bool has_vbmi = false;
  bool has_amx = false;

  /// This machine, with its best instruction set and the calling thread's number of threads.
  static Target here();

  /// The weights that stay in the caches from call to call. Other cores have a claim on L3 too.
  [[nodiscard]] double cached_bytes() const { return 32 * l2_bytes; }

  /// The rows in a block, for a batch of this many.
  [[nodiscard]] int width_for(std::int64_t rows) const {
    if (rows <= kFewRows) return 1;
    return rows <= block_rows / 2 ? block_rows / 2 : block_rows;
  }
};

}  // namespace sparseline::cpu
