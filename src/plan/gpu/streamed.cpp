#include "plan/gpu/streamed.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/records.hpp"

namespace sparseline::plan::gpu {
namespace {

/// Moves each panel of a run to the place from which the kernel asks for it.
void gather_ahead(Records& records, std::int64_t end, Run& run) {
  std::vector<PanelSlots*> places;
  for (PanelSlots& panel : run.panels) places.push_back(&panel);
  for (std::int64_t record = run.first_record; record < end; ++record) {
    PanelSlots& slots = records.header(record).slots;
    if ((slots[0][0] & kFresh) == 0) continue;
    PanelSlots& earlier = *places[places.size() - kPanelsAhead];
    for (int lane = 0; lane < 4; ++lane) {
      for (int load = 0; load < 4; ++load) {
        earlier[lane][load] = (earlier[lane][load] & ~kSlotMask) | (slots[lane][load] & kSlotMask);
      }
      earlier[lane][0] |= kGathersAhead;
    }
    places.push_back(&slots);
  }
}

/// Adds a run for each tile of `run` whose panels can all be asked for at once.
void add_single_tiles(Records& records, std::int32_t end, const Run& run,
                      std::vector<Run>& singles) {
  Run single{.panels = {}, .first_record = run.first_record, .first_tile = run.first_tile};
  for (std::int32_t record = run.first_record; record < end; ++record) {
    PanelSlots slots = records.header(record).slots;
    for (auto& lane : slots) lane[0] |= kGathersAhead;
    const bool fits = record - single.first_record < kPanelsAhead;
    if (fits) single.panels[record - single.first_record] = slots;
    if ((slots[0][0] & kEndsTile) == 0) continue;
    if (fits) singles.push_back(single);
    single = {.panels = {}, .first_record = record + 1, .first_tile = run.first_tile};
  }
}

/// Every other run goes backwards, so that neighbours read the panel between them at the same
/// time, and only one of them from memory.
void write_run(const LayerPlan& layer, std::int32_t first, std::int32_t end, bool backwards,
               Records& records) {
  std::int64_t record = layer.tile_start[first];
  const Panel* held = nullptr;
  for (std::int32_t i = 0; i < end - first; ++i) {
    const std::int32_t tile = backwards ? end - 1 - i : first + i;
    const auto blocks = static_cast<std::int32_t>(layer.panels_of(tile).size());
    for (std::int32_t k = 0; k < blocks; ++k, ++record) {
      const std::int32_t block = layer.tile_start[tile] + (backwards ? blocks - 1 - k : k);
      const bool fresh = held == nullptr || *held != layer.panels[block];
      held = &layer.panels[block];
      records.write(record, layer, tile, *held, &layer.blocks[block], std::identity{});
      records.tag(record, (fresh ? kFresh : 0) | (k + 1 == blocks ? kEndsTile : 0), tile - first);
    }
  }
}

void pack_runs(const LayerPlan& layer, const Target& target, StreamedStep& step, Image& image) {
  // Tiles that are only partly filled can take four slots for a neuron.
  if (layer.inputs > std::int64_t{kSlotMask} + 1)
    fail("a layer's padded inputs are {}, but the GPU's limit is {}", layer.inputs, kSlotMask + 1);
  const int length = choose_run_tiles(layer, target);
  Records records(std::ssize(layer.blocks), target.half);
  std::vector<Run> runs;
  std::vector<Run> singles;
  for (std::int32_t first = 0; first < layer.tiles(); first += length) {
    const std::int32_t end = std::min(first + length, layer.tiles());
    Run run{.panels = {}, .first_record = layer.tile_start[first], .first_tile = first};
    write_run(layer, first, end, runs.size() % 2 == 1, records);
    records.tag(layer.tile_start[end] - 1, kEndsWork, 0);
    add_single_tiles(records, layer.tile_start[end], run, singles);
    gather_ahead(records, layer.tile_start[end], run);
    runs.push_back(run);
  }
  step.runs = {static_cast<int>(runs.size()), image.add(std::move(runs))};
  if (std::ssize(singles) == layer.tiles()) {
    step.single_tiles = {layer.tiles(), image.add(std::move(singles))};
  }
  step.record_count = std::ssize(layer.blocks);
  step.records = records.add_to(image);
}

EdgeLists pack_lists(const SparseMatrix& matrix, Image& image) {
  std::vector<Edge> edges(matrix.nonzeros());
  for (std::size_t i = 0; i < edges.size(); ++i) {
    edges[i] = {matrix.indices()[i], matrix.values()[i]};
  }
  return {image.add(std::vector(matrix.offsets().begin(), matrix.offsets().end())),
          image.add(std::move(edges))};
}

/// Builds the lists of the staged kernel, one group of outputs after another.
class StagePacker {
 public:
  StagePacker(const SparseMatrix& loose, int quads, int stage_inputs)
      : loose_(loose), quads_(quads), stage_inputs_(stage_inputs), place_(loose.columns()) {}

