#include "plan/gpu/streamed.hpp"

#include <algorithm>
#include <numeric>

#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/records.hpp"

namespace sparseline::plan::gpu {
namespace {

/// Moves each panel of a run to the fresh record before its own, or into the run for the first.
void gather_ahead(Records& records, std::int64_t end, Run& run) {
  auto* earlier = &run.slots;
  for (std::int64_t record = run.first_record; record < end; ++record) {
    auto& slots = records.header(record).slots;
    if ((slots[0][0] & kFresh) == 0) continue;
    for (int lane = 0; lane < 4; ++lane) {
      for (int load = 0; load < 4; ++load) {
        std::uint32_t& word = (*earlier)[lane][load];
        word = (word & ~kSlotMask) | (slots[lane][load] & kSlotMask);
      }
      (*earlier)[lane][0] |= kGathersAhead;
    }
    earlier = &slots;
  }
}

void pack_runs(const LayerPlan& layer, const Target& target, StreamedStep& step, Image& image) {
  const int length = choose_run_tiles(layer, target);
  Records records(std::ssize(layer.blocks), target.half);
  std::vector<Run> runs;
  for (std::int32_t first = 0; first < layer.tiles(); first += length) {
    std::vector<std::int32_t> tiles(std::min(length, layer.tiles() - first));
    std::iota(tiles.begin(), tiles.end(), first);
    Run run{.slots = {}, .first_record = layer.tile_start[first], .first_tile = first};
    records.write(run.first_record, layer, tiles, 0, std::identity{});
    gather_ahead(records, layer.tile_start[tiles.back() + 1], run);
    runs.push_back(run);
  }
  step.runs = static_cast<int>(runs.size());
  step.record_count = std::ssize(layer.blocks);
  step.run_table = image.add(std::move(runs));
  step.records = records.add_to(image);
}

EdgeLists pack_lists(const SparseMatrix& matrix, Image& image) {
  std::vector<Edge> edges(matrix.nonzeros());
  for (std::size_t i = 0; i < edges.size(); ++i) edges[i] = {matrix.indices()[i], matrix.values()[i]};
  return {image.add(std::vector(matrix.offsets().begin(), matrix.offsets().end())), image.add(std::move(edges))};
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
      const auto stages = ceil_div(collect_inputs(first, std::min(loose_.rows(), first + group_size)), stage_inputs_);
      for (std::int64_t warp = 0; warp < kStagedWarps; ++warp) {
        for (std::int32_t stage = 0; stage < stages; ++stage) {
          for (int quad = 0; quad < quads_; ++quad) add_list(first + (warp * quads_ + quad) * kQuad, stage);
        }
      }
    }
    edges_.resize(edges_.size() + std::size_t{kRecordsAhead} * 2 * kQuad);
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
    for (std::int64_t member = 0; member < kQuad && first_output + member < loose_.rows(); ++member) {
      const auto inputs = loose_.indices(first_output + member);
      const auto weights = loose_.values(first_output + member);
      const auto staged = std::ranges::equal_range(inputs, stage, {}, stage_of);
      edges_.resize(std::max(edges_.size(), base + round_up(staged.size(), 2) * kQuad));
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

StreamedStep pack_streamed(const LayerPlan& layer, bool reads_input, const Target& target, Image& image) {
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
