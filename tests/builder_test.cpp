#include <cmath>

#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"
#include "kernels/reference/reference.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::HasSubstr;
using Doubles = std::vector<double>;

/// Does one thing at random, both to the builder and to a row.
void add_operation(Random& random, int kind, NetworkBuilder& builder, Doubles& row) {
  Doubles numbers(pick(random, 0, 1) == 0 ? 1 : row.size());
  for (double& number : numbers) number = pick(random, 0, 5) == 0 ? 0 : random.between(-2, 2);
  const Activation activation = all_activations()[pick(random, 0, 6)];
  const Clamp clamp{random.between(-1, 0.2), random.between(0.2, 2)};
  for (std::size_t i = 0; i < row.size(); ++i) {
    const double number = numbers[i % numbers.size()];
    row[i] = std::array{row[i] * number, row[i] + number, activate(activation, row[i]),
                        std::clamp<double>(row[i], clamp.low, clamp.high), row[i]}[kind];
  }
  if (kind == 0) builder.scale(numbers);
  if (kind == 1) builder.shift(numbers);
  if (kind == 2) builder.activate(activation);
  if (kind == 3) builder.clamp(clamp);
  if (kind != 4) return;
  const Layer layer{awkward_weights(random, static_cast<int>(row.size()), pick(random, 1, 9), 0)};
  builder.multiply(layer.weights);
  row = apply_layer(layer, row);
}

TEST(Builder, KeepsTheResultOfOperationsInAnyOrder) {
  for (int seed = 0; seed < 500; ++seed) {
    Random random = seeded(seed);
    std::vector<float> input(pick(random, 1, 9));
    for (float& value : input) value = random.between(-2, 2);
    Doubles row(input.begin(), input.end());
    NetworkBuilder builder;
    const int product = pick(random, 0, 7);
    for (int i = 0; i < 8; ++i)
      add_operation(random, i == product ? 4 : pick(random, 0, 4), builder, row);
    std::vector<float> found(row.size());
    Engine(builder.finish(), {.device = Device::reference}).run(input, found);
    ASSERT_THAT(found, ::testing::Pointwise(::testing::FloatNear(2e-5), row)) << seed;
  }
}

TEST(Builder, AddsNoLayerForWhatCanJoinAProduct) {
  NetworkBuilder builder;
  for (int layer = 0; layer < 2; ++layer) {
    builder.shift(Doubles{1, 2});
    builder.scale(Doubles{3});
    builder.multiply(dense({{1, 0}, {0, 2}}));
    builder.scale(Doubles{2, -1});
    builder.shift(Doubles{1});
    builder.clamp({.low = 0});
    builder.activate({Activation::sigmoid});
  }
  const Network network = builder.finish();
  ASSERT_EQ(network.layers().size(), 2);
  EXPECT_EQ(to_dense(network.layers()[1].weights), (std::vector<float>{6, 0, 0, -6}));
  EXPECT_EQ(network.layers()[1].bias, (std::vector<float>{7, -11}));
  EXPECT_EQ(network.ending(), Ending::sigmoid);
}

TEST(Builder, LosesNoDigitsToALargeMean) {
  NetworkBuilder builder;
  builder.shift(Doubles{-16'000'000, 0});
  builder.scale(Doubles{0.3, 1});
  builder.multiply(dense({{1}, {1}}));
  float found = 0;
  Engine(builder.finish(), {.device = Device::cpu})
      .run(std::vector<float>{16'000'001, 0.01}, {&found, 1});
  EXPECT_NEAR(found, 0.31, 1e-6);
}

TEST(Builder, RefusesWhatDoesNotFit) {
  NetworkBuilder builder;
  EXPECT_THAT(input_error([&] { builder.finish(); }), HasSubstr("no product"));
  builder.multiply(dense({{1, 2}}));
  EXPECT_THAT(input_error([&] { builder.multiply(dense({{1}})); }), HasSubstr("follows 2 outputs"));
  EXPECT_THAT(input_error([&] { builder.scale(Doubles(3)); }), HasSubstr("a row of 2"));
  EXPECT_THAT(input_error([&] { builder.shift(Doubles{NAN}); }), HasSubstr("NaN"));
  builder.end(Ending::softmax);
  EXPECT_THAT(input_error([&] { builder.clamp({}); }), HasSubstr("must come last"));
  for (const char* name : {"", "mish", "tanh:1", "elu:", "elu:1x", "elu:inf"}) {
    EXPECT_THAT(input_error([&] { Activation::named(name); }), HasSubstr("the ")) << name;
  }
}

}  // namespace
}  // namespace sparseline::test
