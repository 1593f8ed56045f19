// One set of tests for every back end and kernel. The GPU's are listed only where there is one.

#include <hwy/targets.h>

#include <deque>
#include <numbers>
#include <numeric>
#include <set>

#include "bound.hpp"
#include "chain/runner.hpp"
#include "challenge/constants.hpp"
#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"
#include "generate/inputs.hpp"
#include "kernel_space.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using generate::Form;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<Variant> all_variants() {
  std::vector<Variant> variants = has_gpu() ? gpu_variants() : std::vector<Variant>();
  std::ranges::copy(cpu_variants(), std::back_inserter(variants));
  variants.push_back({"reference", Device::reference});
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    variants.push_back({std::string("cpu_") + hwy::TargetName(target),
                        Device::cpu,
                        Precision::fp32,
                        {},
                        false,
                        target});
  }
  return variants;
}

class Backends : public ::testing::TestWithParam<Variant> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam().instruction_set); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static bool half() { return GetParam().precision == Precision::fp16; }

  static bool uses_blas() {
    const auto& families = GetParam().choices.settings.families;
    return families.contains("openblas") || families.contains("cublas");
  }

  /// Through the call that takes dense rows.
  static std::vector<float> dense_outputs(Runner& runner, const SparseMatrix& input) {
    std::vector<float> output(input.rows() * runner.outputs(), NAN);
    runner.run_dense({to_dense(input).data(), output.data(), input.rows()});
    return output;
  }

  static Runner load(const Network& network, int threads = 0) {
    return {network, GetParam().options(threads), GetParam().choices};
  }

  static Result run(Runner& runner, const SparseMatrix& input) {
    runner.upload(input);
    runner.infer();
    return runner.result();
  }

  static std::vector<float> outputs(const Network& network, const SparseMatrix& input) {
    Runner runner = load(network);
    return all_rows(run(runner, input), input.rows(), network.outputs());
  }

  static std::vector<float> product(const SparseMatrix& input, const SparseMatrix& weights) {
    return outputs(Network({Layer{weights}}), input);
  }

  /// A runner that stops after each layer. The last is the whole network, fused as far as it goes.
  static std::deque<Runner> load_prefixes(const Network& network) {
    std::deque<Runner> runners;
    for (const Network& prefix : prefixes_of(network)) {
      runners.emplace_back(prefix, GetParam().options(), GetParam().choices);
    }
    return runners;
  }

  static LayerOutputs layer_outputs(std::deque<Runner>& prefixes, const SparseMatrix& input) {
    LayerOutputs found;
    for (Runner& runner : prefixes) {
      found.push_back(all_rows(run(runner, input), input.rows(), runner.outputs()));
    }
    return found;
  }

  static ::testing::AssertionResult is_right(const Network& network, const SparseMatrix& input,
                                             const LayerOutputs& found) {
    // Left to itself, a GPU's plan weighs a family by how many layers it could fuse.
    const bool replans =
        GetParam().device == Device::cuda && GetParam().choices.settings.families.empty();
    return within_bound(network, input, found, GetParam().precision,
                        replans || uses_blas() ? Seen::in_other_plans : Seen::exactly);
  }

  static void expect_right(const Network& network, const SparseMatrix& input) {
    auto prefixes = load_prefixes(network);
    EXPECT_TRUE(is_right(network, input, layer_outputs(prefixes, input)));
  }
};

TEST_P(Backends, MultipliesSmallMatrices) {
  EXPECT_THAT(product(dense({{3, 1}}), dense({{0, 2}, {0, 0}})), ElementsAre(0, 6));
  EXPECT_THAT(product(dense({{1, 1, 1}}), dense({{2, 0, 0}, {0, 0, 0}, {0, 0, 0}})),
              ElementsAre(2, 0, 0));
  EXPECT_THAT(product(dense({{1, 1}}), dense({{0, 0, 0}, {0, 0, 0}})), ElementsAre(0, 0, 0));
  for (const int rows : {1, 2, 3, 4, 5, 6, 33, 143}) {
    EXPECT_EQ(
        product(dense(std::vector<std::vector<float>>(rows, {1, 2})), dense({{1, 2}, {3, 4}})),
        to_dense(dense(std::vector<std::vector<float>>(rows, {7, 10}))));
  }
}

