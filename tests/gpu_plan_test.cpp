// Runs GPU plans on the host, reading the packed bytes as the kernels do. This checks their index
// arithmetic on machines with no GPU.

#include <deque>
#include <numeric>

#include "bound.hpp"
#include "chain/cuda/schedule.hpp"
#include "chain/planner.hpp"
#include "core/matrix_tools.hpp"
#include "generate/inputs.hpp"
#include "kernel_space.hpp"
#include "kernels/cuda/cublas/cublas.hpp"
#include "kernels/cuda/gathered/gathered.hpp"
#include "kernels/cuda/resident/resident.hpp"
#include "kernels/cuda/staged/staged.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

namespace resident = cuda::resident;
namespace staged = cuda::staged;
namespace streamed = cuda::streamed;

using Slots = std::vector<double>;
using Addresses = cuda::PanelSlots;

double activated(double sum, float bias, const Epilogue& epilogue) {
  return std::clamp<double>(sum + (sum != 0 || epilogue.bias_always ? bias : 0), epilogue.low,
                            epilogue.high);
}

/// One step, for one row.
class Interpreter {
 public:
  Interpreter(const cuda::Step& step, ElementType type)
      : step_(step), type_(type), bytes_(step.image.size()) {
    for (const auto& piece : step.image.pieces()) {
      std::ranges::copy(piece.bytes, bytes_.data() + piece.offset);
    }
  }

  /// What each of its layers wrote.
  [[nodiscard]] std::vector<Slots> run(const Slots& in) const {
    std::vector<Slots> outs;
    for (const int width : std::span(step_.widths).subspan(1)) outs.emplace_back(width, NAN);
    if (step_.on_chip && step_.on_chip->shape.split != cuda::Split::none) {
      run_split(*step_.on_chip, in, outs);
    } else if (step_.on_chip) {
      run(*step_.on_chip, in, outs);
    } else {
      EXPECT_TRUE((run_as_one_of<streamed::Streamed, cuda::gathered::GatheredEdges, staged::Staged,
                                 resident::Resident, cuda::cublas::Dense>(in, outs.front())))
          << "this test cannot read the packing of " << step_.kernel->describe(1).text;
    }
    return outs;
  }

 private:
  template <class T>
  [[nodiscard]] const T* at(cuda::Offset<T> offset) const {
    return offset.in(bytes_.data());
  }

  [[nodiscard]] double weight(const std::byte* record, int output, int t, int load) const {
    const int lane = output % 8 * 4 + t;
    if (type_ == ElementType::fp16) {
      return from_half(reinterpret_cast<const std::uint16_t*>(
          record)[lane * 8 + load / 2 * 4 + output / 8 * 2 + load % 2]);
    }
    return reinterpret_cast<const float*>(
        record)[(load / 2 * cuda::kWarp + lane) * 4 + load % 2 * 2 + output / 8];
  }

  using Read = std::function<double(std::uint32_t)>;
  using Sums = std::array<double, 16>;

  [[nodiscard]] const cuda::RecordHeader& header(const std::byte* record) const {
    return *reinterpret_cast<const cuda::RecordHeader*>(record + cuda::weight_bytes(type_));
  }

  void multiply(const std::byte* record, const Addresses& panel, const Read& read,
                Sums& sums) const {
    for (int i = 0; i < 256; ++i) {
      sums[i / 16] += weight(record, i / 16, i % 4, i / 4 % 4) *
                      read(panel[i % 4][i / 4 % 4] & cuda::kSlotMask);
    }
  }

  void finish(const std::byte* record, Sums& sums, const Epilogue& epilogue, Slots& out,
              std::size_t tile) const {
    for (int i = 0; i < 16; ++i) {
      out.at(tile * 16 + i) =
          activated(std::exchange(sums[i], 0), header(record).bias[i % 8][i / 8], epilogue);
    }
  }

