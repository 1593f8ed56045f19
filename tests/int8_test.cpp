// Linear in int8, which must be exact in each family and on each instruction set.

#include <hwy/targets.h>

#include <thread>

#include "allocations.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "linear/state.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Int8Kernel {
  std::int64_t instruction_set;
  std::string family;
  std::string variant{};  ///< A setting of 0 or 1.

  friend std::ostream& operator<<(std::ostream& out, const Int8Kernel& kernel) {
    std::string name = kernel.variant.empty() ? kernel.family : kernel.variant;
    std::ranges::replace_if(name, [](char c) { return c == '.' || c == '='; }, '_');
    return out << "cpu_" << hwy::TargetName(kernel.instruction_set) << '_' << name;
  }
};

std::vector<Int8Kernel> all_int8_kernels() {
  std::vector<Int8Kernel> all;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    for (const auto& family : int8_families()) all.push_back({target, std::string(family.name)});
    if (target <= HWY_AVX2) all.push_back({target, "quads", "quads.vnni=0"});
    if (target != hwy::SupportedAndGeneratedTargets().front()) continue;
    all.push_back({target, "lookup", "lookup.aligned=0"});
    all.push_back({target, "lookup", "lookup.aligned=1"});
  }
  return all;
}

/// A matrix of int8 or uint8, with a gap after each row.
struct Integers {
  ElementType type;
  int rows;
  int columns;
  std::vector<std::uint8_t> bytes =
      std::vector<std::uint8_t>(std::int64_t{rows} * (columns + 1), 77);

  [[nodiscard]] int lowest() const { return type == ElementType::int8 ? -128 : 0; }
  [[nodiscard]] int at(int row, int column) const {
    const std::uint8_t byte = bytes[row * (columns + 1) + column];
    return type == ElementType::int8 ? static_cast<std::int8_t>(byte) : byte;
  }
  void fill(const auto& value_at) {
    for (int i = 0; i < rows * columns; ++i)
      bytes[i + i / columns] = value_at(i / columns, i % columns);
  }
  [[nodiscard]] ConstTensorView view() const {
    return {bytes.data(), rows, columns, type, Device::cpu, columns + 1};
  }
};

/// A layer, and its definition.
struct Int8Layer {
  Integers weight;
  std::vector<float> scales{1};
  std::vector<std::int32_t> zero_points{0};
  std::vector<float> bias{};
  Clamp clamp{};

  [[nodiscard]] std::vector<float> expected(const Integers& x, float scale, int zero_point) const {
    std::vector<float> y;
    for (int row = 0; row < x.rows; ++row) {
      for (int output = 0; output < weight.rows; ++output) {
        const int own_zero = zero_points[output % zero_points.size()];
        std::int64_t sum = 0;
        for (int k = 0; k < x.columns; ++k) {
          sum += std::int64_t{x.at(row, k) - zero_point} * (weight.at(output, k) - own_zero);
        }
        const volatile float product =
            static_cast<float>(sum) * (scale * scales[output % scales.size()]);
        y.push_back(std::clamp(product + (bias.empty() ? 0 : bias[output]), clamp.low, clamp.high));
      }
    }
    return y;
  }
};

/// With outputs that are full, empty and in between, and zero points anywhere in the type.
Int8Layer uneven_layer(Random& random, ElementType type, int inputs, int outputs) {
  Int8Layer layer{{type, outputs, inputs}, {}, {}};
  const int lowest = layer.weight.lowest();
  std::vector<double> densities;
  for (int output = 0; output < outputs; ++output) {
    layer.scales.push_back(random.between(0.001, 0.01));
    layer.zero_points.push_back(lowest + std::array{128, 0, 255, pick(random, 0, 255)}[output % 4]);
    layer.bias.push_back(random.between(-1, 1));
    densities.push_back(std::array{1.0, 0.0, 0.005, 0.1, 0.1, 0.4}[pick(random, 0, 5)]);
  }
  layer.weight.fill([&](int output, int /*input*/) {
    return random.unit() < densities[output] ? lowest + pick(random, 0, 255)
                                             : layer.zero_points[output];
  });
  return layer;
}

