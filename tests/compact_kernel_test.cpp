// One set of tests for the GPU's kernels of every family of bf16 and fp16 weights.

#ifdef SPARSELINE_HAS_CUDA

#include <future>

#include "allocations.hpp"
#include "compact_weights.hpp"
#include "kernels/cuda/compact/wide_schedule.hpp"
#include "lent_memory.hpp"
#include "linear/state.hpp"

namespace sparseline::test::compact_weights::kernels {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

/// One call's memory on the GPU.
class Operation {
 public:
  Operation(const Linear& layer, const Matrix& x)
      : layer_(layer),
        y_{x.rows, static_cast<int>(layer.outputs()), x.type, x.offset},
        input_{lender_.lend(x.memory).data() + x.offset,
               x.rows,
               x.columns,
               x.type,
               Device::cuda,
               x.stride},
        output_(lender_.lend(y_.memory)),
        context_(lender_.context(layer, x.rows)) {}

  void run() const {
    layer_.run(input_, {&output_[y_.offset], y_.rows, y_.columns, y_.type, Device::cuda, y_.stride},
               context_);
  }

  [[nodiscard]] Matrix result() const {
    Matrix y = y_;
    y.memory = lender_.read(output_);
    return y;
  }

  [[nodiscard]] cudaStream_t stream() const { return static_cast<cudaStream_t>(context_.stream); }

 private:
  const Linear& layer_;
  Lender lender_{Device::cuda};
  Matrix y_;
  ConstTensorView input_;
  std::span<Bits> output_;
  RunContext context_;
};

Matrix outputs_of(const Linear& layer, const Matrix& x) {
  const Operation operation(layer, x);
  operation.run();
  return operation.result();
}

struct Definition {
  Matrix weights;
  std::vector<float> bias{};
  Clamp clamp{};

  /// The bound of docs/library.md, against float64. Nothing may be written between the rows.
  [[nodiscard]] ::testing::AssertionResult gives(const Matrix& x, Matrix y) const {
    const bool bf16 = weights.type == ElementType::bf16;
    for (int row = 0; row < x.rows; ++row) {
      for (int output = 0; output < weights.rows; ++output) {
        double sum = bias.empty() ? 0 : bias[output];
        double magnitude = std::abs(sum);
        int terms = 1;
        for (int input = 0; input < x.columns; ++input) {
          const double product = weights.value(output, input) * x.value(row, input);
          sum += product;
          magnitude += std::abs(product);
          terms += product != 0 ? 1 : 0;
        }
        sum = std::clamp<double>(sum, clamp.low, clamp.high);
        const double bound = (bf16 ? 0x1p-8 : 0x1p-11) * std::abs(sum) +
                             terms * 0x1p-21 * magnitude + (bf16 ? terms * 0x1p-126 : 0x1p-25);
        if (!(std::abs(y.value(row, output) - sum) <= bound)) {
          return ::testing::AssertionFailure() << "row " << row << ", output " << output << " is "
                                               << y.value(row, output) << ", not " << sum;
        }
        y.at(row, output) = kNan;
      }
    }
    return ::testing::AssertionResult(std::ranges::count(y.memory, kNan) == std::ssize(y.memory));
  }
};

struct Variant {
  std::string family;
  ElementType type;
  bool portable;

  friend std::ostream& operator<<(std::ostream& out, const Variant& variant) {
    return out << "cuda_" << variant.family << '_' << name_of(variant.type)
               << (variant.portable ? "_portable" : "");
  }
};

std::vector<Variant> every_variant() {
  std::vector<Variant> all;
  if (!has_gpu()) return all;
  for (const compact::Family& family : compact_families()) {
    for (const ElementType type : {ElementType::bf16, ElementType::fp16}) {
      for (const bool portable : {false, true})
        all.push_back({std::string(family.name), type, portable});
    }
  }
  return all;
}

class CompactLinears : public ::testing::TestWithParam<Variant> {
 protected:
  static constexpr const char* kDirect = "compact.direct_rows=100000";
  static constexpr const char* kExpanded = "compact.direct_rows=0 compact.part_strips=2";

  Definition define(int outputs, int inputs, bool bare = false) {
    Definition layer{uneven_weights(random_, outputs, inputs, GetParam().type, GetParam().family)};
    if (bare) return layer;
    while (std::ssize(layer.bias) < outputs) layer.bias.push_back(random_.between(-1, 1));
    layer.clamp = {-3, 5};
    return layer;
  }

