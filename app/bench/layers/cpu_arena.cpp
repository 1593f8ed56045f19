#include <algorithm>
#include <cmath>
#include <optional>

#include "bench/layers/arena.hpp"
#include "bench/layers/cold.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "device/blas.hpp"
#include "measure/core_watch.hpp"

namespace sparseline::bench {
namespace {

std::vector<Way> openblas_ways(const LayerProblem& p) {
  constexpr double kMostSerialFlops = 1e8;
  std::vector<Way> ways;
  for (const bool by_output : {false, true}) {
    const auto dense = std::make_shared<std::vector<std::vector<float>>>(
        copies_for(p, 4.0 * p.inputs() * p.outputs()),
        to_dense(by_output ? transposed(p.weights) : p.weights));
    device::Product product{p.rows,
                            p.outputs(),
                            p.inputs(),
                            {p.input, p.inputs()},
                            {nullptr, by_output ? p.inputs() : p.outputs(), by_output},
                            p.output,
                            p.outputs()};
    for (int threads = thread_count(); threads >= 1;
         threads = threads > 1 ? (threads + 3) / 4 : 0) {
      std::vector<Way> copies;
      for (const std::vector<float>& copy : *dense) {
        product.b.data = copy.data();
        copies.push_back({fmt::format("{} {}, {} thread{}", by_output ? "[out][in]" : "[in][out]",
                                      device::blas_kernels(), threads, threads == 1 ? "" : "s"),
                          [dense, product] { device::blas_multiply(product); }, [] {}, threads});
      }
      ways.push_back(in_turn(std::move(copies)));
      if (product.flops() > kMostSerialFlops) break;
    }
  }
  return ways;
}

std::vector<Way> graphblas_in_turn(const LayerProblem& problem) {
  std::vector<std::vector<Way>> copies;
  const double bytes = 8 * static_cast<double>(problem.weights.nonzeros() + 1);
  for (std::size_t copy = 0; copy < copies_for(problem, bytes); ++copy) {
    const std::vector<Way> ways = graphblas_ways(problem);
    copies.resize(ways.size());
    for (std::size_t i = 0; i < ways.size(); ++i) copies[i].push_back(ways[i]);
  }
  std::vector<Way> ways;
  for (std::vector<Way>& same : copies) ways.push_back(in_turn(std::move(same)));
  return ways;
}

std::optional<device::BlasThreads> team_of(const Way& way) {
  if (way.blas_threads == 0) return std::nullopt;
  return std::make_optional<device::BlasThreads>(way.blas_threads);
}

class CpuArena final : public Arena {
 public:
  CpuArena(const SparseMatrix& weights, std::span<const float> input, ElementType type)
      : input_(input.begin(), input.end()),
        output_(input.size() / weights.rows() * weights.columns()),
        problem_{weights,       static_cast<int>(input.size() / weights.rows()),
                 input_.data(), output_.data(),
                 nullptr,       type} {}

  [[nodiscard]] const LayerProblem& problem() const override { return problem_; }

  [[nodiscard]] std::vector<Library> libraries() const override {
    if (problem_.type != ElementType::fp32) return {{"onednn", onednn_ways}};
    return {{"openblas", openblas_ways}, {"graphblas", graphblas_in_turn}};
  }

  [[nodiscard]] measure::Timing time(const Way& way, const measure::Budget& budget) const override {
    measure::let_threads_settle();
    const auto team = team_of(way);
    return measure::time_calls(way.multiply, budget);
  }

  std::vector<float> output_of(const Way& way) override {
    std::ranges::fill(output_, NAN);
    const auto team = team_of(way);
    way.multiply();
    way.deliver();
    return {output_.begin(), output_.end()};
  }

 private:
  CacheAligned<float> input_;
  CacheAligned<float> output_;
  LayerProblem problem_;
};

}  // namespace

std::unique_ptr<Arena> make_cpu_arena_in(ElementType type, const SparseMatrix& weights,
                                         std::span<const float> input) {
  return std::make_unique<CpuArena>(weights, input, type);
}

std::unique_ptr<Arena> make_cpu_arena(const SparseMatrix& weights, std::span<const float> input) {
  return make_cpu_arena_in(ElementType::fp32, weights, input);
}

}  // namespace sparseline::bench
