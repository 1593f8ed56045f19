#include "chain/cpu/activated.hpp"

#include "chain/cpu/row_blocks.hpp"
#include "core/parallel.hpp"

namespace sparseline::cpu {
namespace {

class ActivatedKernel final : public Kernel {
 public:
  ActivatedKernel(std::shared_ptr<const Kernel> kernel, Activation activation, const Target& target)
      : kernel_(std::move(kernel)), activation_(activation) {
    constexpr double kLineClocks = 40;  // For one slot of a block, which is two vectors.
    outline = kernel_->outline;
    outline.description += ", then " + activation.name();
    outline.cost.block_clocks += kLineClocks * outline.outputs;
    outline.cost.row_clocks += kLineClocks * outline.outputs / target.block_rows;
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t launch(std::size_t part, const Operands& operands) const override {
    kernel_->launch(part, operands);
    const auto& [in, out, rows] = operands;
    if (outline.layout == Layout::blocked || rows == 1) return finish_block(part, out.data, rows);
    for (std::int64_t row = 0; row < rows; ++row)
      finish_block(part, out.data + row * out.stride, 1);
    return 0;
  }

  void launch_together(std::size_t part, const Blocks& blocks) const override {
    std::array<std::uint64_t, kMostBlocksAtOnce> before{};
    kernel_->launch_together(part, {blocks.in, blocks.out, blocks.rows, before});
    for (std::size_t i = 0; i < blocks.out.size(); ++i) {
      blocks.live[i] |= finish_block(part, blocks.out[i], blocks.rows);
    }
  }

  [[nodiscard]] bool launch_on_own_threads(const Operands& operands) const override {
    if (!kernel_->launch_on_own_threads(operands)) return false;
    parallel_shares(operands.rows, [&](std::int64_t row) {
      float* const values = operands.out.data + row * operands.out.stride;
      apply_activation(activation_, {values, values + outline.outputs});
    });
    return true;
  }

 private:
  /// Activates a part of a block, and returns its live rows.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t finish_block(std::size_t part, float* block, std::int64_t rows) const {
    const Part& slots = outline.parts[part];
    apply_activation(activation_, {block + slots.first_slot * rows, block + slots.end_slot * rows});
    return nonzero_rows(block, rows, slots);
  }

  std::shared_ptr<const Kernel> kernel_;
  Activation activation_;
};

}  // namespace

std::shared_ptr<const Kernel> with_activation(std::shared_ptr<const Kernel> kernel,
                                              Activation activation, const Target& target) {
  if (!activation) return kernel;
  return std::make_shared<ActivatedKernel>(std::move(kernel), activation, target);
}

}  // namespace sparseline::cpu
