// One set of tests for Linear on every family.

#include <future>
#include <thread>

#include "allocations.hpp"
#include "bound.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "lent_memory.hpp"
#include "linear/state.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Pinned {
  Device device;
  std::string settings;

  friend std::ostream& operator<<(std::ostream& out, const Pinned& pinned) {
    std::string name = pinned.settings.substr(pinned.settings.find('=') + 1);
    std::ranges::replace_if(name, [](char letter) { return std::isalnum(letter) == 0; }, '_');
    return out << (pinned.device == Device::cpu ? "cpu_" : "cuda_") << name;
  }
};

std::vector<Pinned> every_family() {
  std::vector<Pinned> all{{Device::cpu, ""}};
  for (const auto& family : families_for(cpu::Target{})) {
    if (family.name != "openblas")
      all.push_back({Device::cpu, "family=" + std::string(family.name)});
  }
  if (!has_gpu()) return all;
  all.push_back({Device::cuda, ""});
  all.push_back({Device::cuda, "family=cublas cublas.tf32x3=1"});
  for (const auto& family : families_for(cuda::Target{})) {
    all.push_back({Device::cuda, "family=" + std::string(family.name)});
  }
  return all;
}

/// One call's rows on the layer's device. They are unaligned, and NaN lies between them.
class Operation {
 public:
  Operation(const Linear& layer, const SparseMatrix& input)
      : layer_(layer), lender_(layer.device()) {
    const std::int64_t rows = input.rows();
    std::vector<float> spaced(1 + rows * (layer.inputs() + kGap), NAN);
    for (std::int64_t row = 0; row < rows; ++row) {
      copy_row(input, row,
               std::span(spaced).subspan(1 + row * (layer.inputs() + kGap), layer.inputs()));
    }
    outputs_ = lender_.lend(std::vector<float>(1 + rows * (layer.outputs() + kGap), NAN));
    x = {lender_.lend(spaced).data() + 1,
         rows,
         layer.inputs(),
         ElementType::fp32,
         layer.device(),
         layer.inputs() + kGap};
    y = {outputs_.data() + 1, rows,           layer.outputs(),
         ElementType::fp32,   layer.device(), layer.outputs() + kGap};
    context = lender_.context(layer, rows);
  }

  void run() const { layer_.run(x, y, context); }

  /// Fails the test if anything between the rows was written.
  [[nodiscard]] std::vector<float> result() const {
    const std::vector<float> spaced = lender_.read(outputs_);
    std::vector<float> rows;
    std::int64_t strays = std::isnan(spaced[0]) ? 0 : 1;
    for (std::int64_t i = 0; i + 1 < std::ssize(spaced); ++i) {
      if (i % y.row_stride < y.columns) {
        rows.push_back(spaced[i + 1]);
      } else if (!std::isnan(spaced[i + 1])) {
        ++strays;
      }
    }
    EXPECT_EQ(strays, 0);
    return rows;
  }

  ConstTensorView x;
  TensorView y;
  RunContext context;

 private:
  static constexpr std::int64_t kGap = 3;

  const Linear& layer_;
  Lender lender_;
  std::span<float> outputs_;
};

class Linears : public ::testing::TestWithParam<Pinned> {
 protected:
  static Linear make(const Layer& layer, std::int64_t rows = 64, int threads = 3) {
    return Linear::State::make(transposed(layer.weights), layer.bias,
                               {GetParam().device, rows, threads, layer.clamp},
                               Settings(GetParam().settings));
  }

  static Layer biased(SparseMatrix weights, Random& random) {
    Layer layer{std::move(weights), {}, BiasRule::always, {-0.5, 2}};
    while (std::ssize(layer.bias) < layer.weights.columns())
      layer.bias.push_back(random.between(-1, 1));
    return layer;
  }