  /// One warp's work in one layer. Returns the next record.
  const std::byte* walk_pairs(const std::byte* record, const cuda::OnChipStep& kernel,
                              const Read& read, Slots& out) const {
    Addresses held{};
    Sums sums{};
    for (std::uint32_t flags = 0; (flags & cuda::kEndsWork) == 0;
         record += cuda::record_bytes(type_)) {
      const Addresses& tagged = header(record).slots;
      flags = tagged[3][0];
      multiply(record, (flags & cuda::kFresh) != 0 ? tagged : held, read, sums);
      record += cuda::record_bytes(type_);
      held = header(record).slots;
      multiply(record, held, read, sums);
      if ((flags & cuda::kEndsTile) != 0) {
        finish(record, sums, kernel.epilogue, out, tagged[0][1] >> cuda::kTagShift);
      }
      if (kernel.plain) sums = {};
    }
    return record;
  }

  void walk_run(const streamed::Run& run, const streamed::Streamed& kernel, const Read& read,
                Slots& out) const {
    const std::byte* record =
        at(kernel.records) + std::int64_t{run.first_record} * cuda::record_bytes(type_);
    std::deque<Addresses> ahead;
    const auto request = [&](const Addresses& panel) {
      if ((panel[3][0] & streamed::kGathersAhead) != 0) ahead.push_back(panel);
    };
    std::ranges::for_each(run.panels, request);
    Addresses held{};
    Sums sums{};
    for (std::uint32_t flags = 0; (flags & cuda::kEndsWork) == 0;
         record += cuda::record_bytes(type_)) {
      const Addresses& tagged = header(record).slots;
      flags = tagged[3][0];
      if ((flags & cuda::kFresh) != 0) {
        held = ahead.at(0);
        ahead.pop_front();
        request(tagged);
      }
      multiply(record, held, read, sums);
      if ((flags & cuda::kEndsTile) != 0) {
        finish(record, sums, kernel.epilogue, out,
               run.first_tile + (tagged[0][1] >> cuda::kTagShift));
      }
    }
  }

  template <class... Kernels>
  bool run_as_one_of(const Slots& in, Slots& out) const {
    const auto run_as = [&](const auto* kernel) {
      if (kernel != nullptr) run(*kernel, in, out);
      return kernel != nullptr;
    };
    return (run_as(dynamic_cast<const Kernels*>(step_.kernel.get())) || ...);
  }

  void run(const cuda::OnChipStep& kernel, const Slots& in, std::vector<Slots>& outs) const {
    const cuda::OnChipShape& shape = kernel.shape;
    const auto share = [&](int boundary, int part) {
      const cuda::Share found = at(kernel.shares)[boundary * shape.parts + part];
      std::vector<int> slots;
      for (int i = 0; i < 16 * found.count; ++i) {
        slots.push_back(16 * at(kernel.tiles)[found.first + i / 16] + i % 16);
      }
      return slots;
    };
    std::vector<Slots> held(shape.parts, Slots(shape.slots, NAN));
    for (int part = 0; part < shape.parts; ++part) {
      const auto loaded = share(0, part);
      for (std::size_t i = 0; i < loaded.size(); ++i) held[part].at(i) = in.at(loaded[i]);
    }
    const int streams = shape.parts * shape.warps;
    std::vector<const std::byte*> next(streams);
    for (int layer = 0; layer < step_.layers(); ++layer) {
      std::vector<Slots> written(shape.parts, Slots(shape.slots, NAN));
      for (int stream = 0; stream < streams; ++stream) {
        const int part = stream / shape.warps;
        const std::byte* const start =
            at(kernel.records) +
            std::int64_t{at(kernel.starts)[layer * streams + stream]} * cuda::record_bytes(type_);
        EXPECT_TRUE(layer == 0 || next[stream] == start)
            << "a warp's stream must run on through the layers";
        const auto read = [&](std::uint32_t address) {
          return held.at(shape.cluster ? address >> cuda::kRankShift : part)
              .at(address % (1U << cuda::kRankShift));
        };
        next[stream] = walk_pairs(start, kernel, read, written[part]);
      }
      held = written;
      for (int part = 0; part < shape.parts; ++part) {
        const auto stored = share(layer + 1, part);
        for (std::size_t i = 0; i < stored.size(); ++i)
          outs[layer].at(stored[i]) = held[part].at(i);
      }
    }
  }