TEST_P(Backends, AddsTheBiasByEitherRule) {
  Layer layer{dense({{1, 0, -4, 8}}), {0.5}, BiasRule::always, {-1, 4}};
  const SparseMatrix input = dense({{1}, {0}});
  EXPECT_THAT(outputs(Network({layer}), input), ElementsAre(1.5, 0.5, -1, 4, 0.5, 0.5, 0.5, 0.5));
  layer.bias_rule = BiasRule::where_nonzero;
  EXPECT_THAT(outputs(Network({layer}), input), ElementsAre(1.5, 0, -1, 4, 0, 0, 0, 0));
}

TEST_P(Backends, KeepsADeadRowThatALaterBiasRevives) {
  std::vector<Layer> layers(12, {dense({{1}}), {-1}, BiasRule::always, {.low = 0}});
  layers[9].bias = {3};
  Runner runner = load(Network(layers));
  EXPECT_THAT(run(runner, dense({{1}, {20}, {0}})).values, ElementsAre(1, 12, 1));
  EXPECT_THAT(runner.live_rows(), Each(3));
}

TEST_P(Backends, EndsInASigmoidOrASoftmax) {
  const Layer layer{dense({{1, 0}, {0, 1}})};
  const auto near = [](float value) { return ::testing::FloatNear(value, 1e-6); };
  const SparseMatrix input = dense({{0, 0}, {1000, 998}});
  EXPECT_THAT(outputs(Network({layer}, Ending::sigmoid), input), ElementsAre(0.5, 0.5, 1, 1));
  EXPECT_THAT(outputs(Network({layer}, Ending::softmax), input),
              ElementsAre(0.5, 0.5, near(0.880797), near(0.119203)));
  Runner sigmoid = load(Network({layer}, Ending::sigmoid));
  EXPECT_THAT(dense_outputs(sigmoid, input), ElementsAre(0.5, 0.5, 1, 1));
  Runner softmax = load(Network({layer}, Ending::softmax));
  EXPECT_THAT(dense_outputs(softmax, input), ElementsAre(0.5, 0.5, near(0.880797), near(0.119203)));
}

TEST_P(Backends, EndsInALogSoftmax) {
  const Network network({Layer{dense({{1, 0}, {0, 1}})}}, Ending::log_softmax);
  const SparseMatrix input = dense({{0, 0}, {1000, 998}, {0, -500}});
  constexpr float kLogOfHalf = -std::numbers::ln2_v<float>;
  const auto expected = ::testing::Pointwise(
      ::testing::FloatNear(1e-6),
      std::vector<float>{kLogOfHalf, kLogOfHalf, -0.126928, -2.126928, 0, -500});
  EXPECT_THAT(outputs(network, input), expected);
  Runner runner = load(network);
  EXPECT_THAT(dense_outputs(runner, input), expected);
}

TEST_P(Backends, ActivatesAcrossTheWholeRange) {
  std::vector<float> values{0};
  for (float x = half() ? 1e-4F : 1e-30F; x < (half() ? 1e4F : 1e30F);
       x *= x > 0.01 && x < 200 ? 1.01F : 7) {
    values.insert(values.end(), {x, -x});
  }
  const SparseMatrix input = SparseMatrix::from_dense(std::ssize(values), 1, values);
  for (const Activation activation : all_activations()) {
    SCOPED_TRACE(activation.name());
    const Network network({{.weights = dense({{1}}), .activation = activation}});
    const auto found = outputs(network, input);
    EXPECT_TRUE(is_right(network, input, {found}));
    // With no sum to round, the activation's own share of the bound is all that is left.
    for (std::size_t i = 0; i < values.size() && !half() && !uses_blas(); ++i) {
      const double right = activate(activation, values[i]);
      ASSERT_NEAR(found[i], right, 4 * 0x1p-23 * (std::abs(values[i]) + std::abs(right)))
          << values[i];
    }
    EXPECT_THAT(outputs(network, dense({{NAN}, {0}})),
                ElementsAre(::testing::IsNan(), activate(activation, 0)));
  }
}

