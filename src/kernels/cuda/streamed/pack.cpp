#include <algorithm>

#include "core/fail.hpp"
#include "kernels/cuda/streamed/streamed.hpp"

namespace sparseline::cuda::streamed {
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

/// The processor foresees neither the order of a run's blocks nor that of their inputs.
void prefetch_block(const LayerPlan& layer, std::int64_t block) {
  if (block >= std::ssize(layer.blocks)) return;
  for (const auto& line : layer.blocks[block]) __builtin_prefetch(&line, 0, 2);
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
      prefetch_block(layer, record + layer.tile_start[end] - layer.tile_start[first]);
      const std::int32_t block = layer.tile_start[tile] + (backwards ? blocks - 1 - k : k);
      const bool fresh = held == nullptr || *held != layer.panels[block];
      held = &layer.panels[block];
      records.write(record, layer, tile, *held, &layer.blocks[block], std::identity{});
      records.tag(record, (fresh ? kFresh : 0) | (k + 1 == blocks ? kEndsTile : 0), tile - first);
    }
  }
}

}  // namespace

void Streamed::pack(const LayerPlan& layer, Image& image) {
  // Tiles that are only partly filled can take four slots for a neuron.
  if (layer.inputs > std::int64_t{kSlotMask} + 1)
    fail("a layer's padded inputs are {}, but the GPU's limit is {}", layer.inputs, kSlotMask + 1);
  // A run gathers one panel more than it has tiles, but short runs keep more warps busy.
  const auto blocks_per_tile = static_cast<int>(ceil_div(record_count, layer.tiles()));
  const int usual = ceil_div(16 / target.rows_per_word(), blocks_per_tile);
  const int length = std::clamp(config.run_tiles.value_or(usual), 1, 1 << (32 - kTagShift));
  Records written(std::ssize(layer.blocks), target.element);
  std::vector<Run> table;
  std::vector<Run> singles;
  for (std::int32_t first = 0; first < layer.tiles(); first += length) {
    const std::int32_t end = std::min(first + length, layer.tiles());
    Run run{.panels = {}, .first_record = layer.tile_start[first], .first_tile = first};
    write_run(layer, first, end, table.size() % 2 == 1, written);
    written.tag(layer.tile_start[end] - 1, kEndsWork, 0);
    add_single_tiles(written, layer.tile_start[end], run, singles);
    gather_ahead(written, layer.tile_start[end], run);
    table.push_back(run);
  }
  runs = {static_cast<int>(table.size()), image.add(std::move(table))};
  if (std::ssize(singles) == layer.tiles()) {
    single_tiles = {layer.tiles(), image.add(std::move(singles))};
  }
  records = std::move(written).move_to(image);
  epilogue = layer.epilogue;
}

}  // namespace sparseline::cuda::streamed