  static double split_weight(const cuda::SplitRecord& record, int input, int output) {
    const auto part = [&](int which) -> double {
      return from_half(record.weights[input / 16][which][output % 8 * 4 + input % 8 / 2]
                                     [input / 8 % 2 * 4 + output / 8 * 2 + input % 2]);
    };
    return (part(0) + part(1) / cuda::kLowerWeightScale) / cuda::kWeightScale;
  }

  /// One warp's work in one layer, from lines to lines. Returns the next record.
  static const cuda::SplitRecord* walk_split(const cuda::SplitRecord* record,
                                             const Epilogue& epilogue, const Slots& in,
                                             Slots& out) {
    using cuda::SplitRecord;
    for (int flags = 0; (flags & SplitRecord::kEndsLayer) == 0; ++record) {
      flags = record->lines[3].output_and_flags;
      for (int output = 0; output < 16 && (flags & SplitRecord::kStores) != 0; ++output) {
        double sum = 0;
        for (int k = 0; k < 32; ++k) {
          const bool held = k < 16 && (flags & SplitRecord::kFresh) == 0;
          const int line =
              held ? record[-1].lines[k].inputs[1] : record->lines[k % 16].inputs[k / 16];
          sum += split_weight(*record, k, output) * in.at(line / cuda::kSplitLineBytes);
        }
        out.at(record->lines[output].output_and_flags / cuda::kSplitLineBytes) =
            activated(sum, record->bias[output % 8][output / 8] / cuda::kActivationScale, epilogue);
      }
    }
    return record;
  }

  void run_split(const cuda::OnChipStep& kernel, const Slots& in, std::vector<Slots>& outs) const {
    const auto line_of = [&](int boundary, int slot) {
      if (boundary == step_.layers()) return slot;
      return at(kernel.split.lines)[boundary * kernel.shape.slots + slot] / cuda::kSplitLineBytes;
    };
    Slots held(kernel.shape.slots, NAN);
    for (int slot = 0; slot < std::ssize(in); ++slot) held.at(line_of(0, slot)) = in[slot];
    std::array<const cuda::SplitRecord*, cuda::kOnChipWarps> next{};
    for (int layer = 0; layer < step_.layers(); ++layer) {
      Slots written(held.size(), NAN);
      for (int warp = 0; warp < cuda::kOnChipWarps; ++warp) {
        const auto* const start =
            at(kernel.split.records) + at(kernel.split.starts)[layer * cuda::kOnChipWarps + warp];
        EXPECT_TRUE(layer == 0 || next[warp] == start);
        next[warp] = walk_split(start, kernel.epilogue, held, written);
      }
      held = written;
      for (int slot = 0; slot < std::ssize(outs[layer]); ++slot)
        outs[layer][slot] = held.at(line_of(layer + 1, slot));
    }
  }

  void run(const streamed::Streamed& kernel, const Slots& in, Slots& out) const {
    for (const streamed::Run& run : std::span(at(kernel.runs.table), kernel.runs.count)) {
      walk_run(run, kernel, [&](std::uint32_t slot) { return in.at(slot); }, out);
    }
  }

  void run_loose(const cuda::LooseKernel& kernel, const Slots& in, Slots& out,
                 const auto& sum) const {
    run(kernel.tiles, in, out);
    const auto& [first_slot, count, bias, epilogue] = kernel.loose;
    for (int output = 0; output < count; ++output) {
      out.at(first_slot + output) = activated(sum(output), at(bias)[output], epilogue);
    }
  }

