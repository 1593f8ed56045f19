#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/parallel.hpp"
#include "kernels/cpu/lookup/lookup.hpp"

namespace sparseline::cpu::lookup {
namespace {

using int8::Edge;
using int8::kGroup;

constexpr double kStepClocks = 1.15;  // For each row.
constexpr double kRunClocks = 30;

/// The larger block pays if a tile takes about a step from each of its tables, or half as many if
/// the blocks of a usual call stay in L2.
Stretches stretches_for(const int8::Problem& problem) {
  constexpr std::int64_t kUsualRows = 128;
  const SparseMatrix& weights = problem.weights;
  const double bytes = real(kUsualRows * weights.columns() * kAligned.pitch) / kAligned.inputs;
  const double least_density = bytes <= problem.target.l2_bytes / 2 ? 0.08 : 0.16;
  const bool pays =
      real(weights.nonzeros()) >= least_density * real(weights.rows() * weights.columns());
  return problem.settings.find("lookup.aligned").value_or(pays ? 1 : 0) != 0 ? kAligned
                                                                             : kUnaligned;
}

/// The stretches of the fewest like passes that stay in L1.
int pass_stretches(const int8::Problem& problem, const Stretches& stretches) {
  constexpr int kMostBytes = 1 << 16;
  const int bytes = problem.settings.find("lookup.pass_bytes")
                        .value_or(static_cast<int>(problem.target.l1_bytes / 2));
  const int most = std::clamp(bytes, stretches.bytes(), kMostBytes) / stretches.bytes();
  const auto all = static_cast<int>(ceil_div(problem.weights.columns(), stretches.inputs));
  return ceil_div(all, ceil_div(all, most));
}

/// One group's edges, by the length of their outputs.
class SortedGroup {
 public:
  SortedGroup(const SparseMatrix& weights, std::int64_t first) {
    std::array<std::vector<Edge>, kGroup> unsorted;
    for (int i = 0; i < kGroup && first + i < weights.rows(); ++i)
      unsorted[i] = int8::edges_of(weights, first + i);
    std::array<int, kGroup> order{};
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return unsorted[i].size(); });
    for (int place = 0; place < kGroup; ++place) {
      places[order[place]] = place;
      edges_[place] = std::move(unsorted[order[place]]);
      edges_[place].push_back({kEnd, 0});
    }
  }

  /// Calls visit(the table's first input, step). A table starts with the first input that is left.
  void for_steps(int tile, int grain, const auto& visit) const {
    std::array<const Edge*, kTile> next{};
    for (int lane = 0; lane < kTile; ++lane) next[lane] = edges_[tile * kTile + lane].data();
    while (true) {
      const std::int32_t least = std::ranges::min(next, {}, &Edge::input)->input;
      if (least == kEnd) return;
      const std::int32_t first = least / grain * grain;
      Step step{};
      for (int i = 0; i < kTable; ++i) {
        const Edge*& edge = next[i / 4];
        if (edge->input - first >= kTable) continue;
        step.inputs[i] = edge->input - first;
        step.weights[i] = edge++->weight;
      }
      visit(first, step);
    }
  }

  Places places{};

 private:
  static constexpr std::int32_t kEnd = INT32_MAX;

  std::array<std::vector<Edge>, kGroup> edges_;
};

Panel pack_panel(const SparseMatrix& weights, const Stretches& stretches, int pass) {
  Panel by_tile;
  std::vector<std::pair<Run, std::ptrdiff_t>> runs;  // With its first step.
  for (std::int64_t first = 0; first < weights.rows(); first += kGroup) {
    const SortedGroup group(weights, first);
    by_tile.places.push_back(group.places);
    for (int own = 0; own < kGroupTiles; ++own) {
      const auto tile = static_cast<std::uint8_t>(first / kTile + own);
      runs.emplace_back(Run{0, tile, true, 0}, std::ssize(by_tile.steps));
      group.for_steps(own, stretches.grain, [&](std::int32_t input, const Step& step) {
        const std::int32_t stretch = input / stretches.inputs;
        if (runs.back().first.first_stretch != stretch / pass * pass)
          runs.emplace_back(Run{stretch / pass * pass, tile, false, 0}, std::ssize(by_tile.steps));
        ++runs.back().first.length;
        by_tile.steps.push_back(step);
        by_tile.tables.push_back(stretch % pass * stretches.bytes() + input % stretches.inputs);
      });
    }
  }
  std::ranges::stable_sort(runs, {}, [](const auto& one) { return one.first.first_stretch; });
  Panel panel{{}, {}, {}, std::move(by_tile.places)};
  panel.steps.reserve(by_tile.steps.size());
  panel.tables.reserve(by_tile.steps.size());
  for (const auto& [run, first] : runs) {
    panel.runs.push_back(run);
    std::copy_n(by_tile.steps.begin() + first, run.length, std::back_inserter(panel.steps));
    std::copy_n(by_tile.tables.begin() + first, run.length, std::back_inserter(panel.tables));
  }
  return panel;
}

