// Layers on chip that make fp32 of three fp16 products, with numbers in and outside fp16's range.

#include <bit>
#include <set>

#include "bound.hpp"
#include "core/matrix_tools.hpp"
#include "generate/inputs.hpp"
#include "gpu_chain.hpp"

namespace sparseline::test {
namespace {

using cuda::Split;
using generate::Form;
using ::testing::ElementsAre;

/// Every warp has several tiles, which share panels.
constexpr int kSplitNeurons = 560;

/// They make the split guarded, and absolute.
constexpr std::array kSplitBiases{0.0F, -0.05F};

std::string in_fragments(int fragments) {
  return fmt::format("family=on_chip on_chip.cone_depth=0 on_chip.cluster=1 on_chip.fragments={}",
                     fragments);
}

/// Weights of either sign, most near 1/4 and some down to 2^-25.
Network signed_network(int layers, float bias) {
  Random random = seeded(3);
  return with_layers(
      generate::radix_net({kSplitNeurons, layers, 1, Form::shuffled}), [&](Layer& layer) {
        const SparseMatrix pattern = layer.weights;
        std::vector<std::vector<float>> rows(kSplitNeurons, std::vector<float>(kSplitNeurons));
        for (int input = 0; input < kSplitNeurons; ++input) {
          for (const std::int32_t output : pattern.indices(input)) {
            const float exponent =
                random.unit() < 0.1 ? random.between(-25, 0) : random.between(-3, -1);
            rows[input][output] = std::exp2(exponent) * (random.unit() < 0.4 ? -1.0F : 1.0F);
          }
        }
        layer.weights = dense(rows);
        layer.bias = {bias};
      });
}

/// Each scale has a row of its own, and one that it shares with ordinary numbers.
std::vector<std::vector<float>> rows_of_every_scale() {
  Random random = seeded(4);
  std::vector<std::vector<float>> rows;
  for (const float scale :
       {1.0F, 1e20F, 1e-20F, -1.0F, 64.0F, 130.0F, 1e-3F, 0x1p-12F, 1e-7F, 1e34F}) {
    for (const int every : {1, 61}) {
      auto& row = rows.emplace_back(kSplitNeurons);
      for (int i = 0; i < kSplitNeurons; ++i)
        row[i] = random.between(0, 1) * (i % every == 0 ? scale : 1);
    }
  }
  auto& both = rows.emplace_back(rows[4]);
  both[7] = 1e20F;
  return rows;
}

std::vector<Split> splits_of(const Network& network, std::string_view settings = "") {
  std::vector<Split> splits;
  for (const cuda::Step& step : steps_for(network, 2000, settings)) {
    splits.push_back(step.on_chip ? step.on_chip->shape.split : Split::none);
  }
  return splits;
}

TEST(SplitPlan, DependsOnTheClampTheBiasAndTheRangeOfTheWeights) {
  const Network network = generate::radix_net({1024, 4, 1, Form::shuffled});
  const auto changed = [&](const auto& change) { return splits_of(with_layers(network, change)); };
  const auto scaled = [&](float factor) {
    return changed([&](Layer& layer) {
      std::vector<std::vector<float>> rows(1024, std::vector<float>(1024));
      for (int input = 0; input < 1024; ++input) {
        for (const std::int32_t output : layer.weights.indices(input)) rows[input][output] = factor;
      }
      layer.weights = dense(rows);
    });
  };
  EXPECT_THAT(splits_of(network), ElementsAre(Split::absolute));
  EXPECT_THAT(splits_of(network, "on_chip.split=0"), ElementsAre(Split::none));
  EXPECT_THAT(changed([](Layer& layer) { layer.bias = {-1e-4}; }), ElementsAre(Split::guarded));
  EXPECT_THAT(changed([](Layer& layer) { layer.clamp.high = 64; }), ElementsAre(Split::none));
  EXPECT_THAT(changed([](Layer& layer) { layer.clamp.high = 1e-6; }), ElementsAre(Split::none));
  EXPECT_THAT(changed([](Layer& layer) { layer.clamp.low = -1; }), ElementsAre(Split::none));
  EXPECT_THAT(scaled(-7.9F), ElementsAre(Split::absolute));
  EXPECT_THAT(scaled(8), ElementsAre(Split::none));
  EXPECT_THAT(scaled(1e-8F), ElementsAre(Split::none));
}

TEST(SplitPlan, StartsAStepWhereTheSplitChanges) {
  int number = 0;
  const Network network = with_layers(generate::radix_net({1024, 6}), [&](Layer& layer) {
    if (++number / 2 == 1) layer.bias = {0};
  });
  EXPECT_THAT(splits_of(network), ElementsAre(Split::absolute, Split::guarded, Split::absolute));
}

TEST(SplitPlan, FollowsEachLayersOwnSetting) {
  std::vector by_layer(6, Settings("family=on_chip on_chip.cluster=1"));
  by_layer[0] = by_layer[1] = Settings("family=on_chip on_chip.cluster=1 on_chip.split=0");
  const auto steps = cuda::schedule(
      Planner(cuda::kTilingRules).plan(generate::radix_net({1024, 6}).layers()), 0,
      {.choices = {.by_layer = std::make_shared<std::vector<Settings>>(by_layer)}, .rows = 2000});
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].summary(2000).arithmetic, "TF32");
  EXPECT_EQ(steps[1].summary(2000).arithmetic, "FP16");
}