TEST_P(Backends, ActivatesAwkwardNetworks) {
  for (int seed = 0; seed < 7; ++seed) {
    SCOPED_TRACE(seed);
    Random random = seeded(seed);
    const Network network = with_activations(awkward_network(random), seed);
    auto prefixes = load_prefixes(network);
    for (const int rows : {1, pick(random, 2, 150)}) {
      const SparseMatrix input = awkward_input(random, rows, network.inputs());
      LayerOutputs found = layer_outputs(prefixes, input);
      EXPECT_TRUE(is_right(network, input, found));
      found.back() = dense_outputs(prefixes.back(), input);
      EXPECT_TRUE(is_right(network, input, found));
    }
  }
}

TEST_P(Backends, ActivatesBetweenLayersThatFuse) {
  const Network radix = generate::radix_net({208, 9, 1, Form::unsaturated});
  std::vector<Layer> layers(radix.layers().begin(), radix.layers().end());
  layers[3].activation = {Activation::sigmoid};
  layers[4].activation = layers[8].activation = {Activation::tanh};
  expect_right(Network(layers), generate::seeded_input(208, 140, Form::unsaturated, 1));
}

TEST_P(Backends, ActivatesBeforeItJudgesARow) {
  // Each layer takes 1 from the neuron, and only a sigmoid makes something of a zero.
  std::vector<Layer> layers(
      30, {dense({{1}}), {-1}, BiasRule::always, {.low = 0}, {Activation::elu, 1}});
  const SparseMatrix input = dense({{1}, {40}, {0}, {31}});
  Runner dying = load(Network(layers));
  EXPECT_THAT(run(dying, input).categories, ElementsAre(1, 3));
  EXPECT_EQ(dying.live_rows()[1], 2);
  EXPECT_THAT(dense_outputs(dying, input), ElementsAre(0, 10, 0, 1));
  layers.back().activation = {Activation::sigmoid};
  Runner revived = load(Network(layers));
  EXPECT_THAT(run(revived, dense({{1}, {0}})).values, ElementsAre(0.5, 0.5));
  EXPECT_THAT(dense_outputs(revived, dense({{1}, {0}})), ElementsAre(0.5, 0.5));
  Runner flat =
      load(Network({{.weights = dense({{1}}), .activation = {Activation::leaky_relu, 0}}}));
  EXPECT_THAT(run(flat, dense({{-1}, {2}})).categories, ElementsAre(1));
}

TEST_P(Backends, MatchesTheReferenceOnAwkwardNetworks) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random = seeded(seed);
    const Network network = awkward_network(random);
    auto prefixes = load_prefixes(network);
    for (const int rows : {1, pick(random, 2, 150), 0}) {
      const SparseMatrix input = awkward_input(random, rows, network.inputs());
      LayerOutputs found = layer_outputs(prefixes, input);
      EXPECT_TRUE(is_right(network, input, found));
      const auto from_dense = dense_outputs(prefixes.back(), input);
      if (uses_blas()) {
        found.back() = from_dense;
        EXPECT_TRUE(is_right(network, input, found));
      } else {
        EXPECT_EQ(from_dense, found.back());
      }
    }
  }
}

TEST_P(Backends, MatchesTheReferenceOnAWideUnstructuredLayer) {
  Random random = seeded(1);
  expect_right(Network({Layer{generate::random_weights(1501, 603, 0.03, 1)}}),
               awkward_input(random, 70, 1501));
}

