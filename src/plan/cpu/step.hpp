#pragma once

// The data that the planner writes and the CPU's kernels read.

#include <array>
#include <cstdint>
#include <vector>

#include "plan/choices.hpp"
#include "plan/layer_plan.hpp"

namespace sparseline::plan::cpu {

/// Loose outputs are summed this many at a time, which hides the latency of FMA.
inline constexpr int kBundle = 4;

/// The next edge of each output in a bundle. A shorter list is padded with weights of zero.
struct EdgeBundle {
  std::array<float, kBundle> weights;
  std::array<std::uint16_t, kBundle> inputs;  ///< From the bundle's first_input.
};

/// Outputs with about as many edges as each other within one pass over the inputs.
struct Bundle {
  std::array<std::int32_t, kBundle> slots;
  std::int32_t first_input;
  std::int32_t length;
};

/// The outputs that one thread takes at a time.
struct Part {
  std::int32_t first_slot = 0;
  std::int32_t end_slot = 0;
  std::vector<Bundle> bundles{};  ///< Pass after pass.
  std::vector<EdgeBundle> edges{};
};

/// One layer. Each output is summed in one fixed order, so neither parts, passes nor the
/// rows in a block change a bit.
struct Step {
  Method method = Method::as_tiled;
  LayerPlan layer;  ///< Its loose edges have moved to the parts.
  std::vector<Part> parts;
  bool in_passes = false;     ///< The inputs are taken a stretch at a time, which stays in L1.
  bool heavy_parts = false;   ///< A part's weights outweigh a block of rows, so blocks take turns.
  bool shares_a_row = false;  ///< Even a single row is worth all the threads.
  std::vector<float> dense;   ///< For the BLAS: [output][input], which it reads faster for one row.
  double block_clocks = 0;    ///< Predicted, for a whole block of rows
  double row_clocks = 0;      ///< and for a row on its own.
  double weight_bytes = 0;
};

/// Up to this many rows run one by one, and not in a block.
inline constexpr int kFewRows = 2;

/// Everything apart from the network that a CPU plan depends on.
struct Target {
  Choices choices{};
  int block_rows = 16;
  int threads = 1;
  double l1_bytes = 32 << 10;
  double l2_bytes = 512 << 10;
  std::int64_t rows = 0;  ///< The expected number.
  bool has_blas = true;
  double clock = 3e9;
  double l3_bytes = 32 << 20;

  [[nodiscard]] Target for_layer(std::size_t layer) const {
    Target own = *this;
    own.choices = choices.at(layer);
    return own;
  }
};

}  // namespace sparseline::plan::cpu