  Stages pack(Image& image) {
    const std::int64_t group_size = std::int64_t{kStagedWarps} * quads_ * kQuad;
    for (std::int64_t first = 0; first < loose_.rows(); first += group_size) {
      list_start_.push_back(std::ssize(starts_) - 1);
      const auto stages = ceil_div(
          collect_inputs(first, std::min(loose_.rows(), first + group_size)), stage_inputs_);
      for (std::int64_t warp = 0; warp < kStagedWarps; ++warp) {
        for (std::int32_t stage = 0; stage < stages; ++stage) {
          for (int quad = 0; quad < quads_; ++quad) {
            add_list(first + (warp * quads_ + quad) * kQuad, stage);
          }
        }
      }
    }
    edges_.resize(edges_.size() + std::size_t{kPairsAhead} * 2 * kQuad);
    return {.groups = static_cast<int>(list_start_.size()),
            .quads = quads_,
            .stage_inputs = stage_inputs_,
            .lines = std::ssize(inputs_),
            .input_start = image.add(std::move(input_start_)),
            .inputs = image.add(std::move(inputs_)),
            .list_start = image.add(std::move(list_start_)),
            .lists = {image.add(std::move(starts_)), image.add(std::move(edges_))}};
  }

 private:
  std::int32_t collect_inputs(std::int64_t first, std::int64_t end) {
    const auto offsets = loose_.offsets();
    std::vector<bool> used(loose_.columns());
    for (std::int64_t i = offsets[first]; i < offsets[end]; ++i) used[loose_.indices()[i]] = true;
    std::int32_t count = 0;
    for (std::int32_t input = 0; input < loose_.columns(); ++input) {
      place_[input] = count;
      if (!used[input]) continue;
      inputs_.push_back(input);
      ++count;
    }
    input_start_.push_back(std::ssize(inputs_));
    return count;
  }

  void add_list(std::int64_t first_output, std::int32_t stage) {
    const std::size_t base = edges_.size();
    const auto stage_of = [&](std::int32_t input) { return place_[input] / stage_inputs_; };
    for (std::int64_t member = 0; member < kQuad && first_output + member < loose_.rows();
         ++member) {
      const auto inputs = loose_.indices(first_output + member);
      const auto weights = loose_.values(first_output + member);
      const auto staged = std::ranges::equal_range(inputs, stage, {}, stage_of);
      edges_.resize(std::max(edges_.size(), base + round_up(staged.size(), 2 * kListPairs) * kQuad),
                    {kZeroLine, 0});
      for (std::int64_t k = 0; k < std::ssize(staged); ++k) {
        edges_[base + (k / 2 * kQuad + member) * 2 + k % 2] = {
            place_[staged[k]] % stage_inputs_, weights[staged.begin() - inputs.begin() + k]};
      }
    }
    starts_.push_back(std::ssize(edges_));
  }

  const SparseMatrix& loose_;
  int quads_;
  int stage_inputs_;
  std::vector<std::int32_t> place_;  ///< Of each input among those of the current group.
  std::vector<std::int64_t> input_start_{0};
  std::vector<std::int32_t> inputs_;
  std::vector<std::int64_t> list_start_;
  std::vector<std::int64_t> starts_{0};
  std::vector<Edge> edges_;
};

}  // namespace

StreamedStep pack_streamed(const LayerPlan& layer, bool reads_input, const Target& target,
                           Image& image) {
  StreamedStep step{.activation = layer.activation,
                    .first_loose = layer.first_loose(),
                    .loose_outputs = static_cast<int>(layer.loose.rows()),
                    .loose_edges = layer.loose.nonzeros()};
  if (layer.tiles() > 0) pack_runs(layer, target, step, image);
  if (layer.all_tiled()) return step;
  step.loose_bias = image.add(std::vector(layer.bias.begin() + step.first_loose, layer.bias.end()));
  if (const int quads = choose_staged_quads(layer.loose, target); quads > 0) {
    step.loose = StagePacker(layer.loose, quads, stage_inputs(target)).pack(image);
  } else {
    step.loose = pack_lists(layer.loose, image);
  }
  if (reads_input && layer.tiles() == 0 && layer.outputs <= target.limits.shared_bytes / 4) {
    step.pushed = pack_lists(transposed(layer.loose), image);
  }
  return step;
}

}  // namespace sparseline::plan::gpu
