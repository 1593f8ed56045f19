// Linear in each element type, on each instruction set of the CPU.

#include <hwy/targets.h>

#include "chain/runner.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "linear/state.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

struct Flavour {
  std::int64_t instruction_set;
  ElementType type;
  std::string family;
  bool expands = false;

  friend std::ostream& operator<<(std::ostream& out, const Flavour& flavour) {
    return out << "cpu_" << hwy::TargetName(flavour.instruction_set) << '_' << name_of(flavour.type)
               << '_' << flavour.family << (flavour.expands ? "_expanded" : "");
  }
};

std::vector<Flavour> all_flavours() {
  std::vector<Flavour> all;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    for (const ElementType type : {ElementType::fp32, ElementType::bf16, ElementType::fp16}) {
      for (const char* const family : {"bitmap", "sparse"}) all.push_back({target, type, family});
      all.push_back({target, type, "bitmap", true});
    }
  }
  return all;
}

/// Numbers of one type, by scalar conversions that the kernels do not use.
class Numbers {
 public:
  Numbers(ElementType type, std::span<const float> values)
      : type_(type), floats_(values.begin(), values.end()) {
    for (const float value : values) {
      halves_.push_back(type == ElementType::bf16 ? to_bf16(value) : nearest_half(value));
    }
  }

  [[nodiscard]] double operator[](std::int64_t i) const {
    if (type_ == ElementType::fp32) return floats_[i];
    return type_ == ElementType::bf16 ? from_bf16(halves_[i]) : from_half(halves_[i]);
  }

  void* data() {
    return type_ == ElementType::fp32 ? static_cast<void*>(floats_.data()) : halves_.data();
  }

 private:
  ElementType type_;
  std::vector<float> floats_;
  std::vector<std::uint16_t> halves_;
};

class CpuTypes : public ::testing::TestWithParam<Flavour> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam().instruction_set); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static Linear make(Numbers& weight, int outputs, int inputs, std::span<const float> bias) {
    return Linear::State::make(ConstTensorView{weight.data(), outputs, inputs, GetParam().type},
                               bias, {.threads = 2},
                               Settings(fmt::format("family={} bitmap.expand={:d}",
                                                    GetParam().family, GetParam().expands)));
  }

  static Numbers product(const Linear& layer, Numbers& x, int rows) {
    Numbers y(layer.type(), std::vector<float>(rows * layer.outputs(), 7));
    std::vector<std::byte> workspace(layer.workspace_bytes(rows), std::byte{0xFF});
    layer.run({x.data(), rows, layer.inputs(), layer.type()},
              {y.data(), rows, layer.outputs(), layer.type()}, {workspace});
    return y;
  }

  /// The outputs that miss the bound of docs/library.md.
  static int misses(const Numbers& weight, std::span<const float> bias, const Numbers& x,
                    const Numbers& y, int rows, int inputs) {
    const double rounding = std::array{0.0, 0x1p-11, 0x1p-8}[static_cast<int>(GetParam().type)];
    int count = 0;
    for (std::int64_t at = 0; at < rows * std::ssize(bias); ++at) {
      const std::int64_t output = at % std::ssize(bias);
      double sum = bias[output];
      double size = std::abs(sum);
      int fan_in = 0;
      for (int k = 0; k < inputs; ++k) {
        const double term = weight[output * inputs + k] * x[at / std::ssize(bias) * inputs + k];
        sum += term;
        size += std::abs(term);
        fan_in += weight[output * inputs + k] != 0 ? 1 : 0;
      }
      const double error = (fan_in + 8) * 0x1p-23 * size;
      count +=
          std::abs(y[at] - sum) <= error + rounding * (std::abs(sum) + error) + 0x1p-25 ? 0 : 1;
    }
    return count;
  }
};