TEST_P(Backends, MatchesTheReferenceWhereAFewOutputsHaveMostEdges) {
  const SparseMatrix by_output = build_rows(700, 900, [](std::int64_t output, RowBuilder& builder) {
    Random random = seeded(output);
    random.sample(900, output % 97 == 0 ? 0.9 : 0.004 * static_cast<double>(output % 3),
                  [&](std::int32_t input) { builder.add(input, random.between(-1, 1)); });
  });
  Random random = seeded(3);
  expect_right(Network({Layer{transposed(by_output), {0.25}}}), awkward_input(random, 37, 900));
}

TEST_P(Backends, PutsDenseRowsInTheirPlacesWhenSomeDie) {
  const Network deep = generate::radix_net({256, 30, 0, Form::shuffled});
  const SparseMatrix input = generate::seeded_input(256, 500, Form::shuffled, 0);
  for (const Ending ending : {Ending::none, Ending::sigmoid}) {
    Runner runner = load(Network({deep.layers().begin(), deep.layers().end()}, ending));
    const Result result = run(runner, input);
    ASSERT_THAT(runner.live_rows().back(), ::testing::AllOf(::testing::Gt(5), ::testing::Lt(400)));
    EXPECT_THAT(dense_outputs(runner, input),
                ::testing::Pointwise(::testing::FloatNear(uses_blas() ? 0.1 : 1e-6),
                                     all_rows(result, 500, 256)));
    EXPECT_THAT(dense_outputs(runner, dense({std::vector<float>(256)})),
                Each(ending == Ending::none ? 0 : 0.5));
  }
}

TEST_P(Backends, GivesAnUnstructuredRowTheSameBitsInAnyCompany) {
  if (uses_blas()) GTEST_SKIP() << "a BLAS orders its sums as it likes";
  const Network network = generate::random_network(600, 2, 0.15, 0);
  const SparseMatrix input = generate::random_input(600, 70, 0.9, 0);
  Runner runner = load(network);
  const auto together = dense_outputs(runner, input);
  for (const int rows : {1, 2, 3, 5, 9, 17}) {
    EXPECT_TRUE(std::ranges::equal(dense_outputs(runner, input.slice(0, rows)),
                                   std::span(together).first(std::size_t{600} * rows)))
        << rows;
  }
}

TEST_P(Backends, MatchesTheReferenceOnRadixNets) {
  for (const Form form : {Form::shuffled, Form::unsaturated}) {
    // A GPU needs more to fill several cones, clusters and slices.
    const int neurons = GetParam().device == Device::cuda ? 1104 : 208;
    const int rows = form == Form::shuffled ? 300 : 140;
    expect_right(generate::radix_net({neurons, 11, 1, form}),
                 generate::seeded_input(neurons, rows, form, 1));
  }
}

TEST_P(Backends, HoldsTheErrorBoundAtExtremeScales) {
  if (half()) GTEST_SKIP() << "fp16 has no such range";
  Random random = seeded(2);
  std::vector<std::vector<float>> rows(3, std::vector<float>(200));
  for (int i = 0; i < 200; ++i) {
    rows[0][i] = random.between(-1e20, 1e20);
    rows[1][i] = random.between(-1e-20, 1e-20);
    rows[2][i] = rows[i % 50 == 0 ? 0 : 1][i];
  }
  for (const double structured : {0, 1}) {
    expect_right(Network({Layer{awkward_weights(random, 200, 200, structured)}}), dense(rows));
  }
}

TEST_P(Backends, HoldsTheErrorBoundWhereTruncationIsWorst) {
  // Every bit that a tensor core cuts off is set, in the smallest tile that it is given.
  const auto value = std::bit_cast<float>(0x3F801FFFU);
  expect_right(Network({Layer{dense(std::vector(28, std::vector(16, value)))}}),
               dense({std::vector(28, value)}));
}

