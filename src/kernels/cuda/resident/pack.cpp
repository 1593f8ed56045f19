#include "kernels/cuda/resident/resident.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "kernels/cuda/resident/banks.hpp"

namespace sparseline::cuda::resident {
namespace {

/// A single row is bound by fetching the edges, whatever the banks.
int scheduled_rivals(const Shape& shape) { return shape.rows == 1 ? 1 : rival_lanes(shape.rows); }

/// An output with no edges has nothing to sum, but still needs a thread to write it.
std::int64_t split_count(const SparseMatrix& edges, std::int64_t output, std::int64_t longest) {
  return std::max<std::int64_t>(1, ceil_div(std::ssize(edges.indices(output)), longest));
}

/// The first output of each round, and the end, if no split is longer than `longest`.
std::vector<std::int32_t> cut_rounds(const SparseMatrix& edges, std::int64_t longest, int threads) {
  std::vector<std::int32_t> first_output{0};
  std::int64_t taken = 0;
  for (std::int32_t output = 0; output < edges.rows(); ++output) {
    const std::int64_t count = split_count(edges, output, longest);
    if (taken + count > threads) {
      first_output.push_back(output);
      taken = 0;
    }
    taken += count;
  }
  first_output.push_back(static_cast<std::int32_t>(edges.rows()));
  return first_output;
}

/// The shortest splits that fill no more than the shape's rounds.
void choose_splits(const SparseMatrix& edges, Shape& shape) {
  int most_edges = kPackEdges;
  for (std::int64_t output = 0; output < edges.rows(); ++output) {
    most_edges = std::max(most_edges, static_cast<int>(edges.indices(output).size()));
  }
  const auto lengths = std::views::iota(shortest_split(most_edges), most_edges);
  const auto too_short = [&](int longest) {
    return std::ssize(cut_rounds(edges, longest, shape.warps * kWarp)) - 1 > shape.rounds;
  };
  shape.longest = shape.unsplit ? most_edges : *std::ranges::partition_point(lengths, too_short);
  shape.splits = ceil_div(most_edges, shape.longest);
}

/// Cuts a round's outputs into splits, sorted so that a warp's are of like length.
void fill_round(const SparseMatrix& edges, std::span<const float> bias, std::int32_t first_output,
                std::int32_t outputs, const Shape& shape, std::span<Split> splits,
                std::span<Task> tasks) {
  const auto team = static_cast<int>(std::bit_floor<unsigned>(
      std::min(resident_vectors(shape.rows), shape.warps * kWarp / outputs)));
  std::uint16_t place = 0;
  for (std::int32_t output = first_output; output < first_output + outputs; ++output) {
    const std::int64_t length = std::ssize(edges.indices(output));
    const auto count = static_cast<std::uint8_t>(split_count(edges, output, shape.longest));
    for (int rank = 0; rank < team; ++rank) {
      tasks[(output - first_output) * team + rank] = {
          .bias = bias[output],
          .output = output,
          .first_split = place,
          .splits = count,
          .team = static_cast<std::uint8_t>(16 * team + rank)};
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t begin = length * i / count;
      const std::int64_t size = length * (i + 1) / count - begin;
      splits[place++] = {edges.indices(output).subspan(begin, size),
                         edges.values(output).subspan(begin, size)};
    }
  }
  for (std::size_t i = 0; i < splits.size(); ++i) splits[i].place = i;
  std::ranges::stable_sort(splits, std::greater{},
                           [](const Split& split) { return split.inputs.size(); });
  for (std::size_t first = 0; first < splits.size(); first += kWarp) {
    const auto length = static_cast<std::uint16_t>(splits[first].inputs.size());
    choose_rivals(splits.subspan(first).first<kWarp>(), scheduled_rivals(shape));
    for (std::size_t i = first; i < first + kWarp; ++i) {
      tasks[i].edges = length;
      tasks[i].place = splits[i].place;
    }
  }
}

}  // namespace

void pack_edges(const LayerPlan& layer, Resident& kernel, Image& image) {
  Shape& shape = kernel.shape;
  const SparseMatrix edges = layer.all_edges();
  const std::size_t threads = std::size_t{kWarp} * shape.warps;
  choose_splits(edges, shape);
  const auto first_output = cut_rounds(edges, shape.longest, shape.warps * kWarp);
  shape.rounds = static_cast<int>(first_output.size()) - 1;
  std::vector<Split> splits(shape.rounds * threads);
  std::vector<Task> tasks(splits.size());
  parallel_for(shape.rounds, [&](std::int64_t round) {
    fill_round(edges, layer.bias, first_output[round],
               first_output[round + 1] - first_output[round], shape,
               {&splits[round * threads], threads}, {&tasks[round * threads], threads});
  });

  // A warp's packs run on from one round to the next, so that it can load across the barrier.
  std::vector<std::int32_t> first_packs(splits.size() / kWarp);
  std::int32_t packs = 0;
  for (std::int64_t warp = 0; warp < shape.warps; ++warp) {
    for (std::int64_t at = warp; at < std::ssize(first_packs); at += shape.warps) {
      first_packs[at] = packs;
      packs += ceil_div<int>(tasks[at * kWarp].edges, kPackEdges);
    }
  }

  std::vector<PackWeights> weights(std::size_t{kWarp} * (packs + kPacksAhead));
  std::vector<PackInputs> inputs(weights.size());
  const int rivals = scheduled_rivals(shape);
  parallel_for(std::ssize(first_packs), [&](std::int64_t at) {
    const int length = tasks[at * kWarp].edges;
    for (int first = 0; first < kWarp; first += rivals) {
      const auto steps =
          order_edges(std::span(splits).subspan(at * kWarp + first, rivals), length, layer.inputs);
      for (int k = 0; k < length; ++k) {
        const std::int64_t pack = std::int64_t{first_packs[at] + k / kPackEdges} * kWarp + first;
        for (int lane = 0; lane < rivals; ++lane) {
          weights[pack + lane][k % kPackEdges] = steps[k][lane].weight;
          inputs[pack + lane][k % kPackEdges] = steps[k][lane].input;
        }
      }
    }
  });

  kernel.first_packs = image.add(std::move(first_packs));
  if (shape.unsplit) kernel.bias = image.add(layer.bias);
  kernel.tasks = image.add(std::move(tasks));
  kernel.weights = image.add(std::move(weights));
  kernel.inputs = image.add(std::move(inputs));
}

}  // namespace sparseline::cuda::resident