  /// With no tiles, with some, and with nothing else. Every family can run one of them.
  static std::vector<Layer> three_patterns() {
    Random random = seeded(7);
    return {biased(awkward_weights(random, 131, 77, 0), random),
            biased(awkward_weights(random, 90, 101, 0.1), random),
            biased(generate::radix_net({96, 1, 0, generate::Form::shuffled}).layers()[0].weights,
                   random)};
  }

  static std::vector<float> outputs(const Linear& linear, const SparseMatrix& input) {
    const Operation operation(linear, input);
    operation.run();
    return operation.result();
  }

  static ::testing::AssertionResult is_right(const Layer& layer, const SparseMatrix& input,
                                             const std::vector<float>& found) {
    return within_bound(Network({layer}), input, {found}, Precision::fp32);
  }
};

TEST_P(Linears, ServeAnyRowsFromSeveralThreadsAtOnce) {
  for (const Layer& layer : three_patterns()) {
    const Linear linear = make(layer);
    const auto call_often = [&](int rows) {
      Random random = seeded(rows);
      const SparseMatrix input = awkward_input(random, rows, linear.inputs());
      const Operation operation(linear, input);
      operation.run();
      const std::vector<float> first = operation.result();
      for (int i = 0; i < 1 + 600 / (rows + 9); ++i) operation.run();
      EXPECT_TRUE(operation.result() == first) << rows << " rows gave other bits";
      EXPECT_TRUE(is_right(layer, input, first)) << rows << " rows, " << linear.describe(rows);
    };
    std::vector<std::future<void>> threads;
    for (const int rows : {4096, 1, 33, 1, 33}) {
      threads.push_back(std::async(std::launch::async, call_often, rows));
    }
    for (auto& thread : threads) thread.get();
  }
}

TEST_P(Linears, TakeEveryShapeWithEveryHint) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random = seeded(seed);
    const int inputs = seed == 0 ? 1 : pick(random, 1, 700);
    const int outputs_count = seed == 1 ? 1 : pick(random, 1, 700);
    Layer layer = biased(awkward_weights(random, inputs, outputs_count, seed % 3 / 2.0), random);
    if (seed == 2)
      layer.weights = SparseMatrix(outputs_count, std::vector<std::int64_t>(inputs + 1), {}, {});
    if (seed % 4 == 3) layer = {layer.weights};
    const Linear linear = make(layer, std::array{1, 16, 5000}[seed % 3], 1 + seed % 4);
    for (const int rows : {0, 1, 2, pick(random, 3, 16), pick(random, 17, 300)}) {
      const SparseMatrix input = awkward_input(random, rows, inputs);
      EXPECT_TRUE(is_right(layer, input, outputs(linear, input))) << linear.describe(rows);
    }
  }
}

TEST_P(Linears, AllocateNothingInACall) {
  for (const Layer& layer : three_patterns()) {
    const std::int64_t before_packing = allocations();
    const Linear linear = make(layer);
    if (allocations() == before_packing) GTEST_SKIP() << "this build does not count allocations";
    for (const int rows : {1, 33, 4096}) {
      Random random = seeded(rows);
      const Operation operation(linear, awkward_input(random, rows, linear.inputs()));
      // CUDA and its libraries load a kernel on its first use.
      if (linear.device() == Device::cuda) operation.run();
      const std::int64_t before = allocations();
      operation.run();
      EXPECT_EQ(allocations(), before) << linear.describe(rows);
    }
  }
}

TEST_P(Linears, NeedNoMoreWorkspaceForFewerRows) {
  for (const Layer& layer : three_patterns()) {
    const Linear linear = make(layer);
    for (int rows = 1; rows < 1100; ++rows) {
      ASSERT_LE(linear.workspace_bytes(rows - 1), linear.workspace_bytes(rows));
    }
  }
}