TEST_P(Backends, MultipliesByOneExactlyIfStrict) {
  // Two TF32 parts cannot hold this number, and the layer is one tile.
  const auto value = std::bit_cast<float>(0x3F801FFFU);
  std::vector<float> row(32);
  row[5] = value;
  EngineOptions options = GetParam().options();
  options.precision = Precision::fp32;
  options.strict_fp32 = true;
  Runner runner(Network({Layer{dense(std::vector(32, std::vector(16, 1.0F)))}}), options,
                GetParam().choices);
  EXPECT_EQ(run(runner, dense({row})).values, std::vector(16, value));
}

TEST_P(Backends, GivesARowTheSameBitsAloneAndOnAnyThreads) {
  if (uses_blas()) GTEST_SKIP() << "a BLAS orders its sums as it likes";
  const Network network = generate::radix_net({512, 10, 0, Form::shuffled});
  const SparseMatrix input = generate::seeded_input(512, 400, Form::shuffled, 0);
  Runner runner = load(network, 3);
  const Result together = run(runner, input);
  ASSERT_GT(together.categories.size(), 5);
  EXPECT_EQ(run(runner, input).values, together.values);
  Runner single = load(network, 1);
  EXPECT_EQ(run(single, select_rows(input, together.categories)).values, together.values);
  const Result alone = run(single, select_rows(input, std::span(together.categories).last(1)));
  EXPECT_TRUE(std::ranges::equal(alone.values, std::span(together.values).last(512)));
}

TEST_P(Backends, SumsInOneOrder) {
  if (half()) GTEST_SKIP() << "fp16 has no such range";
  Runner runner = load(Network({Layer{dense({{1e8}, {1}, {-1e8}})}}));
  const SparseMatrix input = dense({{1, 1, 1}});
  const auto first = run(runner, input).values;
  for (int repeat = 0; repeat < 50; ++repeat) EXPECT_EQ(run(runner, input).values, first);
}

TEST_P(Backends, KeepsANanInItsRow) {
  const Network network = generate::radix_net({512, 6, 0, Form::unsaturated});
  auto values = to_dense(generate::seeded_input(512, 40, Form::unsaturated, 0));
  auto expected = outputs(network, SparseMatrix::from_dense(40, 512, values));
  constexpr std::int64_t kRowStart = std::int64_t{7} * 512;
  values[kRowStart + 3] = NAN;
  std::fill_n(&expected[kRowStart], 512, NAN);
  EXPECT_THAT(outputs(network, SparseMatrix::from_dense(40, 512, values)),
              ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected));
}

TEST_P(Backends, CountsTheLiveRowsOfEachLayer) {
  // Each layer takes 1 from every neuron, so row r dies in layer r + 1.
  constexpr int kLayers = 21;
  const Network radix = generate::radix_net({512, kLayers});
  std::vector<Layer> layers;
  for (const Layer& layer : radix.layers()) {
    const SparseMatrix& pattern = layer.weights;
    layers.push_back(challenge_layer({512,
                                      {pattern.offsets().begin(), pattern.offsets().end()},
                                      {pattern.indices().begin(), pattern.indices().end()},
                                      std::vector(pattern.nonzeros(), 1.0F / 32)},
                                     -1));
  }
  std::vector<std::vector<float>> rows;
  for (int row = 0; row < 24; ++row) rows.emplace_back(512, row + 1);
  Runner runner = load(Network(layers));
  EXPECT_THAT(run(runner, dense(rows)).categories, ElementsAre(21, 22, 23));
  std::vector<std::int64_t> expected(kLayers);
  std::iota(expected.rbegin(), expected.rend(), 24 - kLayers + 1);
  EXPECT_EQ(runner.live_rows(), expected);
  rows.resize(2);
  EXPECT_THAT(run(runner, dense(rows)).categories, IsEmpty());
}