TEST_P(CpuTypes, KeepTheBoundOnFullEmptyAndUnevenChunks) {
  for (const auto& [inputs, outputs] : {std::pair{1, 1}, {67, 83}, {200, 19}}) {
    Random random = seeded(inputs);
    std::vector<float> values;
    std::vector<float> bias;
    for (int output = 0; output < outputs; ++output) {
      const double density = std::array{1.0, 0.0, 0.04, 0.5}[output / 16 % 4];
      for (int k = 0; k < inputs; ++k)
        values.push_back(random.unit() < density ? random.between(-1, 1) : 0);
      bias.push_back(random.between(-1, 1));
    }
    values.back() = 3e-7;  // Subnormal in fp16.
    Numbers weight(GetParam().type, values);
    const Linear layer = make(weight, outputs, inputs, bias);
    ASSERT_THAT(layer.describe(1), ::testing::ContainsRegex(
                                       GetParam().family == "bitmap" ? "bitmap" : "tiles|bundles"));
    Numbers unpacked(GetParam().type, std::vector<float>(values.size(), 7));
    layer.unpack({unpacked.data(), outputs, inputs, GetParam().type});
    for (int i = 0; i < inputs * outputs; ++i) ASSERT_EQ(unpacked[i], weight[i]) << i;
    for (const int rows : {1, 2, 3, 17, 45, 70, 131}) {
      Numbers x(GetParam().type, to_dense(awkward_input(random, rows, inputs)));
      EXPECT_EQ(misses(weight, bias, x, product(layer, x, rows), rows, inputs), 0)
          << inputs << " to " << outputs << ", " << rows << " rows";
    }
  }
}

TEST_P(CpuTypes, OverflowToInfinityAndKeepNan) {
  const float largest = GetParam().type == ElementType::fp16 ? 60000 : 3e38;
  Numbers weight(GetParam().type, std::vector<float>(40, 2));
  std::vector<float> rows{largest, -largest, std::bit_cast<float>(0x7FC00000), 1.5};
  Numbers x(GetParam().type, rows);
  const Numbers y = product(make(weight, 40, 1, {}), x, 4);
  for (int output = 0; output < 40; ++output) {
    EXPECT_EQ(y[output], INFINITY);
    EXPECT_EQ(y[40 + output], -INFINITY);
    EXPECT_TRUE(std::isnan(y[80 + output]));
    EXPECT_EQ(y[120 + output], 3);
  }
}

INSTANTIATE_TEST_SUITE_P(All, CpuTypes, ::testing::ValuesIn(all_flavours()),
                         ::testing::PrintToStringParamName());

TEST(CpuLinear, GivesTheSameBitsHoweverItSharesACall) {
  const SparseMatrix weights = generate::random_weights(1000, 300, 0.5, 0);
  Random random = seeded(1);
  for (const char* const family : {"family=sparse", "family=bitmap"}) {
    for (const int rows : {1, 2, 9, 70, 128, 700}) {
      const std::vector<float> x = to_dense(awkward_input(random, rows, 300));
      const auto product = [&](int threads) {
        const Linear layer =
            Linear::State::make(weights, {}, {.threads = threads}, Settings(family));
        std::vector<float> y(std::size_t{1000} * rows, 7);
        std::vector<std::byte> workspace(layer.workspace_bytes(rows), std::byte{0xFF});
        std::int64_t most_tasks = 1;
        const auto backwards = [&](std::int64_t count, const auto& task) {
          most_tasks = std::max(most_tasks, count);
          while (count-- > 0) task(count);
        };
        layer.run({x.data(), rows, 300}, {y.data(), rows, 1000}, {workspace, nullptr, backwards});
        if (rows >= 70) {
          EXPECT_GT(most_tasks, threads / 2) << family << ", " << rows << " rows";
        }
        return y;
      };
      const std::vector<float> alone = product(1);
      for (const int threads : {3, 16}) EXPECT_TRUE(product(threads) == alone) << threads;
    }
  }
}

TEST(CpuLinear, TakesLittleMoreThanItsNonZerosAsABitmap) {
  for (const auto& [density, share] : {std::pair{0.5, 0.55}, {0.3, 0.35}, {0.1, 0.16}}) {
    const Linear layer = Linear::State::make(generate::random_weights(512, 4096, density, 0), {},
                                             {}, Settings("family=bitmap"));
    EXPECT_LE(static_cast<double>(layer.bytes()), share * 4 * 512 * 4096) << layer.describe(1);
  }
}