TEST_P(Linears, KeepANanInItsRow) {
  for (Layer layer : three_patterns()) {
    layer.clamp = {};
    const Linear linear = make(layer);
    std::vector<float> values(5 * linear.inputs(), 1);
    auto expected = outputs(linear, SparseMatrix::from_dense(5, linear.inputs(), values));
    std::fill_n(&values[2 * linear.inputs()], linear.inputs(), NAN);
    const auto found = outputs(linear, SparseMatrix::from_dense(5, linear.inputs(), values));
    const auto spoilt = std::span(found).subspan(2 * linear.outputs(), linear.outputs());
    EXPECT_TRUE(std::ranges::any_of(spoilt, [](float value) { return std::isnan(value); }));
    std::ranges::copy(spoilt, &expected[2 * linear.outputs()]);
    EXPECT_THAT(found, ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected));
  }
}

TEST_P(Linears, RefuseWhatDoesNotFitBeforeAnyWork) {
  const Linear linear = make(three_patterns().back());
  Random random = seeded(0);
  const Operation right(linear, awkward_input(random, 5, 96));
  const auto error_if = [&](const auto& spoil) {
    ConstTensorView x = right.x;
    TensorView y = right.y;
    RunContext context = right.context;
    spoil(x, y, context);
    return input_error([&] { linear.run(x, y, context); });
  };
  const Device other = linear.device() == Device::cpu ? Device::cuda : Device::cpu;
  EXPECT_THAT(error_if([](auto& x, auto&, auto&) { x.columns = 95; }),
              HasSubstr("x has 95 columns, but the layer takes 96 inputs"));
  EXPECT_THAT(error_if([](auto&, auto& y, auto&) { y.columns = 97; }),
              HasSubstr("y has 97 columns"));
  EXPECT_THAT(error_if([](auto&, auto& y, auto&) { y.rows = 4; }),
              HasSubstr("5 rows, but y has 4"));
  EXPECT_THAT(error_if([](auto& x, auto& y, auto&) { x.rows = y.rows = -1; }),
              HasSubstr("outside the limit"));
  EXPECT_THAT(error_if([](auto& x, auto&, auto&) { x.type = ElementType::bf16; }),
              HasSubstr("x is bf16, but the layer is fp32"));
  EXPECT_THAT(error_if([&](auto&, auto& y, auto&) { y.device = other; }),
              HasSubstr("y is on the device"));
  EXPECT_THAT(error_if([](auto& x, auto&, auto&) { x.row_stride = 0; }), HasSubstr("row stride"));
  EXPECT_THAT(error_if([](auto& x, auto&, auto&) { x.data = nullptr; }), HasSubstr("null"));
  EXPECT_THAT(error_if([](auto& x, auto& y, auto&) { x.data = y.data; }), HasSubstr("overlap"));
  if (linear.workspace_bytes(5) > 0) {
    EXPECT_THAT(
        error_if([](auto&, auto&, auto& lent) { lent.workspace = lent.workspace.subspan(1); }),
        HasSubstr(fmt::format("5 rows need {}", linear.workspace_bytes(5))));
  }
  if (linear.device() == Device::cuda) {
    const std::vector<float> on_host(1000);
    EXPECT_THAT(error_if([&](auto& x, auto&, auto&) { x.data = on_host.data(); }),
                HasSubstr("memory of GPU"));
  }
  EXPECT_THAT(right.result(), Each(::testing::IsNan()));
}

INSTANTIATE_TEST_SUITE_P(All, Linears, ::testing::ValuesIn(every_family()),
                         ::testing::PrintToStringParamName());

std::vector<Pinned> every_family_on(Device device) {
  std::vector<Pinned> all = every_family();
  std::erase_if(all, [&](const Pinned& pinned) { return pinned.device != device; });
  return all;
}

class CpuLinears : public Linears {};

TEST_P(CpuLinears, UseTheThreadsThatTheyAreLent) {
  Random random = seeded(5);
  const Layer layer = biased(generate::random_weights(500, 700, 0.2, 0), random);
  const Linear linear = make(layer);
  for (const int rows : {1, 20, 400}) {
    const SparseMatrix input = awkward_input(random, rows, 500);
    Operation operation(linear, input);
    int loops = 0;
    operation.context.parallel_for = [&](std::int64_t count, const auto& task) {
      ++loops;
      std::vector<std::jthread> threads;
      while (count-- > 0) threads.emplace_back(task, count);
    };
    operation.run();
    EXPECT_TRUE(rows == 1 || loops > 0);
    EXPECT_TRUE(is_right(layer, input, operation.result()));
  }
}

