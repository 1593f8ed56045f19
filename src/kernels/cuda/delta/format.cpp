#include "kernels/cuda/delta/format.hpp"

#include <cstring>
#include <numeric>

#include "core/parallel.hpp"

namespace sparseline::cuda::delta {
namespace {

/// Calls visit(gap, weight) for the entries of one output.
void for_each_entry(std::span<const Bits> weights, int gap_bits, const auto& visit) {
  const int longest = 1 << gap_bits;
  const auto inputs = static_cast<int>(weights.size());
  int next = 0;
  int count = 0;
  const auto add = [&](int gap, Bits weight) {
    visit(gap, weight);
    next += gap;
    ++count;
  };
  // Listing the non-zeros first spares a branch that no CPU can predict.
  constexpr int kListed = 256;
  for (int first = 0; first < inputs; first += kListed) {
    std::array<int, kListed> listed;
    int found = 0;
    for (int input = first; input < std::min(first + kListed, inputs); ++input) {
      listed[found] = input;
      found += compact::is_zero(weights[input]) ? 0 : 1;
    }
    for (const int input : std::span(listed).first(found)) {
      while (input + 1 - next > longest) add(longest, 0);
      add(input + 1 - next, weights[input]);
    }
  }
  while (next < inputs || count % kOctet != 0) add(std::clamp(inputs - next, 1, longest), 0);
}

/// The pieces, if each takes outputs until it would have more than `room` octets.
std::vector<int> first_outputs_for(std::span<const int> octets, std::int64_t room) {
  std::vector<int> firsts;
  std::int64_t left = 0;
  for (int output = 0; output < std::ssize(octets); ++output) {
    if (octets[output] > left) {
      firsts.push_back(output);
      left = room;
    }
    left -= octets[output];
  }
  firsts.push_back(static_cast<int>(octets.size()));
  return firsts;
}

/// Writes the entries of one piece, in their order.
class PieceWriter {
 public:
  PieceWriter(Arrays& arrays, int piece) : arrays_(arrays), shape_(arrays.shape), piece_(piece) {}

  void add(int gap, Bits weight) {
    if (entry_ == 0 && step_ == 0) {
      arrays_.starts[std::int64_t{piece_} * shape_.runs + run_] = {
          static_cast<std::uint16_t>(next_), static_cast<std::uint16_t>(output_)};
    }
    values_[entry_] = weight;
    code_ |= static_cast<std::uint64_t>(gap - 1) << shift_of(entry_, shape_.gap_bits);
    next_ += gap;
    if (++entry_ == kOctet) close_octet();
  }

  /// Runs of padding all start at the first input. Evenly spaced, they would meet in one bank.
  void pad() {
    while (run_ < shape_.runs) {
      if (entry_ == 0 && step_ == 0) next_ = 0;
      add(1, 0);
    }
  }

 private:
  void close_octet() {
    const std::int64_t place = shape_.place_of(piece_, run_, step_);
    arrays_.values[place] = values_;
    std::memcpy(&arrays_.codes[place * shape_.gap_bits], &code_, shape_.gap_bits);
    code_ = 0;
    entry_ = 0;
    if (next_ >= shape_.tiling.inputs) {
      next_ = 0;
      ++output_;
    }
    if (++step_ == shape_.steps) {
      step_ = 0;
      ++run_;
    }
  }

