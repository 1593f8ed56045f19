#include <set>

#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "plan/cpu/cost.hpp"
#include "plan/gpu/cones.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/schedule.hpp"
#include "plan/gpu/summary.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using generate::Form;

std::vector<plan::LayerPlan> planned(const Network& network) {
  return plan::Planner(plan::gpu::kTilingRules).plan(network.layers());
}

TEST(Plan, FindsTheTilesOfARadixNetWhateverItsNumbering) {
  for (const Form form : {Form::challenge, Form::shuffled}) {
    for (const plan::LayerPlan& layer : planned(generate::radix_net({6000, 10, 0, form}))) {
      EXPECT_TRUE(layer.all_tiled());
      EXPECT_EQ(layer.tiles(), 375);
      EXPECT_EQ(layer.blocks.size(), 750);
      int shared = 0;
      for (std::size_t i = 1; i < layer.panels.size(); ++i) {
        shared += layer.panels[i] == layer.panels[i - 1] ? 1 : 0;
      }
      EXPECT_EQ(shared, 374)
          << "each tile should start with the panel that the last one ended with";
    }
  }
}

TEST(Plan, LeavesOutputsWithNoStructureLoose) {
  EXPECT_EQ(planned(generate::random_network(300, 1, 0.1, 0)).front().tiles(), 0);

  // One more edge takes one output out of its tile, and leaves the others in theirs.
  auto weights = to_dense(generate::radix_net({256, 1}).layers().front().weights);
  ASSERT_EQ(weights[5], 0);
  weights[5] = 1;
  const auto layer = planned(Network({Layer{SparseMatrix::from_dense(256, 256, weights)}})).front();
  EXPECT_EQ(layer.tiles(), 16);
  EXPECT_EQ(layer.loose.nonzeros(), 33);
}

TEST(Plan, FusesOnlyLayersWhoseConesStaySmall) {
  const auto layers = planned(generate::radix_net({4096, 10, 0, Form::shuffled}));
  // Four banded layers reach 15 panels further, so 65 panels of inputs give 50 of the 256 tiles.
  const auto cones = plan::gpu::find_cones(std::span(layers).first(4), 1040);
  ASSERT_EQ(cones.size(), 6);
  EXPECT_EQ(cones.front().back().size(), 50);
  EXPECT_THAT(plan::gpu::find_cones(std::span(layers).last(2), 1040), ::testing::IsEmpty());
}

TEST(Plan, ChoosesFamiliesFromTheDevicesLimits) {
  const auto tail = [](int neurons, const plan::gpu::Limits& limits) {
    const plan::gpu::Target target{.limits = limits, .rows = 2000};
    const auto steps = schedule(planned(generate::radix_net({neurons, 16})), 0, target);
    return summarize(steps.back(), target.rows, target).kernel;
  };
  EXPECT_THAT(tail(1024, {}), ::testing::StartsWith("on chip"));
  EXPECT_THAT(tail(4096, plan::gpu::Limits{}.portable()), ::testing::StartsWith("streamed"));
}

TEST(Plan, ChoosesACpuMethodWhateverTheThreads) {
  std::set<plan::Method> chosen;
  for (int tiles = 4; tiles <= 64; tiles += 4) {
    plan::LayerPlan layer;
    layer.inputs = layer.outputs = tiles * plan::kTile;
    layer.blocks.resize(tiles * tiles * 7 / 10);
    const auto method = [&](int threads) {
      return plan::cpu::choose_method(
          layer, {.threads = threads, .l2_bytes = 16 << 10, .rows = 1, .has_blas = false});
    };
    for (const int threads : {2, 16, 64}) EXPECT_EQ(method(threads), method(1)) << tiles;
    chosen.insert(method(1));
  }
  EXPECT_EQ(chosen.size(), 2) << "the sizes should cross the one at which the method changes";
}

TEST(Plan, PushesOnlyVerySparseInput) {
  const plan::gpu::Target target{.rows = 2000};
  const auto steps =
      schedule(planned(Network({Layer{generate::random_weights(20000, 256, 0.05, 0)}})), 0, target);
  EXPECT_TRUE(choose_push(steps.front(), generate::random_weights(2000, 20000, 0.001, 1), target));
  EXPECT_FALSE(choose_push(steps.front(), generate::random_weights(20, 20000, 0.5, 1), target));
}

}  // namespace
}  // namespace sparseline::test
