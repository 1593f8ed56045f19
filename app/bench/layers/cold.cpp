#include "bench/layers/cold.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/target.hpp"

namespace sparseline::bench {

std::size_t copies_for(const LayerProblem& problem, double bytes) {
  if (!problem.cold) return 1;
  constexpr double kMostCopies = 256;
  const cpu::Target target = cpu::Target::here();
  const double cached = target.l3_bytes + target.threads * target.l2_bytes;
  return static_cast<std::size_t>(std::clamp(std::ceil(4 * cached / bytes), 2.0, kMostCopies));
}

Way in_turn(std::vector<Way> copies) {
  Way way = copies.front();
  const auto all = std::make_shared<std::vector<Way>>(std::move(copies));
  const auto turn = std::make_shared<std::size_t>();
  way.multiply = [all, turn] { (*all)[++*turn % all->size()].multiply(); };
  way.deliver = [all, turn] { (*all)[*turn % all->size()].deliver(); };
  return way;
}

std::vector<Way> cold_ways(const Library& library, const LayerProblem& problem) {
  const double bytes = library.sparse ? 8 * static_cast<double>(problem.weights.nonzeros() + 1)
                                      : 4.0 * problem.inputs() * problem.outputs();
  std::vector<std::vector<Way>> copies;
  for (std::size_t copy = 0; copy < copies_for(problem, bytes); ++copy) {
    const std::vector<Way> ways = library.ways(problem);
    copies.resize(ways.size());
    for (std::size_t i = 0; i < ways.size(); ++i) copies[i].push_back(ways[i]);
  }
  std::vector<Way> ways;
  for (std::vector<Way>& same : copies) ways.push_back(in_turn(std::move(same)));
  return ways;
}

}  // namespace sparseline::bench
