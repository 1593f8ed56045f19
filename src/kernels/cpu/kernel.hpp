#pragma once

// What a CPU family packs a layer into.

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/cpu/target.hpp"
#include "kernels/family.hpp"

namespace sparseline::cpu {

/// In clocks of one core.
struct Cost {
  double block_clocks = 0;  ///< For a whole block of rows,
  double row_clocks = 0;    ///< and for a row on its own.
  double weight_bytes = 0;
  double fetch_clocks = 0;  ///< Once in a call on blocks, if the weights come from memory.
};

/// The outputs that one thread takes at a time: whole tiles.
struct Part {
  std::int32_t first_slot;
  std::int32_t end_slot;
};

/// All that is needed to share a kernel's work out, and to describe it.
struct Outline {
  std::string description;
  Layout layout;
  std::int32_t inputs;  ///< In slots.
  std::int32_t outputs;
  Cost cost;
  std::vector<Part> parts;
  bool heavy_parts;        ///< A part's weights outweigh a block of rows, so blocks take turns.
  int blocks_at_once = 1;  ///< The most that launch_together() takes.
};

/// Row-major activations.
template <class Value>
struct Rows {
  Value* data;
  std::int32_t width = 0;
  std::int64_t stride = width;
};

template <class Value, class Data>
Rows<Value> rows_of(const BasicTensorView<Data>& view) {
  return {static_cast<Value*>(view.data), static_cast<std::int32_t>(view.columns), view.row_stride};
}

/// For a blocked kernel these are one aligned block, whose `rows` Target::width_for() gave.
struct Operands {
  Rows<const float> in;
  Rows<float> out;
  std::int64_t rows;
};

inline constexpr int kMostBlocksAtOnce = 4;

/// Several blocks of `rows` rows each.
struct Blocks {
  std::span<const float* const> in;
  std::span<float* const> out;
  std::int64_t rows;
  std::span<std::uint64_t> live;  ///< Each gains the bits that launch() would return.
};

/// One packed layer. Its activations are fp32, whatever its weights are. It is immutable.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Computes one part's outputs. For one block or one row, returns a bit for each row that has a
  /// non-zero among them. Unless a library does the work, each output is summed in one fixed order,
  /// so neither the parts nor the other rows change a bit.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  virtual std::uint64_t launch(std::size_t part, const Operands& operands) const = 0;

  /// The same for a blocked kernel, which may share its work on the weights between the blocks.
  virtual void launch_together(std::size_t part, const Blocks& blocks) const {
    blocks.live[0] |= launch(part, {{blocks.in[0]}, {blocks.out[0]}, blocks.rows});
  }

  /// Computes all the parts, if a library's own threads are better at that than the caller's.
  [[nodiscard]] virtual bool launch_on_own_threads(const Operands& /*operands*/) const {
    return false;
  }

  /// The weights that were packed: [output slot][input slot]. Every family's kernel has this.
  [[nodiscard]] virtual SparseMatrix unpack() const {
    throw std::logic_error(outline.description + " holds no weights of its own");
  }

  Outline outline;
};

using Problem = sparseline::Problem<Target>;
using Family = BasicFamily<Target, LayerPlan, std::shared_ptr<const Kernel>>;

}  // namespace sparseline::cpu
