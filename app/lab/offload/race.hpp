#pragma once

#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lab/offload/shapes.hpp"

namespace sparseline::lab {

/// Where a product runs, and how its operands get there.
enum class Mode : std::uint8_t { cpu, once, always, unified };

inline constexpr std::array kModes{Mode::cpu, Mode::once, Mode::always, Mode::unified};
inline constexpr std::array kGpuModes{Mode::once, Mode::always, Mode::unified};

struct ModeNames {
  std::string_view key;
  std::string_view in_csv;
  std::string_view title;
};

const ModeNames& names_of(Mode mode);

/// One size in every mode. A mode that was not measured has NaN.
struct Heat {
  double kib = NAN;
  std::array<double, 4> rates{NAN, NAN, NAN, NAN};  ///< GFLOP/s, by Mode.

  double& rate(Mode mode) { return rates[static_cast<int>(mode)]; }
  [[nodiscard]] double rate(Mode mode) const { return rates[static_cast<int>(mode)]; }
};

/// The CPU against the GPU, for one kernel over the sizes of one shape.
struct Race {
  std::string kernel;
  std::string shape;
  std::int64_t iterations = 0;
  std::optional<double> sparsity{};
  std::string source{};  ///< The file or files.
  std::map<Size, Heat> heats{};

  [[nodiscard]] bool has(Mode mode) const;
  [[nodiscard]] bool has_gpu() const;
  [[nodiscard]] std::string title() const;
};

/// When the CPU's being as fast at a size discards the threshold found so far.
enum class Rule : std::uint8_t {
  script,   ///< If it is also as fast as the GPU was at the sizes before and after.
  program,  ///< If it is also as fast as the GPU was at the size before.
  strict,   ///< Always.
};

struct Threshold {
  bool measured = false;
  std::optional<Size> size{};
  std::vector<Size> later_losses{};  ///< That the rule forgave.
  bool lost_at_largest = false;
};

/// Over the sizes at which both the CPU and that mode were measured.
Threshold find_threshold(const Race& race, Mode mode, Rule rule);

}  // namespace sparseline::lab
