#include "plan/gpu/on_chip.hpp"

#include <algorithm>
#include <numeric>

#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "plan/gpu/records.hpp"

namespace sparseline::plan::gpu {
namespace {

using List = std::vector<std::int32_t>;

/// The tiles that a part computes in a layer.
using TilesOf = std::function<std::span<const std::int32_t>(std::int64_t layer, int part)>;

List count_to(std::int32_t count) {
  List numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// The first of a part's tiles that a warp takes.
int first_of_warp(std::span<const std::int32_t> tiles, int warp, int warps) {
  return static_cast<int>(std::ssize(tiles) * warp / warps);
}

std::span<const std::int32_t> tiles_of_warp(std::span<const std::int32_t> tiles, int warp, int warps) {
  const int first = first_of_warp(tiles, warp, warps);
  return tiles.subspan(first, first_of_warp(tiles, warp + 1, warps) - first);
}

OnChipShape make_shape(std::span<const LayerPlan> layers, int parts, const TilesOf& tiles_of, const Target& target) {
  OnChipShape shape{.parts = parts, .warps = target.choices.warps.value_or(kMostOnChipWarps)};
  for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    for (int part = 0; part < parts; ++part) {
      const auto tiles = tiles_of(layer, part);
      std::int64_t busiest = 0;
      for (int warp = 0; warp < shape.warps; ++warp) {
        busiest = std::max(busiest, Records::count(layers[layer], tiles_of_warp(tiles, warp, shape.warps)));
      }
      shape.records += static_cast<double>(busiest) / static_cast<double>(parts * layers.size());
      shape.slots = std::max(shape.slots, static_cast<int>(tiles.size()) * kTile);
    }
  }
  return shape;
}

/// Each warp's records form one stream through all the layers, so it can load across barriers.
OnChipStep pack(std::span<const LayerPlan> layers, const OnChipShape& shape, const TilesOf& tiles_of,
                const std::function<Locate(std::int64_t layer, int part)>& locate, bool half, Image& image) {
  const int streams = shape.parts * shape.warps;
  List starts(layers.size() * streams);
  std::int64_t count = 0;
  for (int stream = 0; stream < streams; ++stream) {
    for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      starts[layer * streams + stream] = static_cast<std::int32_t>(count);
      count += Records::count(layers[layer], tiles_of_warp(tiles_of(layer, stream / shape.warps),
                                                           stream % shape.warps, shape.warps));
    }
  }
  Records records(count, half);
  parallel_for(streams, [&](std::int64_t stream) {
    const auto part = static_cast<int>(stream / shape.warps);
    const auto warp = static_cast<int>(stream % shape.warps);
    for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      const auto tiles = tiles_of(layer, part);
      records.write(starts[layer * streams + stream], layers[layer], tiles_of_warp(tiles, warp, shape.warps),
                    first_of_warp(tiles, warp, shape.warps), locate(layer, part));
    }
  });
  return {shape, layers.front().activation, records.add_to(image), image.add(std::move(starts))};
}

/// The even division of whole layers between blocks.
class Division {
 public:
  Division(std::span<const LayerPlan> layers, int blocks) : layers_(layers), blocks_(blocks) {
    std::int32_t widest = layers.front().inputs;
    for (const LayerPlan& layer : layers) widest = std::max(widest, layer.outputs);
    numbers_ = count_to(widest);
  }

  /// The slots per block, before layer `boundary`.
  [[nodiscard]] std::int32_t span(std::int64_t boundary) const {
    return round_up(ceil_div(width(boundary), blocks_), kTile);
  }

  [[nodiscard]] Share share(std::int64_t boundary, int block) const {
    const std::int32_t first = std::min(width(boundary), block * span(boundary));
    return {first, std::min(span(boundary), width(boundary) - first)};
  }

  [[nodiscard]] TilesOf tiles_of() const {
    return [this](std::int64_t layer, int block) {
      const Share slots = share(layer + 1, block);
      return std::span(numbers_).subspan(slots.first / kTile, slots.count / kTile);
    };
  }

  [[nodiscard]] const List& numbers() const { return numbers_; }

 private:
  [[nodiscard]] std::int32_t width(std::int64_t boundary) const {
    return boundary == 0 ? layers_.front().inputs : layers_[boundary - 1].outputs;
  }

  std::span<const LayerPlan> layers_;
  int blocks_;
  List numbers_;
};

TilesOf tiles_of_cones(const std::vector<Cone>& cones) {
  return [&cones](std::int64_t layer, int part) { return std::span(cones[part].tiles[layer]); };
}

std::uint32_t place_in(const List& list, std::int32_t value) {
  return std::ranges::lower_bound(list, value) - list.begin();
}

}  // namespace

OnChipShape whole_shape(std::span<const LayerPlan> layers, int blocks, const Target& target) {
  const Division division(layers, blocks);
  OnChipShape shape = make_shape(layers, blocks, division.tiles_of(), target);
  shape.cluster = blocks > 1;
  shape.slots = std::max(shape.slots, division.span(0));
  return shape;
}

OnChipStep pack_whole(std::span<const LayerPlan> layers, int blocks, const Target& target, Image& image) {
  const Division division(layers, blocks);
  const auto locate = [&](std::int64_t layer, int /*block*/) {
    return [span = static_cast<std::uint32_t>(division.span(layer))](std::uint32_t slot) {
      return (slot / span) << kRankShift | slot % span;
    };
  };
  OnChipStep step = pack(layers, whole_shape(layers, blocks, target), division.tiles_of(), locate, target.half, image);
  std::vector<Share> shares;
  for (std::int64_t boundary = 0; boundary <= std::ssize(layers); ++boundary) {
    for (int block = 0; block < blocks; ++block) shares.push_back(division.share(boundary, block));
  }
  step.shares = image.add(std::move(shares));
  step.slots = image.add(division.numbers());
  return step;
}

OnChipShape cone_shape(std::span<const LayerPlan> layers, const std::vector<Cone>& cones, const Target& target) {
  OnChipShape shape = make_shape(layers, static_cast<int>(cones.size()), tiles_of_cones(cones), target);
  for (const Cone& cone : cones) {
    shape.slots = std::max(shape.slots, round_up(static_cast<int>(cone.inputs.size()), kTile));
  }
  return shape;
}

OnChipStep pack_cones(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                      const Target& target, Image& image) {
  const auto locate = [&](std::int64_t layer, int part) {
    return [&cone = cones[part], layer](std::int32_t slot) -> std::uint32_t {
      if (layer == 0) return place_in(cone.inputs, slot);
      return place_in(cone.tiles[layer - 1], slot / kTile) * kTile + slot % kTile;
    };
  };
  OnChipStep step = pack(layers, cone_shape(layers, cones, target), tiles_of_cones(cones), locate, target.half, image);
  std::vector<Share> shares((layers.size() + 1) * cones.size());
  List slots;
  const auto size = [](const List& list) { return static_cast<std::int32_t>(list.size()); };
  for (std::size_t part = 0; part < cones.size(); ++part) {
    const Cone& cone = cones[part];
    shares[part] = {size(slots), size(cone.inputs)};
    slots.insert(slots.end(), cone.inputs.begin(), cone.inputs.end());
    shares[layers.size() * cones.size() + part] = {size(slots), size(cone.tiles.back()) * kTile};
    for (const std::int32_t tile : cone.tiles.back()) {
      for (int k = 0; k < kTile; ++k) slots.push_back(tile * kTile + k);
    }
  }
  step.shares = image.add(std::move(shares));
  step.slots = image.add(std::move(slots));
  return step;
}

}  // namespace sparseline::plan::gpu
