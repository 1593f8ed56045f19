#pragma once

#include <optional>
#include <vector>

#include "chain/cuda/masked/masked.hpp"
#include "chain/cuda/on_chip/on_chip.hpp"
#include "chain/cuda/pushed/pushed.hpp"
#include "chain/summary.hpp"

namespace sparseline::cuda {

/// What the chain does around a step's kernel.
struct ChainConfig {
  static constexpr std::array<std::string_view, 6> kNames{"chain.block_rows", "chain.micro_batch",
                                                          "chain.push",       "chain.mask",
                                                          "chain.fuse",       "chain.streams"};

  std::optional<int> block_rows{};
  std::optional<int> micro_batch{};  ///< Its rows; 0 is all of them.
  std::optional<int> push{};
  std::optional<int> mask{};
  std::optional<int> fuse{};     ///< Whether resident layers may share a launch.
  std::optional<int> streams{};  ///< With 2, the halves of a batch run side by side.

  static ChainConfig of(const Settings& settings) {
    return {settings.find(kNames[0]), settings.find(kNames[1]), settings.find(kNames[2]),
            settings.find(kNames[3]), settings.find(kNames[4]), settings.find(kNames[5])};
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
  MaskedLayers masked{};  ///< Beside the first step, and perhaps for layers after it too.
  Image image{};
  Activation activation{};  ///< A pass after the kernel.
  bool can_fuse = false;    ///< With resident layers beside it.

  [[nodiscard]] int layers() const { return static_cast<int>(widths.size()) - 1; }
  [[nodiscard]] int end_layer() const { return first_layer + layers(); }

  [[nodiscard]] bool is(Layout layout) const { return kernel && kernel->layout == layout; }

  /// Whether it reads across the gaps that dropped rows leave.
  [[nodiscard]] bool gathers_rows() const { return !kernel || kernel->gathers_rows; }

  [[nodiscard]] bool takes_micro_batches() const { return is(Layout::blocked) && gathers_rows(); }

  /// Whether it should share a launch with its neighbours, on this many rows.
  [[nodiscard]] bool fuses(std::int64_t rows) const;

  [[nodiscard]] Cost cost(std::int64_t rows) const;

  /// Its kernel and estimate at this many live rows.
  [[nodiscard]] StepSummary summary(std::int64_t rows) const;
};

}  // namespace sparseline::cuda