/// ONNX's DynamicQuantizeLinear, by its definition.
struct DynamicallyQuantized {
  DynamicallyQuantized(std::span<const float> x, int columns)
      : values{ElementType::uint8, static_cast<int>(x.size()) / columns, columns} {
    const float low = std::min(0.0F, std::ranges::min(x));
    const float high = std::max(0.0F, std::ranges::max(x));
    scale = high == low ? 1 : (high - low) / 255;
    zero_point = static_cast<int>(std::nearbyint(std::clamp(-low / scale, 0.0F, 255.0F)));
    values.fill([&](int row, int column) {
      return std::clamp(
          static_cast<int>(std::nearbyint(x[row * columns + column] / scale)) + zero_point, 0, 255);
    });
  }

  Integers values;
  float scale;
  int zero_point;
};

class Int8Kernels : public ::testing::TestWithParam<Int8Kernel> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam().instruction_set); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static Settings pinned(const std::string& more = "") {
    return Settings("family=" + GetParam().family + more + " " + GetParam().variant);
  }

  static Linear make(const Int8Layer& layer, LinearOptions options = {.threads = 2},
                     const std::string& settings = "", ElementType type = ElementType::fp32) {
    options.clamp = layer.clamp;
    return Linear::State::make_quantized(
        {layer.weight.view(), layer.scales, layer.zero_points, type}, layer.bias, options,
        pinned(settings));
  }

  /// Calls run(y, context), with gaps between the rows of y that it must leave alone.
  template <class Value = float>
  static std::vector<Value> outputs(const Linear& linear, int rows, const auto& run) {
    constexpr Value kGap = 7;
    const std::int64_t stride = linear.outputs() + 1;
    std::vector<Value> spaced(rows * stride, kGap);
    std::vector<std::byte> workspace(linear.workspace_bytes(rows) + 1, std::byte{0xFF});
    run(TensorView{spaced.data(), rows, linear.outputs(), linear.type(), Device::cpu, stride},
        RunContext{std::span(workspace).subspan(1)});
    std::vector<Value> y;
    for (auto row = spaced.begin(); row != spaced.end(); row += stride) {
      y.insert(y.end(), row, row + linear.outputs());
      EXPECT_EQ(row[linear.outputs()], kGap);
    }
    return y;
  }

  static std::vector<float> product(const Linear& linear, const Integers& x, float scale,
                                    int zero_point) {
    return outputs(linear, x.rows, [&](const TensorView& y, const RunContext& context) {
      linear.run_quantized(x.view(), scale, zero_point, y, context);
    });
  }

  template <class Value>
  static std::vector<Value> product(const Linear& linear, const std::vector<Value>& x) {
    const auto rows = static_cast<int>(std::ssize(x) / linear.inputs());
    return outputs<Value>(linear, rows, [&](const TensorView& y, const RunContext& context) {
      linear.run({x.data(), rows, linear.inputs(), linear.type()}, y, context);
    });
  }

  static std::vector<float> floats(Random& random, int rows, int columns) {
    std::vector<float> x;
    for (int row = 0; row < rows; ++row) {
      const auto [low, high] =
          std::array<std::pair<float, float>, 4>{{{-3, 5}, {1, 2}, {-9, -1}, {0, 0}}}[row % 4];
      for (int k = 0; k < columns; ++k) x.push_back(random.between(low, high));
    }
    return x;
  }
};

