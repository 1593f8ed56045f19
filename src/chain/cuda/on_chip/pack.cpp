#include "chain/cuda/on_chip/on_chip.hpp"

#include <algorithm>
#include <numeric>

#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline::cuda {
namespace {

using List = std::vector<std::int32_t>;

/// The tiles that a part computes in a layer.
using TilesOf = std::function<std::span<const std::int32_t>(std::int64_t layer, int part)>;

List count_to(std::int32_t count) {
  List numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// A warp's tiles in one layer, which its part numbers from `first`.
struct Work {
  const LayerPlan& layer;
  std::span<const std::int32_t> tiles;
  int first;

  Work(const LayerPlan& of_layer, std::span<const std::int32_t> all, int warp, int warps)
      : layer(of_layer), first(first_of_warp(std::ssize(all), warp, warps)) {
    tiles = all.subspan(first, first_of_warp(std::ssize(all), warp + 1, warps) - first);
  }

  [[nodiscard]] std::int64_t records() const {
    std::int64_t count = 0;
    for (const std::int32_t tile : tiles) count += round_up(std::ssize(layer.panels_of(tile)), 2);
    return std::max<std::int64_t>(2, count);
  }

  void write(Records& records, std::int64_t record, const Locate& locate) const {
    const std::int64_t begin = record;
    const Panel* held = nullptr;
    int number = first;
    for (const std::int32_t tile : tiles) {
      const std::int32_t end = layer.tile_start[tile + 1];
      for (std::int32_t block = layer.tile_start[tile]; block < end; block += 2, record += 2) {
        const std::int32_t second = std::min(block + 1, end - 1);
        const bool fresh = held == nullptr || *held != layer.panels[block];
        held = &layer.panels[second];
        records.write(record, layer, tile, layer.panels[block], &layer.blocks[block], locate);
        records.write(record + 1, layer, tile, *held,
                      second > block ? &layer.blocks[second] : nullptr, locate);
        records.tag(record, (fresh ? kFresh : 0) | (second + 1 == end ? kEndsTile : 0), number);
      }
      ++number;
    }
    // A warp with no tile still has to reach the barrier, so it gets a pair that ends none.
    if (tiles.empty()) {
      for (const std::int64_t end = record + 2; record < end; ++record) {
        records.write(record, layer, 0, Panel{}, nullptr, [](std::int32_t) { return 0U; });
      }
    }
    records.tag(record - 2, kEndsWork, 0);
    for (std::int64_t pair = begin; pair < record; pair += 2) {
      for (auto& lane : records.header(pair).slots) lane[2] |= 2U << kTagShift;
    }
  }
};

OnChipShape make_shape(std::span<const LayerPlan> layers, int parts, int warps,
                       const TilesOf& tiles_of) {
  OnChipShape shape{.parts = parts, .warps = warps};
  for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    for (int part = 0; part < parts; ++part) {
      const auto tiles = tiles_of(layer, part);
      std::int64_t busiest = 0;
      for (int warp = 0; warp < shape.warps; ++warp) {
        busiest = std::max(busiest, Work(layers[layer], tiles, warp, warps).records());
      }
      shape.records += static_cast<double>(busiest) / static_cast<double>(parts * layers.size());
      shape.slots = std::max(shape.slots, static_cast<int>(tiles.size()) * kTile);
    }
  }
  return shape;
}

/// Each warp's records form one stream through all the layers, so it can load across barriers.
OnChipStep pack(std::span<const LayerPlan> layers, const OnChipShape& shape,
                const TilesOf& tiles_of,
                const std::function<Locate(std::int64_t layer, int part)>& locate,
                const OnChipTarget& target, Image& image) {
  const int streams = shape.parts * shape.warps;
  const auto work = [&](std::int64_t layer, int stream) {
    return Work(layers[layer], tiles_of(layer, stream / shape.warps), stream % shape.warps,
                shape.warps);
  };
  OnChipStep step{target, shape, layers.front().epilogue, layers.front().epilogue.bias_always};
  List starts(layers.size() * streams);
  std::int64_t count = 0;
  for (int stream = 0; stream < streams; ++stream) {
    for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      const Work own = work(layer, stream);
      starts[layer * streams + stream] = static_cast<std::int32_t>(count);
      count += own.records();
      step.plain =
          step.plain && own.records() <= 2 * std::max<std::int64_t>(1, std::ssize(own.tiles));
    }
  }
  Records records(count, target.element);
  parallel_for(streams, [&](std::int64_t number) {
    const auto stream = static_cast<int>(number);
    for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      work(layer, stream)
          .write(records, starts[layer * streams + stream], locate(layer, stream / shape.warps));
    }
  });
  step.records = std::move(records).move_to(image);
  step.starts = image.add(std::move(starts));
  return step;
}