TEST(CpuLinear, PacksSmallByDefaultFromAvx2Up) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target > HWY_AVX2) continue;
    hwy::SetSupportedTargetsForTest(target);
    for (const auto& [density, share] : {std::pair{0.5, 0.55}, {0.1, 0.16}}) {
      const Linear layer(generate::random_weights(1024, 2048, density, 0), {}, {.threads = 1});
      EXPECT_LE(static_cast<double>(layer.bytes()), share * 4 * 1024 * 2048)
          << hwy::TargetName(target) << ", " << layer.describe(1);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(CpuLinear, StaysSparseAtHalfZerosWithNoHintOfRows) {
  const Linear layer(generate::random_weights(512, 4096, 0.5, 0));
  EXPECT_LT(layer.bytes(), sizeof(float) * 512 * 4096) << layer.describe(1);
}

TEST(CpuLinear, LeavesOpenblasAndItsThreadsToTheHost) {
  const Linear layer(generate::random_weights(2048, 1024, 1, 0), {}, {.rows = 4096});
  EXPECT_THAT(layer.describe(4096), ::testing::HasSubstr("tiles"));
}

TEST(CpuLinear, KeepsSixteenBitsInItsBundles) {
  const SparseMatrix weights =
      with_values(generate::random_weights(512, 4096, 0.1, 0), [](float) { return 1.0F; });
  const Linear layer =
      Linear::State::make(weights, {}, {}, Settings("family=sparse"), false, ElementType::bf16);
  EXPECT_LE(static_cast<double>(layer.bytes()), 0.23 * 2 * 512 * 4096);
}

TEST(CpuLinear, ExpectsToBeatDenseOnlyWithZeros) {
  for (const int rows : {1, 128}) {
    const auto speedup = [&](double density) {
      return Linear(generate::random_weights(512, 1024, density, 0))
          .expected_speedup(rows, ElementType::fp32);
    };
    EXPECT_LT(speedup(1), 1.1) << rows;
    EXPECT_GT(speedup(0.05), 2) << rows;
  }
}

TEST(CpuPlan, KeepsOneRowSparseWhereTheWeightsAreCold) {
  const auto kernel_of_first = [](int layers) {
    // Small and full enough that dense wins from L2, with vectors of any width.
    const Layer layer{generate::random_weights(256, 256, 0.45, 0)};
    const Runner runner(Network(std::vector(layers, layer)), {.device = Device::cpu, .rows = 1});
    return runner.backend().steps(1).front().kernel;
  };
  const auto too_many = static_cast<int>(cpu::Target::here().cached_bytes() / (4 * 256 * 256)) + 1;
  EXPECT_THAT(kernel_of_first(1), ::testing::HasSubstr("dense"));
  EXPECT_THAT(kernel_of_first(too_many), ::testing::Not(::testing::HasSubstr("dense")));
}

TEST(CpuPlan, TakesNoBitmapForManyRowsWhoseInputsWouldFillL1) {
  const Pattern pattern = loose_pattern_of(generate::random_weights(2048, 2048, 0.5, 0));
  const auto family_with = [&](double l1_bytes) {
    const cpu::Target target{.block_rows = 32, .l1_bytes = l1_bytes, .l2_bytes = 1 << 20};
    return choose(cpu::Problem{pattern, 128, target, Settings("family=bitmap,sparse")})
        .family->name;
  };
  EXPECT_EQ(family_with(48 << 10), "bitmap");
  EXPECT_EQ(family_with(32 << 10), "sparse");
}

TEST(CpuPlan, KeepsOneRowSparseWhereDenseWeightsWouldLeaveL2) {
  const Runner runner(Network({Layer{generate::random_weights(2048, 2048, 0.1, 0)}}),
                      {.device = Device::cpu, .rows = 1});
  EXPECT_THAT(runner.backend().steps(1).front().kernel, ::testing::HasSubstr("bundles"));
}

}  // namespace
}  // namespace sparseline::test