TEST_P(Int8Kernels, AreExactWithAnyZeroPointsAndShape) {
  int seed = 0;
  for (const auto& [inputs, outputs] : {std::pair{1, 1}, {67, 83}, {200, 300}, {2500, 19}}) {
    Random random = seeded(++seed);
    Int8Layer layer = uneven_layer(random, seed % 2 == 0 ? ElementType::int8 : ElementType::uint8,
                                   inputs, outputs);
    if (seed == 2) layer.clamp = {0, 6};
    const std::string passes = seed == 3 ? " " + GetParam().family + ".pass_bytes=2000" : "";
    const Linear linear = make(layer, {.threads = 1 + seed % 3}, passes);
    ASSERT_THAT(linear.describe(1), HasSubstr(GetParam().family));
    for (const int rows : {0, 1, 3, 7, 12, 33, seed == 2 ? 530 : 79}) {
      Integers x{rows % 2 == 0 ? ElementType::int8 : ElementType::uint8, rows, inputs};
      x.fill([&](int, int) { return pick(random, 0, 255); });
      const int zero_point = x.lowest() + pick(random, 0, 255);
      EXPECT_TRUE(product(linear, x, 0.03F, zero_point) == layer.expected(x, 0.03F, zero_point))
          << inputs << " to " << outputs << ", " << rows << " rows";
    }
  }
}

// Two such products are beyond int16, where pmaddubsw saturates.
TEST_P(Int8Kernels, DoNotSaturate) {
  constexpr std::array kWeights{127, -128, 65, 64, -65, -64, 1};
  constexpr int kCount = kWeights.size();
  Int8Layer layer{{ElementType::int8, kCount * kCount, 301}};
  layer.weight.fill([&](int output, int input) {
    return kWeights[input % 3 == 0 ? output / kCount : output % kCount];
  });
  Integers x{ElementType::uint8, 5, 301};
  x.fill([](int row, int input) { return row == 0 || input % 5 != row ? 255 : 0; });
  EXPECT_EQ(product(make(layer), x, 1, 0), layer.expected(x, 1, 0));
}

TEST_P(Int8Kernels, ReachTheEndsOfInt32AndRefuseMore) {
  constexpr int kMostInputs = INT32_MAX / (255 * 255);
  const auto layer_of = [](int inputs) {
    Int8Layer layer{{ElementType::uint8, 2, inputs}, {1}, {0, 255}};
    layer.weight.fill([](int output, int) { return output == 0 ? 255 : 0; });
    return layer;
  };
  const Int8Layer layer = layer_of(kMostInputs);
  const Linear linear = make(layer);
  Integers x{ElementType::uint8, 2, kMostInputs};
  x.fill([](int row, int) { return 255 * row; });
  for (const int zero_point : {0, 255}) {
    EXPECT_EQ(product(linear, x, 1, zero_point), layer.expected(x, 1, zero_point));
  }
  EXPECT_THAT(input_error([&] { make(layer_of(kMostInputs + 1)); }),
              HasSubstr("output 0 could overflow int32"));
}

TEST_P(Int8Kernels, QuantizeEachRowOrAllAsOnnxDoes) {
  Random random = seeded(1);
  const Int8Layer layer = uneven_layer(random, ElementType::int8, 531, 70);
  const Linear by_rows = make(layer);
  const Linear as_one = make(layer, {.threads = 2, .one_input_scale = true});
  for (const int rows : {1, 70}) {
    const std::vector<float> x = floats(random, rows, 531);
    const DynamicallyQuantized all(x, 531);
    EXPECT_TRUE(product(as_one, x) == layer.expected(all.values, all.scale, all.zero_point));
    std::vector<float> expected;
    for (auto first = x.begin(); first != x.end(); first += 531) {
      const DynamicallyQuantized row({first, 531}, 531);
      std::ranges::copy(layer.expected(row.values, row.scale, row.zero_point),
                        std::back_inserter(expected));
    }
    EXPECT_TRUE(product(by_rows, x) == expected);
  }
}

TEST_P(Int8Kernels, RoundHalvesToEvenBeforeTheZeroPoint) {
  Int8Layer identity{{ElementType::int8, 6, 6}};
  identity.weight.fill([](int output, int input) { return output == input ? 1 : 0; });
  EXPECT_THAT(product<float>(make(identity), {-3, 252, 0.5, 1.5, 2.5, -1.5}),
              ElementsAre(-3, 252, 0, 2, 2, -2));
}

