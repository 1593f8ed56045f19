#pragma once

// The CPU's cost model, in clocks of one core, and the choices that follow from it.

#include "plan/cpu/step.hpp"

namespace sparseline::plan::cpu {

struct Cost {
  double block_clocks;
  double row_clocks;
  double weight_bytes;
};

Cost cost_of(const LayerPlan& layer, Method method, const Target& target);

Method choose_method(const LayerPlan& layer, const Target& target);

/// The length of the fewest like passes that have at most `lines` inputs.
int even_pass(int inputs, int lines);

/// The inputs that the loose kernel takes in one pass.
int choose_pass_lines(const LayerPlan& layer, const Target& target);

/// Enough for every thread, unless that makes them too small to be worth handing out.
int choose_parts(const LayerPlan& layer, Method method, const Target& target);

bool is_worth_sharing(double clocks, const Target& target);

bool has_heavy_parts(const LayerPlan& layer);

/// The clocks that some steps take in each way of using the threads.
class Sharing {
 public:
  enum class Kind : std::uint8_t { none, by_rows, by_outputs };

  explicit Sharing(const Target& target);

  void add(const Step& step, std::int64_t rows, const Target& target);

  /// Steps of the BLAS need the rows of all threads together, and so are shared by outputs.
  [[nodiscard]] Kind best() const;
  [[nodiscard]] double clocks() const { return clocks_[static_cast<int>(best())]; }

 private:
  std::array<double, 3> clocks_;
  bool has_blas_ = false;
};

}  // namespace sparseline::plan::cpu
