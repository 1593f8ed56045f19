#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace sparseline::plan::gpu {

/// What the planner knows of a GPU. The defaults are an H100 SXM.
struct Limits {
  int multiprocessors = 132;
  int shared_bytes = 227 * 1024;  ///< Per block.
  int largest_cluster = 16;
  bool overlaps_launches = true;
  double l2_bytes = 50 << 20;
  double memory_bandwidth = 3.35e12;  ///< The data sheet's, in bytes a second.
  double clock = 1.98e9;

  /// Leaves out all that some card of compute capability 8.0 or more lacks.
  [[nodiscard]] Limits portable() const {
    Limits limits = *this;
    limits.shared_bytes = std::min(shared_bytes, 99 * 1024);
    limits.largest_cluster = 1;
    limits.overlaps_launches = false;
    return limits;
  }
};

enum class LooseKernel : std::uint8_t { gathered, staged };

/// Overrides of the cost model, for tests and for sweeps of the kernel space.
struct Choices {
  bool portable = false;
  std::optional<int> cluster{};     ///< Blocks that hold a whole layer on chip; 0 streams it.
  std::optional<int> cone_depth{};  ///< 0 fuses no cones.
  std::optional<int> cone_slots{};
  std::optional<int> cone_warps{};
  std::optional<int> planes{};  ///< Rows per on-chip block, in planes.
  std::optional<bool> skip_zeros{};
  std::optional<int> run_tiles{};
  std::optional<bool> single_tiles{};
  std::optional<int> lane_words{};  ///< Rows per streamed warp, in words per lane.
  std::optional<int> pitch{};
  std::optional<int> slice_rows{};  ///< Rows taken through many streamed layers at once; 0 is all.
  std::optional<LooseKernel> loose{};
  std::optional<int> quads{};  ///< Per staged warp.
  std::optional<bool> push{};
};

/// Everything apart from the network that a GPU plan depends on.
struct Target {
  Limits limits{};
  Choices choices{};
  bool half = false;
  std::int64_t rows = 0;  ///< The expected number.

  [[nodiscard]] int element_bytes() const { return half ? 2 : 4; }
  [[nodiscard]] int rows_per_word() const { return half ? 2 : 1; }
};

}  // namespace sparseline::plan::gpu