TEST_P(Int8Kernels, TakeAndReturnSixteenBits) {
  Random random = seeded(2);
  const Int8Layer layer = uneven_layer(random, ElementType::int8, 531, 70);
  for (const ElementType type : {ElementType::bf16, ElementType::fp16}) {
    const auto rounded = [&](const std::vector<float>& values) {
      std::vector<std::uint16_t> bits(values.size());
      std::ranges::transform(values, bits.begin(),
                             [&](float value) { return to_bits(value, type); });
      return bits;
    };
    std::vector<float> x = floats(random, 5, 531);
    for (float& value : x) value = from_bits(to_bits(value, type), type);
    EXPECT_TRUE(product(make(layer, {}, "", type), rounded(x)) == rounded(product(make(layer), x)));
  }
}

TEST_P(Int8Kernels, TurnARowWithANanOrAnInfinityIntoNan) {
  Random random = seeded(3);
  Int8Layer layer = uneven_layer(random, ElementType::int8, 40, 5);
  layer.clamp = {0, 1};
  const auto is_nan = [](float value) { return std::isnan(value); };
  for (const float spoiler : {NAN, -NAN, INFINITY, -INFINITY}) {
    std::vector<float> x = floats(random, 3, 40);
    std::vector<float> expected = product(make(layer), x);
    x[40 + pick(random, 0, 39)] = spoiler;
    std::fill_n(&expected[5], 5, NAN);
    EXPECT_THAT(product(make(layer), x),
                ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected));
    EXPECT_TRUE(std::ranges::all_of(product(make(layer, {.one_input_scale = true}), x), is_nan));
  }
}

TEST_P(Int8Kernels, GiveTheirWeightBack) {
  Random random = seeded(4);
  const Int8Layer layer = uneven_layer(random, ElementType::uint8, 2500, 70);
  const Linear linear = make(layer);
  std::vector<float> weight(70UL * 2500, NAN);
  linear.unpack({weight.data(), 70, 2500});
  std::vector<float> expected;
  for (int i = 0; i < 70 * 2500; ++i) {
    expected.push_back(
        static_cast<float>(layer.weight.at(i / 2500, i % 2500) - layer.zero_points[i / 2500]) *
        layer.scales[i / 2500]);
  }
  EXPECT_TRUE(weight == expected);
  EXPECT_THAT(input_error([&] { linear.unpack({weight.data(), 70, 2500, ElementType::int8}); }),
              HasSubstr("beyond int8"));
}

TEST_P(Int8Kernels, QuantizeAWeightWithAScaleForEachOutput) {
  const Linear linear =
      Linear::State::make(dense({{0, 254, -1, 3}, {0, 0, 0, 0}, {-0.5, 0.25, 0, 0.001}}), {},
                          {.quantize = Quantize::int8}, pinned());
  std::array<std::int8_t, 12> integers{};
  linear.unpack({integers.data(), 3, 4, ElementType::int8});
  EXPECT_THAT(integers, ElementsAre(0, 127, 0, 2, 0, 0, 0, 0, -127, 64, 0, 0));
  EXPECT_THAT(std::vector(linear.scales().begin(), linear.scales().end()),
              ElementsAre(2, 1, 0.5F / 127));
  EXPECT_THAT(product<float>(linear, {255, 1, 9, 0}),
              ElementsAre(254, 0, (64 - 255 * 127) * (0.5F / 127)));
}

