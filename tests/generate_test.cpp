#include <set>

#include "bench/verify.hpp"
#include "core/matrix_tools.hpp"
#include "generate/inputs.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using generate::Form;

TEST(Generate, RadixNetFollowsItsDefinition) {
  const Network network = generate::radix_net({1024, 8});
  const auto classes_fed = [&](int layer, int input) {
    const auto outputs = network.layers()[layer].weights.indices(input);
    EXPECT_EQ(outputs.size(), 32);
    std::set<int> classes;
    for (const int output : outputs) classes.insert(output % 64);
    return classes;
  };
  EXPECT_EQ(classes_fed(0, 0), (std::set{0, 63}));
  EXPECT_EQ(classes_fed(3, 70), (std::set{6, 62}));
  // In block 1 of seed 0, the roles begin 24, 462, 120, 199.
  EXPECT_EQ(classes_fed(6, 0), (std::set{24, 23}));
  EXPECT_EQ(classes_fed(6, 1), (std::set{462 % 64, 461 % 64}));
  EXPECT_EQ(classes_fed(7, 3), (std::set{199 % 64, 197 % 64}));
}

TEST(Generate, RadixNetTakesOtherFanIns) {
  for (const int fan_in : {48, 64, 128}) {
    const Network network = generate::radix_net({1104, 7, 0, generate::Form::unsaturated, fan_in});
    for (const Layer& layer : network.layers()) {
      const SparseMatrix by_output = transposed(layer.weights);
      for (int output = 0; output < 1104; ++output) {
        ASSERT_EQ(by_output.indices(output).size(), fan_in);
        ASSERT_TRUE(std::ranges::equal(by_output.indices(output), by_output.indices(output % 69)));
      }
    }
  }
  EXPECT_THAT(input_error([] { generate::radix_net({.neurons = 64, .fan_in = 40}); }),
              ::testing::HasSubstr("a multiple of 16"));
}

TEST(Generate, SomeSeededRowsSurviveInEveryForm) {
  const auto survivors = [](Form form) {
    const Network network = generate::radix_net({256, 40, 3, form});
    return Engine(network, {.device = Device::cpu}).run(generate::seeded_input(256, 1000, form, 3));
  };
  for (const Form form : {Form::challenge, Form::shuffled}) {
    EXPECT_THAT(survivors(form).categories.size(),
                ::testing::AllOf(::testing::Gt(10), ::testing::Lt(80)));
  }
  const Result unsaturated = survivors(Form::unsaturated);
  EXPECT_EQ(unsaturated.categories.size(), 1000);
  EXPECT_LT(std::ranges::max(unsaturated.values), 1);
  EXPECT_GT(std::set(unsaturated.values.begin(), unsaturated.values.end()).size(), 1000);
}

TEST(Generate, DependsOnTheSeedAlone) {
  const auto weights = [](int seed) {
    return to_dense(generate::random_weights(100, 200, 0.1, seed));
  };
  EXPECT_EQ(weights(1), weights(1));
  EXPECT_NE(weights(1), weights(2));
  EXPECT_NEAR(generate::random_weights(100, 200, 0.1, 1).nonzeros(), 2000, 150);
}

TEST(Verify, NoticesAWrongValueOrCategory) {
  const Network network({Layer{dense({{1, 2}})}});
  const SparseMatrix input = dense({{1}, {0}, {2}});
  const Result right{{0, 2}, {1, 2, 2, 4}};
  const std::vector<Result> wrong{
      {{0, 2}, {1, 2, 2, 4.1}}, {{0}, {1, 2}}, {{0, 1, 2}, {1, 2, 9, 9, 2, 4}}};
  EXPECT_EQ(bench::check_sample(network, input, right, 3, Precision::fp32).differing, 0);
  EXPECT_EQ(bench::differing_rows(right, right, 0), 0);
  for (const Result& result : wrong) {
    EXPECT_EQ(bench::check_sample(network, input, result, 3, Precision::fp32).differing, 1);
    EXPECT_EQ(bench::differing_rows(result, right, 1e-3), 1);
  }
}

}  // namespace
}  // namespace sparseline::test