TEST_P(Linears, GiveTheirWeightBack) {
  Random random = seeded(6);
  std::vector<Layer> layers = three_patterns();
  layers.push_back(biased(awkward_weights(random, 2000, 70, 0), random));
  for (const Layer& layer : layers) {
    const Linear linear = make(layer);
    std::vector<float> weight(linear.outputs() * linear.inputs(), NAN);
    linear.unpack({weight.data(), linear.outputs(), linear.inputs()});
    EXPECT_TRUE(weight == to_dense(transposed(layer.weights))) << linear.describe(64);
  }
}

INSTANTIATE_TEST_SUITE_P(All, CpuLinears, ::testing::ValuesIn(every_family_on(Device::cpu)),
                         ::testing::PrintToStringParamName());

#ifdef SPARSELINE_HAS_CUDA
class GpuLinears : public Linears {};

// A capture fails if its thread allocates on the device or waits for it.
TEST_P(GpuLinears, AreCapturedAfterAWarmUpOnAnotherStream) {
  for (const Layer& layer : three_patterns()) {
    const Linear linear = make(layer);
    for (const int rows : {1, 33, 4096}) {
      Random random = seeded(rows);
      outputs(linear, awkward_input(random, rows, linear.inputs()));
      const SparseMatrix input = awkward_input(random, rows, linear.inputs());
      const Operation operation(linear, input);
      device::Stream stream;
      stream.borrow(static_cast<cudaStream_t>(operation.context.stream));
      const device::Graph graph(stream, [&] { operation.run(); });
      EXPECT_THAT(operation.result(), Each(::testing::IsNan())) << "capturing must run nothing";
      for (int replay = 0; replay < 3; ++replay) graph.launch(stream);
      EXPECT_TRUE(is_right(layer, input, operation.result())) << linear.describe(rows);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, GpuLinears, ::testing::ValuesIn(every_family_on(Device::cuda)),
                         ::testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuLinears);
#endif

TEST(LinearWeights, ComeFromAViewOnEitherDevice) {
  for (const Device device : devices()) {
    Lender lender(device);
    const auto weight = lender.lend(std::vector<float>{1, 0, 2, NAN, 0, 0, 3, NAN});
    const Linear linear({weight.data(), 2, 3, ElementType::fp32, device, 4},
                        std::array{0.5F, -1.0F});
    EXPECT_EQ(linear.device(), device);
    const Operation operation(linear, dense({{1, 10, 100}}));
    operation.run();
    EXPECT_THAT(operation.result(), ElementsAre(201.5, 299));
  }
}

TEST(LinearWeights, AreRefusedWithTheCause) {
  const std::array<float, 4> values{1, 2, 3, INFINITY};
  const auto error_of = [](const ConstTensorView& weight, std::vector<float> bias = {},
                           const LinearOptions& options = {}) {
    return input_error([&] { const Linear linear(weight, bias, options); });
  };
  EXPECT_THAT(error_of({values.data(), 2, 2}), HasSubstr("infinite weight"));
  EXPECT_THAT(error_of({values.data(), 0, 2}), HasSubstr("widths must be from 1"));
  EXPECT_THAT(error_of({values.data(), 1, 8, ElementType::bf16}), HasSubstr("infinite weight"));
  EXPECT_THAT(error_of({values.data(), 3, 1}, {1}), HasSubstr("3 outputs but 1 biases"));
  EXPECT_THAT(error_of({values.data(), 1, 2}, {}, {.rows = -1}), HasSubstr("rows must be"));
  EXPECT_THAT(error_of({values.data(), 1, 2}, {}, {.device = Device::reference}),
              HasSubstr("cpu or cuda"));
}

}  // namespace
}  // namespace sparseline::test
