#pragma once

#include <algorithm>
#include <array>

#include "kernels/cuda/kernel.hpp"

namespace sparseline::cuda::resident {

// The resident kernel holds every input of a few rows in shared memory. An input's line is up to
// eight vectors of four rows, or one float. It is split-K: each thread sums one split of
// one output's edges, and the splits that a block takes at once are a round. A warp's edges lie in
// packs of four to a lane, as [round][pack][lane].
inline constexpr std::array<int, 5> kResidentRows{1, 4, 8, 16, 32};  ///< For a block, as compiled.
inline constexpr int kPackEdges = 4;
inline constexpr int kPacksAhead = 2;
inline constexpr int kBankVectors = 8;  ///< The vectors that shared memory serves at once.

struct alignas(16) PackWeights : std::array<float, kPackEdges> {};
struct alignas(8) PackInputs : std::array<std::uint16_t, kPackEdges> {};

/// What one thread does in one round. It sums a split, and then it may finish an output from that
/// output's splits. Where outputs are fewer than threads, a team of threads shares each one's rows.
struct alignas(16) Task {
  float bias = 0;
  std::int32_t output = 0;
  std::uint16_t edges = 0;  ///< Of the longest split in its warp. Shorter ones are padded.
  std::uint16_t place = 0;  ///< Of its split among the round's sums.
  std::uint16_t first_split = 0;
  std::uint8_t splits = 0;
  std::uint8_t team = 0;  ///< Its size, a power of two, x 16 + this thread's rank; 0 for no output.
};

/// One thread adds up the splits of an output, so they must be few.
inline constexpr int kMostSplits = 32;

constexpr int shortest_split(int most_edges) {
  return std::max(kPackEdges, (most_edges + kMostSplits - 1) / kMostSplits);
}

constexpr int resident_vectors(int rows) { return (rows + 3) / 4; }

/// Lanes that read the same vector of their lines at once. They meet in a bank unless their inputs
/// differ modulo this number.
constexpr int rival_lanes(int rows) { return kBankVectors / resident_vectors(rows); }

/// The inputs that a thread stages at a time, with all their loads in flight.
constexpr int staged_at_once(int rows) { return std::max(1, 16 / rows); }

constexpr int most_resident_warps(int rows) { return rows > 16 ? 16 : 32; }

/// The inputs, lines of zeros in every bank for padding to read, and a sum for each thread.
constexpr std::int64_t resident_bytes(std::int64_t inputs, int rows, int warps) {
  return (inputs + kBankVectors + warps * kWarp) * rows * 4;
}

struct Config {
  std::optional<int> rows;  ///< In a block.
  std::optional<int> warps;
  std::optional<int> rounds;
  bool unsplit;  ///< Each output is one split, even if that leaves threads idle.

  explicit Config(const Settings& settings)
      : rows(settings.find("resident.rows")),
        warps(settings.find("resident.warps")),
        rounds(settings.find("resident.rounds")),
        unsplit(settings.find("resident.unsplit").value_or(0) != 0) {}
};

/// All that the time on a shape depends on.
struct LayerSize {
  std::int32_t inputs;
  std::int32_t outputs;
  std::int64_t edges;
};

struct Shape {
  int rows = 1;  ///< In a block: 1, 4, 8, 16 or 32. Fewer give the same bits.
  int warps = 8;
  int rounds = 1;
  int longest = 1;  ///< The most edges in a split.
  int splits = 1;   ///< The most in an output.
  bool unsplit = false;
};

struct LaunchGrid {
  int rows;    ///< In a block.
  int rounds;  ///< That a block takes, one after another.
  Cost cost;
};

/// How to launch on this many rows. Every grid gives the same bits.
LaunchGrid choose_grid(const LayerSize& layer, const Shape& shape, std::int64_t rows,
                       const Target& target);

/// The best for the problem's rows, unless the layer is too wide for shared memory.
std::optional<Shape> choose_shape(const Problem& problem, const Config& config);

struct Resident final : Kernel {
  LayerSize size{};
  Shape shape;
  Epilogue epilogue{};
  Offset<std::int32_t> first_packs{};  ///< [round][warp]
  Offset<Task> tasks{};                ///< [round][thread]
  Offset<PackWeights> weights{};
  Offset<PackInputs> inputs{};
  Offset<float> bias{};  ///< If the shape is unsplit, and a split's place is its output.

  void launch(const Call& call) const override;
  [[nodiscard]] Cost cost(std::int64_t rows) const override;
  [[nodiscard]] Description describe(std::int64_t rows) const override;
};

/// Cuts the shortest splits that fit the rounds of the kernel's shape, and completes the kernel.
void pack_edges(const LayerPlan& layer, Resident& kernel, Image& image);

void enqueue(const Resident& kernel, const Call& call);

}  // namespace sparseline::cuda::resident
