#pragma once

#include <optional>
#include <vector>

#include "chain/cuda/on_chip/on_chip.hpp"
#include "chain/cuda/pushed/pushed.hpp"
#include "chain/summary.hpp"

namespace sparseline::cuda {

/// What the chain does around a step's kernel.
struct ChainConfig {
  static constexpr std::array<std::string_view, 3> kNames{"chain.block_rows", "chain.micro_batch",
                                                          "chain.push"};

  std::optional<int> block_rows{};
  std::optional<int> micro_batch{};  ///< Its rows; 0 is all of them.
  std::optional<int> push{};

  static ChainConfig of(const Settings& settings) {
    return {settings.find(kNames[0]), settings.find(kNames[1]), settings.find(kNames[2])};
  }

  /// Of the blocked layout.
  [[nodiscard]] int block_rows_for(std::int64_t rows, const Target& target) const {
    return block_rows.value_or(cuda::block_rows_for(rows, target));
  }

  /// The rows to take through consecutive layers at once, so that they stay in L2.
  [[nodiscard]] std::int64_t micro_batch_rows(std::int64_t width, std::int64_t rows,
                                              const Target& target) const;
};

/// One layer with its family's kernel, or several that are fused on chip.
struct Step {
  int first_layer = 0;
  std::vector<std::int32_t> widths{};  ///< In slots: before the first layer, then after each.
  ChainConfig config{};
  std::shared_ptr<const Kernel> kernel{};
  std::optional<OnChipStep> on_chip{};  ///< In place of a kernel.
  std::optional<PushedStep> pushed{};   ///< Beside it.
  Image image{};
  Activation activation{};  ///< A pass after the kernel.

  [[nodiscard]] int layers() const { return static_cast<int>(widths.size()) - 1; }
  [[nodiscard]] int end_layer() const { return first_layer + layers(); }

  [[nodiscard]] bool is(Layout layout) const { return kernel && kernel->layout == layout; }

  /// Whether it reads across the gaps that dropped rows leave.
  [[nodiscard]] bool gathers_rows() const { return !kernel || kernel->gathers_rows; }

  [[nodiscard]] bool takes_micro_batches() const { return is(Layout::blocked) && gathers_rows(); }

  [[nodiscard]] Cost cost(std::int64_t rows) const;

  /// Its kernel and estimate at this many live rows.
  [[nodiscard]] StepSummary summary(std::int64_t rows) const;
};

}  // namespace sparseline::cuda