TEST_P(Backends, KeepsTheSurvivorsOfFewRowsAndOfManyInOrder) {
  // Each layer takes 1 from the one neuron.
  constexpr int kLayers = 10;
  Runner runner = load(Network(std::vector(kLayers, challenge_layer(dense({{1}}), -1))));
  for (const int count : {1024, 1025, 4096, 4097, 6000}) {
    std::vector<float> input;
    Result expected;
    for (int row = 0; row < count; ++row) {
      const float value = input.emplace_back(row * row % 17);
      if (value <= kLayers) continue;
      expected.categories.push_back(row);
      expected.values.push_back(value - kLayers);
    }
    const Result found = run(runner, SparseMatrix::from_dense(count, 1, input));
    EXPECT_EQ(found.categories, expected.categories) << count;
    EXPECT_EQ(found.values, expected.values) << count;
  }
}

TEST_P(Backends, MergesDuplicatesWithoutChangingABit) {
  if (uses_blas()) GTEST_SKIP() << "a BLAS orders its sums as it likes";
  // Deep, because a search must be small beside the whole run.
  const int layers = GetParam().device == Device::cuda ? 8000 : 100;
  const Network network = generate::radix_net({64, layers, 0, Form::unsaturated});
  std::vector<std::int64_t> picks;
  for (int row = 0; row < 45; ++row) picks.push_back(row * row % 7);
  const SparseMatrix input =
      select_rows(generate::seeded_input(64, 7, Form::unsaturated, 0), picks);
  Runner runner = load(network);
  const Result plain = run(runner, input);
  const auto live = runner.live_rows();
  runner.set_merge_duplicates(true);
  const Result merged = run(runner, input);
  EXPECT_GE(runner.merged_rows(), 41);
  EXPECT_EQ(merged.categories, plain.categories);
  EXPECT_EQ(merged.values, plain.values);
  EXPECT_EQ(runner.live_rows(), live);
}

TEST_P(Backends, HashesSaturatedRowsApart) {
  constexpr int kBits = 10;
  std::vector<std::vector<float>> rows(1 << kBits, std::vector<float>(kBits));
  std::vector<std::vector<float>> identity(kBits, std::vector<float>(kBits));
  for (int bit = 0; bit < kBits; ++bit) {
    identity[bit][bit] = 1;
    for (int row = 0; row < 1 << kBits; ++row) rows[row][bit] = 32 * (row >> bit & 1);
  }
  const Runner runner = load(Network({Layer{dense(identity)}}));
  const auto batch = runner.backend().make_batch(0, 0);
  batch->upload(dense(rows));
  batch->restart();
  batch->advance(1);
  const auto hashes = batch->hashes();
  EXPECT_EQ(std::set(hashes.begin(), hashes.end()).size(), rows.size() - 1);
}

TEST_P(Backends, DropsOnlyRowsThatAreEqualInFull) {
  const Network network({Layer{dense({{1, 0}, {0, 1}})}, Layer{dense({{1}, {1}})}});
  const Runner runner = load(network);
  const auto batch = runner.backend().make_batch(0, 0);
  batch->upload(dense({{1, 2}, {1, 2}, {1, 3}}));
  batch->restart();
  ASSERT_EQ(batch->advance(1), 1);
  EXPECT_THAT(batch->drop_equal(std::vector<RowPair>{{1, 0}, {2, 0}}), ElementsAre(true, false));
  EXPECT_THAT(batch->rows(), ElementsAre(0, 2));
}

TEST_P(Backends, FullSizeBatchHitsNoGridLimit) {
  constexpr std::int64_t kRows = 1'048'561;
  const SparseMatrix identity(5, {0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4}, {1, 1, 1, 1, 1});
  const std::vector<float> ones(kRows * 5, 1);
  EXPECT_TRUE(product(SparseMatrix::from_dense(kRows, 5, ones), identity) == ones);
}

INSTANTIATE_TEST_SUITE_P(All, Backends, ::testing::ValuesIn(all_variants()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace sparseline::test