TEST_P(Int8Kernels, AllocateNothingAndUseTheThreadsThatTheyAreLent) {
  Random random = seeded(5);
  const Linear linear = make(uneven_layer(random, ElementType::int8, 300, 300),
                             {.threads = 2, .one_input_scale = true});
  const std::vector<float> x = floats(random, 70, 300);
  const auto own = outputs(linear, 70, [&](const TensorView& y, const RunContext& context) {
    const std::int64_t before = allocations();
    linear.run({x.data(), 70, 300}, y, context);
    EXPECT_EQ(allocations(), before);
  });
  int loops = 0;
  const auto lent = outputs(linear, 70, [&](const TensorView& y, RunContext context) {
    context.parallel_for = [&](std::int64_t count, const auto& task) {
      ++loops;
      std::vector<std::jthread> threads;
      while (count-- > 0) threads.emplace_back(task, count);
    };
    linear.run({x.data(), 70, 300}, y, context);
  });
  EXPECT_EQ(loops, 3);
  EXPECT_TRUE(lent == own);
}

INSTANTIATE_TEST_SUITE_P(All, Int8Kernels, ::testing::ValuesIn(all_int8_kernels()),
                         ::testing::PrintToStringParamName());

TEST(Int8Linear, RefusesWithTheCause) {
  const std::array<std::int8_t, 6> values{1, 2, 3, 4, 5, 6};
  const ConstTensorView view{values.data(), 3, 2, ElementType::int8};
  const std::vector<float> one{1};
  const auto error_of = [](const QuantizedWeight& weight, const LinearOptions& options = {}) {
    return input_error([&] { Linear::from_quantized(weight, {}, options); });
  };
  EXPECT_THAT(error_of({view, {}}), HasSubstr("3 outputs but 0 scales"));
  EXPECT_THAT(error_of({view, std::array{NAN}}), HasSubstr("infinite scale"));
  EXPECT_THAT(error_of({view, one, std::array{0, 0}}), HasSubstr("3 outputs but 2 zero points"));
  EXPECT_THAT(error_of({view, one, std::array{128}}), HasSubstr("128 is not a value of int8"));
  EXPECT_THAT(error_of({view, one, {}, ElementType::int8}), HasSubstr("fp32, fp16 or bf16"));
  EXPECT_THAT(error_of({{one.data(), 1, 1}, one}), HasSubstr("must be int8 or uint8"));
  EXPECT_THAT(error_of({view, one}, {.device = Device::cuda}), HasSubstr("only on the device cpu"));
  EXPECT_THAT(input_error([&] { const Linear linear(view); }), HasSubstr("needs its scales"));

  const Linear linear = Linear::from_quantized({view, one});
  std::array<float, 9> y{};
  const auto run_error = [&](const Linear& layer, const ConstTensorView& x, int zero_point) {
    return input_error([&] { layer.run_quantized(x, 1, zero_point, {y.data(), 3, 3}); });
  };
  EXPECT_THAT(run_error(linear, view, -129), HasSubstr("-129 is not a value of int8"));
  EXPECT_THAT(run_error(linear, {y.data(), 3, 2}, 0), HasSubstr("int8 or uint8, not fp32"));
  EXPECT_THAT(run_error(linear, view, 0), HasSubstr("the workspace has 0 bytes"));
  EXPECT_THAT(run_error(Linear(dense({{1, 2}})), view, 0), HasSubstr("only a layer in int8"));
  EXPECT_THAT(input_error([&] { linear.run(view, {y.data(), 3, 3}); }),
              HasSubstr("x is int8, but the layer is fp32"));
  EXPECT_THAT(input_error([&] { linear.unpack({y.data(), 2, 3}); }),
              HasSubstr("the weight is 3 x 2"));
  EXPECT_THAT(input_error([&] { linear.unpack({y.data(), 3, 2, ElementType::bf16}); }),
              HasSubstr("the view is bf16"));
}

TEST(Int8Linear, ExpectsToBeatDenseOnlyWithManyZeros) {
  const auto speedup = [](double density) {
    return Linear(generate::random_weights(512, 1024, density, 0), {}, {.quantize = Quantize::int8})
        .expected_speedup(128, ElementType::int8);
  };
  EXPECT_LT(speedup(1), 1);
  EXPECT_GT(speedup(0.01), 1);
}

}  // namespace
}  // namespace sparseline::test