  void run(const cuda::gathered::GatheredEdges& kernel, const Slots& in, Slots& out) const {
    run_loose(kernel, in, out, [&](int output) {
      double sum = 0;
      for (const auto [input, weight] : list(kernel.lists, output)) sum += weight * in.at(input);
      return sum;
    });
  }

  void run(const staged::Staged& kernel, const Slots& in, Slots& out) const {
    run_loose(kernel, in, out, [&](int output) { return staged_sum(kernel.stages, output, in); });
  }

  void run(const resident::Resident& kernel, Slots in, Slots& out) const {
    in.resize(in.size() + resident::kBankVectors);
    const int threads = kernel.shape.warps * cuda::kWarp;
    for (int round = 0; round < kernel.shape.rounds; ++round) {
      Slots sums(threads, NAN);
      for (int thread = 0; thread < threads; ++thread) {
        const int all = round * threads + thread;
        const resident::Task task = at(kernel.tasks)[all];
        const int first_pack = at(kernel.first_packs)[all / cuda::kWarp];
        if (round > 0) {
          ASSERT_EQ(first_pack,
                    at(kernel.first_packs)[(all - threads) / cuda::kWarp] +
                        ceil_div(at(kernel.tasks)[all - threads].edges, resident::kPackEdges));
        }
        double& sum = sums.at(task.place) = 0;
        for (int k = 0; k < task.edges; ++k) {
          const int pack = (first_pack + k / 4) * cuda::kWarp + thread % cuda::kWarp;
          sum += at(kernel.weights)[pack][k % 4] * in.at(at(kernel.inputs)[pack][k % 4]);
        }
      }
      for (const resident::Task& task : std::span(at(kernel.tasks) + round * threads, threads)) {
        if (task.team == 0) continue;
        const auto pieces = std::span(sums).subspan(task.first_split, task.splits);
        out.at(task.output) =
            activated(std::reduce(pieces.begin(), pieces.end()), task.bias, kernel.epilogue);
      }
    }
  }

  void run(const cuda::cublas::Dense& kernel, const Slots& in, Slots& out) const {
    Slots row = in;
    if (kernel.tf32x3) {
      const auto upper = [](double value) {
        return cuda::cublas::nearest_tf32(static_cast<float>(value));
      };
      for (double& value : row) value = upper(value - upper(value));
      for (int copy = 0; copy < 2; ++copy)
        std::ranges::transform(in, std::back_inserter(row), upper);
    }
    const std::byte* const weights = at(kernel.weights);
    for (std::size_t output = 0; output < out.size(); ++output) {
      double sum = 0;
      for (std::size_t k = 0; k < row.size(); ++k) {
        const std::size_t cell =
            kernel.by_output ? output * row.size() + k : k * out.size() + output;
        sum += row[k] * (type_ == ElementType::fp16
                             ? from_half(reinterpret_cast<const std::uint16_t*>(weights)[cell])
                             : reinterpret_cast<const float*>(weights)[cell]);
      }
      out[output] = activated(sum, at(kernel.bias)[output], kernel.epilogue);
    }
  }

  [[nodiscard]] std::span<const cuda::Edge> list(const cuda::EdgeLists& lists,
                                                 std::int64_t number) const {
    return {at(lists.edges) + at(lists.starts)[number],
            at(lists.edges) + at(lists.starts)[number + 1]};
  }

  [[nodiscard]] double staged_sum(const staged::Stages& stages, int output, const Slots& in) const {
    const int quad = output / staged::kQuad;
    const int group = quad / stages.quads / staged::kStagedWarps;
    const std::span inputs(at(stages.inputs) + at(stages.input_start)[group],
                           at(stages.inputs) + at(stages.input_start)[group + 1]);
    const std::int64_t count = ceil_div(std::ssize(inputs), stages.stage_inputs);
    double sum = 0;
    for (std::int64_t stage = 0; stage < count; ++stage) {
      const auto edges =
          list(stages.lists,
               at(stages.list_start)[group] +
                   (quad / stages.quads % staged::kStagedWarps * count + stage) * stages.quads +
                   quad % stages.quads);
      for (int i = 0; i < std::ssize(edges); ++i) {
        if (i / 2 % staged::kQuad == output % staged::kQuad &&
            edges[i].input != staged::kZeroLine) {
          sum += edges[i].weight * in.at(inputs[stage * stages.stage_inputs + edges[i].input]);
        }
      }
    }
    return sum;
  }