  static Linear make(const Definition& layer, const std::string& settings = "",
                     bool keep_dense = false) {
    return Linear::State::make(
        layer.weights.view(), layer.bias,
        {.device = Device::cuda, .clamp = layer.clamp, .keep_dense = keep_dense},
        Settings("family=" + GetParam().family + " " + settings), GetParam().portable);
  }

  Matrix input(int rows, int columns, int offset = 1) {
    return Matrix{rows, columns, GetParam().type, offset}.fill(
        [&](int, int) { return random_.between(-1, 1); });
  }

  Random random_ = seeded(3);
};

TEST_P(CompactLinears, AreRightWithEverySchedule) {
  const Definition layer = define(70, 600);
  if (GetParam().family == "delta") {
    for (const std::string& cut : kDeltaCuts) {
      for (const char* path : {kDirect, kExpanded}) {
        const Linear linear = make(layer, cut + " " + path);
        for (const int rows : {1, 2, 3, 8, 13}) {
          const Matrix x = input(rows, 600, 0);
          EXPECT_TRUE(layer.gives(x, outputs_of(linear, x))) << cut << linear.describe(rows);
        }
      }
    }
    return;
  }
  std::vector<std::pair<int, int>> shapes_and_rows{{0, 1}};
  for (int shape = 0; shape < std::ssize(compact::kWarpShapes); ++shape) {
    shapes_and_rows.emplace_back(shape, compact::kWarpShapes[shape].rows() * (1 + shape % 3) - 3);
  }
  for (const auto& [shape, rows] : shapes_and_rows) {
    const Matrix x = input(rows, 600, 0);
    for (int bits = 0; bits < (GetParam().portable ? 1 : 4); ++bits) {
      const Linear linear = make(
          layer,
          fmt::format("{} compact.wide=0 compact.shape={} compact.warps={} compact.cluster_bits={}",
                      kDirect, shape, 1 << (shape + bits) % 3, bits));
      EXPECT_THAT(linear.describe(x.rows), StartsWith(GetParam().family));
      EXPECT_TRUE(layer.gives(x, outputs_of(linear, x))) << linear.describe(x.rows);
    }
  }
}

TEST_P(CompactLinears, AreRightWithEveryScheduleForManyRows) {
  if (GetParam().family == "delta" || GetParam().portable ||
      !compact::has_bulk_copies(cuda::Limits::here())) {
    GTEST_SKIP() << "there is no kernel with wgmma";
  }
  const Definition layer = define(300, 700);
  for (int chunks = 1; chunks <= compact::kMostChunks; ++chunks) {
    const Matrix x = input(75 * chunks, 700, chunks % 2);
    for (const int splits : {1, 2, 11}) {
      const Linear linear =
          make(layer, fmt::format("{} compact.wide=1 compact.chunks={} compact.splits={}", kDirect,
                                  chunks, splits));
      EXPECT_THAT(linear.describe(x.rows), HasSubstr("wgmma"));
      EXPECT_TRUE(layer.gives(x, outputs_of(linear, x))) << linear.describe(x.rows);
    }
  }
  // A little more than a wave of blocks.
  const int output_blocks = cuda::Limits::here().multiprocessors / 3 + 1;
  for (const int chunks : {1, 3}) {
    const Definition wide =
        define(output_blocks * compact::block_strips(chunks) * compact::kTileOutputs + 37, 70);
    const Matrix x = input(2 * chunks * compact::kChunkRows + 5, 70, 0);
    const Linear linear = make(
        wide, fmt::format("{} compact.wide=1 compact.chunks={} compact.splits=2", kDirect, chunks));
    EXPECT_THAT(linear.describe(x.rows), HasSubstr("in the last wave"));
    EXPECT_TRUE(wide.gives(x, outputs_of(linear, x)));
  }
}

TEST_P(CompactLinears, GiveTheirWeightBack) {
  Definition layer = define(70, 333);
  Matrix found{70, 333, GetParam().type, 1};
  make(layer).unpack({&found.at(0, 0), 70, 333, found.type, Device::cpu, found.stride});
  std::ranges::replace(layer.weights.memory, kSign, Bits{0});
  EXPECT_TRUE(found.memory == layer.weights.memory);
}

// A warp looks up 32 tiles at a time.
TEST_P(CompactLinears, AreRightOnALongWalk) {
  const Definition layer = define(40, 70 * compact::kTileInputs, true);
  for (const auto& [shape, rows] : {std::pair{0, 1}, {0, 3}, {4, 3}}) {
    const Matrix x = input(rows, layer.weights.columns, 0);
    const auto pins = fmt::format("compact.shape={} compact.warps=1 compact.cluster_bits=0", shape);
    EXPECT_TRUE(layer.gives(x, outputs_of(make(layer, pins), x)));
  }
}

TEST_P(CompactLinears, TakeEveryShapeOnEveryPath) {
  int turn = 0;
  for (const auto& [outputs, inputs] :
       {std::pair{1, 1}, {131, 77}, {64, 128}, {5, 200}, {200, 9}}) {
    const Definition layer = define(outputs, inputs, turn++ % 2 == 1);
    for (const Linear& linear : {make(layer), make(layer, kDirect), make(layer, kExpanded),
                                 make(layer, kExpanded, true)}) {
      for (const int rows : {1, 13, 70, outputs * inputs > 1000 ? 300 : compact::kSumRows + 5}) {
        const Matrix x = input(rows, inputs, rows % 2);
        EXPECT_TRUE(layer.gives(x, outputs_of(linear, x))) << linear.describe(rows);
        EXPECT_LE(linear.workspace_bytes(rows - 1), linear.workspace_bytes(rows));
      }
    }
  }
}

TEST_P(CompactLinears, TakeExtremeValuesAndKeepANanInItsRow) {
  const bool bf16 = GetParam().type == ElementType::bf16;
  Definition layer = define(70, 200, true);
  const Matrix usual = layer.weights;
  Matrix x = input(11, 200);
  const Matrix plain = x;
  // The largest numbers meet subnormal ones, either way round.
  const std::array scales{bf16 ? 0x1p127 : 0x1p15, bf16 ? 0x1p-127 : 0x1p-15};
  layer.weights.fill([&](int row, int i) { return usual.value(row, i) * scales[i % 2]; });
  x.fill([&](int row, int i) { return plain.value(row, i) * scales[1 - i % 2]; });
  for (const Linear& linear : {make(layer, kDirect), make(layer, kExpanded)}) {
    Matrix expected = outputs_of(linear, x);
    EXPECT_TRUE(layer.gives(x, expected)) << linear.describe(11);
    Matrix spoilt = x;
    std::fill_n(&spoilt.at(4, 0), x.columns, kNan);
    Matrix found = outputs_of(linear, spoilt);
    EXPECT_TRUE(std::isnan(found.value(4, 40)));
    std::copy_n(&found.at(4, 0), found.columns, &expected.at(4, 0));
    EXPECT_TRUE(found.memory == expected.memory);
  }
}

TEST_P(CompactLinears, GiveTheSameBitsFromThreadsAndGraphs) {
  const Definition layer = define(300, 1100);
  const Linear linear = make(layer, "compact.direct_rows=64");
  const auto call_often = [&](const Matrix& x) {
    const Operation operation(linear, x);
    operation.run();
    const Matrix first = operation.result();
    EXPECT_TRUE(layer.gives(x, first));
    for (int i = 0; i < 30; ++i) {
      operation.run();
      EXPECT_TRUE(operation.result().memory == first.memory);
    }
  };
  std::vector<std::future<void>> threads;
  for (const int rows : {1, 33, 70}) {
    threads.push_back(std::async(std::launch::async, call_often, input(rows, 1100)));
  }
  for (auto& thread : threads) thread.get();

  for (const int rows : {1, 70}) {
    const Matrix x = input(rows, 1100);
    const Matrix expected = outputs_of(linear, x);
    const Operation operation(linear, x);
    device::Stream stream;
    stream.borrow(operation.stream());
    device::Graph(stream, [&] { operation.run(); }).launch(stream);
    EXPECT_TRUE(operation.result().memory == expected.memory);
    const std::int64_t before = allocations();
    operation.run();
    EXPECT_EQ(allocations(), before);
    stream.wait();
  }
}

INSTANTIATE_TEST_SUITE_P(All, CompactLinears, ::testing::ValuesIn(every_variant()),
                         ::testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CompactLinears);

}  // namespace
}  // namespace sparseline::test::compact_weights::kernels

#endif