  Arrays& arrays_;
  Shape shape_;
  int piece_;
  int run_ = 0;
  int step_ = 0;
  int entry_ = 0;
  int next_ = 0;
  int output_ = 0;
  Vector values_{};
  std::uint64_t code_ = 0;
};

}  // namespace

int octets_of(std::span<const Bits> weights, int gap_bits) {
  int entries = 0;
  for_each_entry(weights, gap_bits, [&](int /*gap*/, Bits /*weight*/) { ++entries; });
  return entries / kOctet;
}

Cut cut(const compact::Tiling& tiling, int gap_bits, std::span<const int> octets, int most_pieces,
        int most_runs) {
  const std::int64_t longest = std::ranges::max(octets);
  const std::int64_t mean =
      std::accumulate(octets.begin(), octets.end(), std::int64_t{0}) / most_pieces;
  // All pieces are padded to the same room, so the least that is enough is searched for.
  std::int64_t low = std::max(longest, mean);
  std::int64_t room = mean + longest;
  while (low < room) {
    const std::int64_t middle = std::midpoint(low, room);
    if (std::ssize(first_outputs_for(octets, middle)) - 1 <= most_pieces) {
      room = middle;
    } else {
      low = middle + 1;
    }
  }
  Cut made{{tiling, gap_bits, 0, 0, 0, 0}, first_outputs_for(octets, room)};
  Shape& shape = made.shape;
  shape.pieces = static_cast<int>(made.first_outputs.size()) - 1;
  // A run's start should be small beside its octets, and a warp's loads should be whole sectors.
  constexpr std::int64_t kLeastSteps = 4;
  shape.steps = static_cast<int>(std::max(kLeastSteps, ceil_div(room, most_runs)));
  shape.runs = round_up(static_cast<int>(ceil_div(room, shape.steps)), 4);
  for (int piece = 0; piece < shape.pieces; ++piece) {
    const auto own = octets.subspan(made.first_outputs[piece],
                                    made.first_outputs[piece + 1] - made.first_outputs[piece]);
    const std::int64_t padding = std::int64_t{shape.runs} * shape.steps -
                                 std::accumulate(own.begin(), own.end(), std::int64_t{0});
    shape.most_outputs =
        std::max(shape.most_outputs,
                 static_cast<int>(std::ssize(own) + padding / ceil_div(tiling.inputs, kOctet)));
  }
  return made;
}

Arrays encode(const Cut& cut, compact::Rows<const Bits> dense) {
  const Shape& shape = cut.shape;
  Arrays arrays{shape, std::vector<Vector>(shape.octets()),
                std::vector<std::uint8_t>(shape.octets() * shape.gap_bits),
                std::vector<Start>(static_cast<std::size_t>(shape.pieces) * shape.runs),
                cut.first_outputs};
  parallel_for(shape.pieces, [&](std::int64_t piece) {
    PieceWriter writer(arrays, static_cast<int>(piece));
    for (int output = cut.first_outputs[piece]; output < cut.first_outputs[piece + 1]; ++output) {
      for_each_entry(std::span(dense[output], shape.tiling.inputs), shape.gap_bits,
                     [&](int gap, Bits weight) { writer.add(gap, weight); });
    }
    writer.pad();
  });
  return arrays;
}

void decode(const Weights& weights, compact::Rows<Bits> dense) {
  const Shape& shape = weights.shape;
  parallel_for(shape.pieces, [&](std::int64_t piece) {
    const int first = weights.first_outputs[piece];
    for (int output = first; output < weights.first_outputs[piece + 1]; ++output) {
      std::fill_n(dense[output], shape.tiling.inputs, 0);
    }
    for (int run = 0; run < shape.runs; ++run) {
      int next = weights.starts[piece * shape.runs + run].input;
      int output = first + weights.starts[piece * shape.runs + run].output;
      for (int step = 0; step < shape.steps; ++step) {
        const std::int64_t place = shape.place_of(static_cast<int>(piece), run, step);
        std::uint64_t code = 0;
        std::memcpy(&code, weights.codes + place * shape.gap_bits, shape.gap_bits);
        for (int i = 0; i < kOctet; ++i) {
          next +=
              1 + static_cast<int>((code >> shift_of(i, shape.gap_bits)) % (1U << shape.gap_bits));
          if (weights.values[place][i] != 0) dense[output][next - 1] = weights.values[place][i];
        }
        if (next >= shape.tiling.inputs) {
          next = 0;
          ++output;
        }
      }
    }
  });
}

}  // namespace sparseline::cuda::delta