  const cuda::Step& step_;
  ElementType type_;
  std::vector<std::byte> bytes_;
};

class GpuPlans : public ::testing::TestWithParam<Variant> {
 protected:
  static void expect_right(const Network& network, const SparseMatrix& row) {
    const Variant& variant = GetParam();
    cuda::Request request = cuda::Request::of({}, variant.options(), variant.choices);
    request.rows = 2000;
    request.hypothetical = true;
    Planner planner(cuda::kTilingRules);
    std::vector<LayerPlan> plans;
    std::vector<Numbering> numberings;
    for (const Layer& layer : network.layers()) {
      plans.push_back(planner.plan({&layer, 1}).front());
      numberings.push_back(planner.outputs());
    }
    Slots slots(planner.inputs().slots);
    for (std::int64_t i = 0; i < row.nonzeros(); ++i) {
      slots[planner.inputs().slot_of[row.indices()[i]]] = row.values()[i];
    }
    LayerOutputs found;
    for (const cuda::Step& step : schedule(plans, 0, request)) {
      EXPECT_TRUE(std::isfinite(step.cost(request.rows).seconds)) << "the step must fit the device";
      EXPECT_LE(step.cost(0).seconds, step.cost(1).seconds);
      for (const Slots& written : Interpreter(step, request.target.element).run(slots)) {
        std::vector<float> values;
        for (const std::int32_t slot : numberings[found.size()].slot_of) {
          values.push_back(static_cast<float>(written[slot]));
        }
        found.push_back(values);
        slots = written;
      }
    }
    EXPECT_TRUE(within_bound(network, row, found, variant.precision));
  }
};

TEST_P(GpuPlans, PackedStepsComputeTheNetwork) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Random random = seeded(seed);
    const Network network = awkward_network(random);
    expect_right(network, generate::random_input(static_cast<int>(network.inputs()), 1, 0.8, seed));
  }
  expect_right(generate::radix_net({560, 7, 1, generate::Form::unsaturated}),
               generate::random_input(560, 1, 1, 0));
  expect_right(Network({Layer{generate::random_weights(1501, 203, 0.03, 1)}}),
               generate::random_input(1501, 1, 1, 0));
}

INSTANTIATE_TEST_SUITE_P(All, GpuPlans, ::testing::ValuesIn(gpu_variants()),
                         ::testing::PrintToStringParamName());

TEST(GpuPlan, LeavesRoomForTheNextLaunchWhereMemoryIsTheLimit) {
  const auto seconds = [](const resident::Shape& shape) {
    return resident::choose_grid({4096, 4096, 5'033'000}, shape, 1, {}).cost.seconds;
  };
  // On an H100 they take 8.0 and 10.6 us.
  EXPECT_LT(seconds({.warps = 16, .rounds = 131, .longest = 79, .splits = 17}),
            seconds({.warps = 16, .rounds = 232, .longest = 44, .splits = 31}));
}

TEST(GpuPlan, RoundsEveryHalfToNearestEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const auto middle = static_cast<float>((double{from_half(bits)} + from_half(bits + 1)) / 2);
    ASSERT_EQ(to_half(-from_half(bits)), bits | 0x8000);
    ASSERT_EQ(to_half(middle), bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)), bits);
  }
  EXPECT_THAT(input_error([] { to_half(70000); }), ::testing::HasSubstr("too large for fp16"));
}

}  // namespace
}  // namespace sparseline::test