struct Packed final : int8::Kernel {
  std::vector<Panel> panels;
  Stretches stretches{};
  Function* function = nullptr;

  void lay_out(const Rows<const std::uint8_t>& from, int rows, std::uint8_t* block) const override {
    static_assert(kUnaligned.pitch <= int8::kRowPadding);
    const auto [pitch, inputs, grain] = stretches;
    for (std::int64_t input = 0; input < from.width; input += inputs, block += kRows * pitch) {
      for (std::int64_t part = 0; part < pitch; part += kTable) {
        for (std::int64_t row = 0; row < rows; ++row) {
          std::memcpy(block + row * pitch + part, from.data + row * from.stride + input + part,
                      kTable);
        }
      }
    }
  }

  void launch(std::int64_t panel, const int8::RowBlock& block) const override {
    function(panels[panel], panels[std::min(panel + 1, std::ssize(panels) - 1)],
             panel * panel_outputs / kGroup, block);
  }

  void unpack(std::int64_t number, std::span<RowBuilder> outputs) const override {
    const Panel& panel = panels[number];
    std::array<std::size_t, int8::kMostPanel> output_at{};
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      output_at[i / kGroup * kGroup + panel.places[i / kGroup][i % kGroup]] = i;
    }
    std::size_t step = 0;
    for (const Run& run : panel.runs) {
      for (const std::size_t end = step + run.length; step != end; ++step) {
        const int table = panel.tables[step];
        const int first = (run.first_stretch + table / stretches.bytes()) * stretches.inputs +
                          table % stretches.bytes();
        for (int i = 0; i < kTable; ++i) {
          outputs[output_at[run.tile * kTile + i / 4]].add(first + panel.steps[step].inputs[i],
                                                           panel.steps[step].weights[i]);
        }
      }
    }
  }
};

int8::Cost cost_of_steps(double steps, double runs, std::int64_t outputs) {
  return {kRows, 2 * steps + kRunClocks * runs, (kStepClocks - 2.0 / kRows) * steps,
          steps * (sizeof(Step) + sizeof(std::uint16_t)) + runs * sizeof(Run) +
              real(ceil_div(outputs, kGroup)) * sizeof(Places)};
}

/// How full the steps are depends on where the zeros lie. So this counts those of some groups.
std::optional<int8::Cost> cost_of(const int8::Problem& problem) {
  if (!has_instructions(problem.target) && !problem.settings.families.contains("lookup"))
    return std::nullopt;
  constexpr std::int64_t kSamples = 8;
  const Stretches stretches = stretches_for(problem);
  const SparseMatrix& weights = problem.weights;
  const std::int64_t stride = ceil_div(ceil_div(weights.rows(), kGroup), kSamples) * kGroup;
  double steps = 1;
  double edges = 1;
  for (std::int64_t first = 0; first < weights.rows(); first += stride) {
    const SortedGroup group(weights, first);
    for (int tile = 0; tile < kGroupTiles; ++tile)
      group.for_steps(tile, stretches.grain, [&](auto, const auto&) { ++steps; });
    edges += real(weights.offsets()[std::min(first + kGroup, weights.rows())] -
                  weights.offsets()[first]);
  }
  steps *= real(weights.nonzeros()) / edges;
  const std::int64_t passes =
      ceil_div(weights.columns(), pass_stretches(problem, stretches) * stretches.inputs);
  return cost_of_steps(steps, std::min(steps, real(passes * ceil_div(weights.rows(), kTile))),
                       weights.rows());
}

std::shared_ptr<const int8::Kernel> pack(const int8::Problem& problem, const int8::Cost& /*cost*/) {
  const SparseMatrix& weights = problem.weights;
  const auto packed = std::make_shared<Packed>();
  const Stretches stretches = packed->stretches = stretches_for(problem);
  packed->description = "int8 lookup";
  packed->panel_outputs = problem.panel_outputs();
  packed->block_bytes = ceil_div(weights.columns(), stretches.inputs) * stretches.bytes();
  packed->function = function_for(problem.target, stretches);
  packed->panels.resize(ceil_div(weights.rows(), packed->panel_outputs));
  parallel_ranges(weights.rows(), packed->panel_outputs, [&](std::int64_t first, std::int64_t end) {
    packed->panels[first / packed->panel_outputs] =
        pack_panel(weights.slice(first, end), stretches, pass_stretches(problem, stretches));
  });
  std::int64_t steps = 0;
  std::int64_t runs = 0;
  for (const Panel& panel : packed->panels) {
    steps += std::ssize(panel.steps);
    runs += std::ssize(panel.runs);
  }
  packed->cost = cost_of_steps(real(steps), real(runs), weights.rows());
  return packed;
}

}  // namespace

int8::Family family() { return {"lookup", cost_of, pack}; }

}  // namespace sparseline::cpu::lookup