/// The even division of whole layers between blocks.
class Division {
 public:
  Division(std::span<const LayerPlan> layers, int blocks) : layers_(layers), blocks_(blocks) {
    std::int32_t widest = 0;
    for (std::int64_t boundary = 0; boundary <= std::ssize(layers); ++boundary) {
      widest = std::max(widest, width(boundary));
    }
    numbers_ = count_to(widest);
  }

  /// The tiles per block, before layer `boundary`.
  [[nodiscard]] std::int32_t span(std::int64_t boundary) const {
    return ceil_div(width(boundary), blocks_);
  }

  [[nodiscard]] Share share(std::int64_t boundary, int block) const {
    const std::int32_t first = std::min(width(boundary), block * span(boundary));
    return {first, std::min(span(boundary), width(boundary) - first)};
  }

  [[nodiscard]] TilesOf tiles_of() const {
    return [this](std::int64_t layer, int block) {
      const Share tiles = share(layer + 1, block);
      return std::span(numbers_).subspan(tiles.first, tiles.count);
    };
  }

  [[nodiscard]] const List& numbers() const { return numbers_; }

 private:
  [[nodiscard]] std::int32_t width(std::int64_t boundary) const {
    return (boundary == 0 ? layers_.front().inputs : layers_[boundary - 1].outputs) / kTile;
  }

  std::span<const LayerPlan> layers_;
  int blocks_;
  List numbers_;
};

TilesOf tiles_of_cones(const std::vector<Cone>& cones) {
  return [&cones](std::int64_t layer, int part) { return std::span(cones[part][layer + 1]); };
}

}  // namespace

OnChipShape whole_shape(std::span<const LayerPlan> layers, int blocks, Split split) {
  const Division division(layers, blocks);
  OnChipShape shape = make_shape(layers, blocks, kOnChipWarps, division.tiles_of());
  shape.cluster = blocks > 1;
  shape.split = split;
  shape.slots = std::max(shape.slots, division.span(0) * kTile);
  return shape;
}

OnChipStep pack_whole(std::span<const LayerPlan> layers, int blocks, Split split,
                      const OnChipTarget& target, Image& image) {
  const OnChipShape shape = whole_shape(layers, blocks, split);
  if (split != Split::none) {
    return {.target = target,
            .shape = shape,
            .epilogue = layers.front().epilogue,
            .split = pack_split(layers, shape.slots, image)};
  }
  const Division division(layers, blocks);
  const auto locate = [&](std::int64_t layer, int /*block*/) {
    return [span = static_cast<std::uint32_t>(division.span(layer) * kTile)](std::uint32_t slot) {
      return (slot / span) << kRankShift | slot % span;
    };
  };
  OnChipStep step = pack(layers, shape, division.tiles_of(), locate, target, image);
  std::vector<Share> shares;
  for (std::int64_t boundary = 0; boundary <= std::ssize(layers); ++boundary) {
    for (int block = 0; block < blocks; ++block) shares.push_back(division.share(boundary, block));
  }
  step.shares = image.add(std::move(shares));
  step.tiles = image.add(division.numbers());
  return step;
}

OnChipShape cone_shape(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                       const OnChipTarget& target) {
  OnChipShape shape = make_shape(layers, static_cast<int>(cones.size()),
                                 target.config.warps_in_a_cone(), tiles_of_cones(cones));
  for (const Cone& cone : cones) {
    shape.slots = std::max(shape.slots, static_cast<int>(cone.front().size()) * kTile);
  }
  return shape;
}

OnChipStep pack_cones(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                      const OnChipTarget& target, Image& image) {
  const auto locate = [&](std::int64_t layer, int part) {
    return [&held = cones[part][layer]](std::int32_t slot) -> std::uint32_t {
      return (std::ranges::lower_bound(held, slot / kTile) - held.begin()) * kTile + slot % kTile;
    };
  };
  OnChipStep step =
      pack(layers, cone_shape(layers, cones, target), tiles_of_cones(cones), locate, target, image);
  std::vector<Share> shares;
  List tiles;
  for (std::size_t boundary = 0; boundary <= layers.size(); ++boundary) {
    for (const Cone& cone : cones) {
      shares.push_back({static_cast<std::int32_t>(tiles.size()),
                        static_cast<std::int32_t>(cone[boundary].size())});
      tiles.insert(tiles.end(), cone[boundary].begin(), cone[boundary].end());
    }
  }
  step.shares = image.add(std::move(shares));
  step.tiles = image.add(std::move(tiles));
  return step;
}

}  // namespace sparseline::cuda
