// A slot is an edge between the half of a tile that writes it and the half of a panel that reads
// it. Neither has more than eight, so by Koenig's theorem eight colours can keep them all apart.
// A slot that several different panels read counts for the first alone.

#include <algorithm>

#include "chain/cuda/split/split.hpp"

namespace sparseline::cuda {
namespace {

class EdgeColouring {
 public:
  static constexpr int kFree = -1;

  explicit EdgeColouring(int vertices) : at_(vertices) {}

  /// The two vertices are of different sides.
  void add(int edge, int from, int to) {
    const int colour = free_colour(from);
    const int other = free_colour(to);
    // Swaps the two colours along the path from `to` that has them in turn. It cannot reach `from`.
    for (int vertex = to, next = colour; vertex != kFree; next = colour + other - next) {
      auto& edges = at_[vertex];
      vertex = edges[next].far_end;
      std::swap(edges[colour], edges[other]);
    }
    at_[from][colour] = {edge, to};
    at_[to][colour] = {edge, from};
  }

  [[nodiscard]] int edge(int vertex, int colour) const { return at_[vertex][colour].number; }

 private:
  struct End {
    int number = kFree;
    int far_end = kFree;
  };

  [[nodiscard]] int free_colour(int vertex) const {
    return static_cast<int>(std::ranges::find(at_[vertex], kFree, &End::number) -
                            at_[vertex].begin());
  }

  std::vector<std::array<End, kLinesAtOnce>> at_;
};

}  // namespace

std::vector<std::uint16_t> spread_over_banks(const LayerPlan& layer) {
  const int writers = layer.inputs / kLinesAtOnce;
  const int readers = static_cast<int>(layer.panels.size()) * kTile / kLinesAtOnce;
  // Slots that nothing reads have a second vertex for their half of a tile.
  std::vector<int> reader_of(layer.inputs);
  for (int slot = 0; slot < layer.inputs; ++slot) reader_of[slot] = readers + slot / kLinesAtOnce;
  for (int i = readers * kLinesAtOnce; i-- > 0;) {
    reader_of[layer.panels[i / kTile][i % kTile]] = i / kLinesAtOnce;
  }
  EdgeColouring colouring(2 * writers + readers);
  for (int slot = 0; slot < layer.inputs; ++slot) {
    colouring.add(slot, slot / kLinesAtOnce, writers + reader_of[slot]);
  }
  std::vector<std::uint16_t> lines(layer.inputs);
  for (int line = 0; line < layer.inputs; ++line) {
    lines[colouring.edge(line / kLinesAtOnce, line % kLinesAtOnce)] = line * kSplitLineBytes;
  }
  return lines;
}

}  // namespace sparseline::cuda
