#include <algorithm>
#include <utility>

#include "core/parallel.hpp"
#include "kernels/cpu/quads/quads.hpp"

namespace sparseline::cpu::quads {
namespace {

using int8::Edge;

constexpr double kListClocks = 22;
constexpr double kFarQuadClocks = 2;  // More, with its inputs in L2.
constexpr int kMostPassBytes = 1 << 16;

int block_rows(const Target& target) { return rows_in_block(2 * target.block_rows); }

double quad_clocks(const Target& target) {
  if (target.block_rows == kMostBlockRows) return target.has_vnni ? 8.5 : 11;
  return target.block_rows == 16 ? 6 : 9;
}

/// The inputs that the lists take at a time, and what follows from that.
struct Passes {
  std::int32_t lines;
  double lists;
  double quads;
  double clocks;
};

Passes passes_of(const int8::Problem& problem, double most_bytes) {
  const SparseMatrix& weights = problem.weights;
  const int most_lines =
      std::clamp(static_cast<int>(most_bytes), 1, kMostPassBytes) / block_rows(problem.target);
  const std::int64_t passes = ceil_div(weights.columns(), std::max(1, most_lines));
  const auto lines = static_cast<std::int32_t>(ceil_div(weights.columns(), passes));
  const double lists = real(std::min(weights.nonzeros(), passes * weights.rows()));
  const double quads = std::max(lists, real(weights.nonzeros()) / 4 + lists / 2);
  const double far =
      std::max(0.0, 1 - 0.75 * problem.target.l1_bytes / lines / block_rows(problem.target));
  return {lines, lists, quads,
          lists * kListClocks + quads * (quad_clocks(problem.target) + far * kFarQuadClocks)};
}

Passes best_passes(const int8::Problem& problem) {
  if (const auto pinned = problem.settings.find("quads.pass_bytes"))
    return passes_of(problem, *pinned);
  return std::ranges::min(passes_of(problem, 0.75 * problem.target.l1_bytes),
                          passes_of(problem, kMostPassBytes), {}, &Passes::clocks);
}

/// Pairs the lowest weight with the highest, and so on inwards, so that the signs differ while they
/// can. A weight that is too large for its partner gets a zero instead.
std::vector<Edge> in_safe_pairs(std::span<Edge> edges) {
  constexpr int kMostSum = INT16_MAX / UINT8_MAX;
  std::ranges::sort(edges, {}, [](const Edge& edge) { return std::pair(edge.weight, edge.input); });
  std::vector<Edge> paired;
  paired.reserve(edges.size() + 4);
  for (std::int64_t low = 0, high = std::ssize(edges) - 1; low <= high;) {
    const int sum = edges[low].weight + edges[high].weight;
    const bool fits = low < high && std::abs(sum) <= kMostSum;
    const Edge first = sum < 0 ? edges[low++] : edges[high--];
    paired.push_back(first);
    paired.push_back(!fits ? Edge{first.input, 0} : edges[sum < 0 ? high-- : low++]);
  }
  paired.resize(round_up(paired.size(), 4), {paired.back().input, 0});
  return paired;
}

Panel pack_panel(const SparseMatrix& weights, std::int32_t pass_lines, int line_bytes) {
  std::vector<std::pair<List, std::vector<Edge>>> lists;
  std::size_t quads = 0;
  for (std::int64_t output = 0; output < weights.rows(); ++output) {
    std::vector<Edge> edges = int8::edges_of(weights, output);
    for (auto next = edges.begin(); next != edges.end();) {
      const std::int32_t first = next->input / pass_lines * pass_lines;
      const auto end =
          std::ranges::lower_bound(next, edges.end(), first + pass_lines, {}, &Edge::input);
      std::vector<Edge> paired = in_safe_pairs({std::exchange(next, end), end});
      const List list{first, static_cast<std::uint16_t>(output),
                      static_cast<std::uint16_t>(paired.size() / 4)};
      lists.emplace_back(list, std::move(paired));
      quads += list.length;
    }
  }
  // The loops over lists of like length end where the processor expects.
  std::ranges::stable_sort(lists, {}, [](const auto& one) {
    return std::pair(one.first.first_input, one.first.length);
  });
  Panel panel;
  panel.lists.reserve(lists.size());
  panel.quads.reserve(quads);
  for (const auto& [list, edges] : lists) {
    panel.lists.push_back(list);
    for (std::size_t i = 0; i < edges.size(); ++i) {
      if (i % 4 == 0) panel.quads.emplace_back();
      panel.quads.back().lines[i % 4] = (edges[i].input - list.first_input) * line_bytes;
      panel.quads.back().weights[i % 4] = edges[i].weight;
    }
  }
  return panel;
}

struct Packed final : int8::Kernel {
  std::vector<Panel> panels;
  Functions functions{};

  void lay_out(const Rows<const std::uint8_t>& from, int rows, std::uint8_t* block) const override {
    functions.lay_out(from, rows, block);
  }

  void launch(std::int64_t panel, const int8::RowBlock& block) const override {
    const std::int64_t first = panel * panel_outputs;
    const auto outputs =
        static_cast<int>(std::min<std::int64_t>(panel_outputs, block.outputs.y.columns - first));
    functions.launch(panels[panel], first / int8::kGroup, ceil_div(outputs, int8::kGroup), block);
  }

  void unpack(std::int64_t panel, std::span<RowBuilder> outputs) const override {
    const Quad* quad = panels[panel].quads.data();
    for (const List& list : panels[panel].lists) {
      for (const Quad* const end = quad + list.length; quad != end; ++quad) {
        for (int i = 0; i < 4; ++i) {
          outputs[list.output].add(list.first_input + quad->lines[i] / cost.block_rows,
                                   quad->weights[i]);
        }
      }
    }
  }
};

std::optional<int8::Cost> cost_of(const int8::Problem& problem) {
  constexpr double kLineClocks = 5;
  const Passes passes = best_passes(problem);
  const double lines = real(problem.weights.columns() + 4 * problem.weights.rows());
  const int rows = block_rows(problem.target);
  return int8::Cost{rows, passes.clocks + lines, lines * kLineClocks / 32,
                    passes.lists * sizeof(List) + passes.quads * sizeof(Quad)};
}

std::shared_ptr<const int8::Kernel> pack(const int8::Problem& problem, const int8::Cost& cost) {
  const SparseMatrix& weights = problem.weights;
  const auto packed = std::make_shared<Packed>();
  packed->description = "int8 quads";
  packed->cost = cost;
  packed->panel_outputs = problem.panel_outputs();
  packed->block_bytes = round_up(weights.columns(), 16) * cost.block_rows;
  Target target = problem.target;
  target.has_vnni = target.has_vnni && problem.settings.find("quads.vnni") != 0;
  packed->functions = best_functions(target);
  packed->panels.resize(ceil_div(weights.rows(), packed->panel_outputs));
  const std::int32_t pass_lines = best_passes(problem).lines;
  parallel_ranges(weights.rows(), packed->panel_outputs, [&](std::int64_t first, std::int64_t end) {
    packed->panels[first / packed->panel_outputs] =
        pack_panel(weights.slice(first, end), pass_lines, cost.block_rows);
  });
  packed->cost.weight_bytes = 0;
  for (const auto& [lists, quads] : packed->panels) {
    packed->cost.weight_bytes +=
        real(std::ssize(lists)) * sizeof(List) + real(std::ssize(quads)) * sizeof(Quad);
  }
  return packed;
}

}  // namespace

int8::Family family() { return {"quads", cost_of, pack}; }

}  // namespace sparseline::cpu::quads
