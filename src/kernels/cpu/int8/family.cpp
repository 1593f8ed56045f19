#include "kernels/cpu/int8/family.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "kernels/cpu/cost.hpp"

namespace sparseline::cpu::int8 {

int Problem::panel_outputs() const {
  const std::int64_t groups = ceil_div(weights.rows(), kGroup);
  const auto most_for_a_thread = [&](int width) {
    return std::min(groups, width * ceil_div(ceil_div(groups, width), target.threads));
  };
  int width = kMostGroups;
  while (most_for_a_thread(width) > most_for_a_thread(1)) --width;
  return width * kGroup;
}

std::vector<Edge> edges_of(const SparseMatrix& weights, std::int64_t output) {
  std::vector<Edge> edges;
  const auto inputs = weights.indices(output);
  const auto values = weights.values(output);
  edges.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (auto rest = static_cast<int>(values[i]); rest != 0; rest -= edges.back().weight) {
      edges.push_back({inputs[i], static_cast<std::int8_t>(std::clamp(rest, INT8_MIN, INT8_MAX))});
    }
  }
  return edges;
}

double seconds_of(const Cost& cost, std::int64_t rows, std::int64_t inputs, std::int64_t outputs,
                  const Target& target) {
  constexpr double kInputVectorClocks = 16;
  constexpr double kOutputVectorClocks = 8;
  const double at_the_ends =
      (kInputVectorClocks * real(inputs) + kOutputVectorClocks * real(outputs)) * 2 /
      target.block_rows;
  const double clocks = cost.block_clocks * real(ceil_div(rows, cost.block_rows)) +
                        (cost.row_clocks + at_the_ends) * real(rows);
  return std::max(clocks, cost.weight_bytes / kMemoryBytesPerClock) / target.threads / target.clock;
}

}  // namespace sparseline::cpu::int8