TEST(SplitPlan, PutsEachHalfOfAPanelAndOfATileInAllTheBanks) {
  for (const LayerPlan& layer :
       Planner(cuda::kTilingRules)
           .plan(generate::radix_net({1024, 14, 1, Form::shuffled}).layers())) {
    const auto lines = cuda::spread_over_banks(layer);
    const auto banks = [&](const auto& slot_at, int first) {
      std::set<int> found;
      for (int k = first; k < first + 8; ++k) found.insert(lines[slot_at(k)] % 128);
      return found.size();
    };
    for (int slot = 0; slot < layer.inputs; ++slot) ASSERT_EQ(lines[slot] / 128, slot / 8);
    for (int first = 0; first < layer.inputs; first += 8)
      ASSERT_EQ(banks(std::identity{}, first), 8);
    for (const Panel& panel : layer.panels) {
      for (const int first : {0, 8}) ASSERT_EQ(banks([&](int k) { return panel[k]; }, first), 8);
    }
  }
}

TEST_F(GpuChain, SplitLayersHoldTheErrorBoundAtEveryScale) {
  const SparseMatrix input = dense(rows_of_every_scale());
  for (const float bias : kSplitBiases) {
    const Network network = signed_network(5, bias);
    for (const std::string& settings : {in_fragments(1), in_fragments(2), in_fragments(3)}) {
      SCOPED_TRACE(fmt::format("{}, bias {}", settings, bias));
      ASSERT_THAT(splits_of(network, settings),
                  ElementsAre(bias == 0 ? Split::guarded : Split::absolute));
      LayerOutputs found;
      for (const Network& prefix : prefixes_of(network))
        found.push_back(run(prefix, input, settings).values);
      EXPECT_TRUE(within_bound(network, input, found, Precision::fp32));
    }
  }
}

TEST_F(GpuChain, SplitLayersHoldTheErrorBoundWhereTruncationIsWorst) {
  // Every bit that is cut off is set, in the smallest tile. The lower part of a weight is as large
  // as rounding leaves it.
  const auto weight = std::bit_cast<float>(0x3C800FFFU);
  const Network network(
      {Layer{dense(std::vector(28, std::vector(16, weight))), {}, BiasRule::always, {0, 32}}});
  ASSERT_THAT(splits_of(network, in_fragments(1)), ElementsAre(Split::guarded));
  for (const float scale : {1.0F, cuda::kLeastActivation, cuda::kLeastActivation / 2, 64.0F}) {
    const SparseMatrix input = dense({std::vector(28, scale * std::bit_cast<float>(0x3F801FFFU))});
    EXPECT_TRUE(within_bound(network, input, {run(network, input, in_fragments(1)).values},
                             Precision::fp32))
        << scale;
  }
}

TEST_F(GpuChain, SplitLayersGiveARowTheSameBitsInAnySegmentsAndBesideAnyRows) {
  auto rows = rows_of_every_scale();
  const SparseMatrix input = dense(rows);
  for (const float bias : kSplitBiases) {
    const Network network = signed_network(9, bias);
    const Outcome together = run(network, input, in_fragments(2));
    ASSERT_GT(together.live_rows.back(), 10);
    for (int pause = 1; pause < 9; ++pause) {
      expect_same(run(network, input, in_fragments(2), Precision::fp32, pause), together);
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      EXPECT_TRUE(std::ranges::equal(
          run(network, dense({rows[row]}), in_fragments(1)).values,
          std::span(together.values).subspan(row * kSplitNeurons, kSplitNeurons)))
          << row;
    }
  }
}

TEST_F(GpuChain, SplitLayersKeepNanInItsRow) {
  auto rows = rows_of_every_scale();
  const Network network = signed_network(9, 0);
  const std::vector<float> before = run(network, dense(rows), in_fragments(2)).values;
  rows[0][5] = NAN;
  const std::vector<float> after = run(network, dense(rows), in_fragments(2)).values;
  EXPECT_THAT(std::span(after).first(kSplitNeurons), ::testing::Contains(::testing::IsNan()));
  EXPECT_TRUE(std::ranges::equal(std::span(after).subspan(kSplitNeurons),
                                 std::span(before).subspan(kSplitNeurons)));
}

}  // namespace
}  // namespace sparseline::test
