#include <map>
#include <set>

#include "chain/cuda/schedule.hpp"
#include "chain/planner.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "select/select.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using generate::Form;

std::vector<LayerPlan> planned(const Network& network) {
  return Planner(cuda::kTilingRules).plan(network.layers());
}

TEST(Plan, FindsTheTilesOfARadixNetWhateverItsNumbering) {
  for (const Form form : {Form::challenge, Form::shuffled}) {
    for (const LayerPlan& layer : planned(generate::radix_net({6000, 10, 0, form}))) {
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

TEST(Plan, GroupsRowsWithTheSameColumnsInTheOrderOfTheirFirst) {
  const SparseMatrix matrix = generate::random_weights(5000, 12, 0.3, 0);
  std::map<Neurons, std::size_t> group_of;
  std::vector<Neurons> expected;
  for (std::int32_t row = 0; row < matrix.rows(); ++row) {
    const auto columns = matrix.indices(row);
    const auto [at, fresh] =
        group_of.try_emplace({columns.begin(), columns.end()}, expected.size());
    if (fresh) expected.emplace_back();
    expected[at->second].push_back(row);
  }
  ASSERT_GT(expected.size(), 1000);
  const Groups groups = alike_rows(matrix);
  ASSERT_EQ(groups.size(), expected.size());
  for (std::int64_t i = 0; i < groups.size(); ++i)
    EXPECT_THAT(groups[i], ::testing::ElementsAreArray(expected[i]));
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
  const auto cones = cuda::find_cones(std::span(layers).first(4), 1040);
  ASSERT_EQ(cones.size(), 6);
  EXPECT_EQ(cones.front().back().size(), 50);
  EXPECT_THAT(cuda::find_cones(std::span(layers).last(2), 1040), ::testing::IsEmpty());
}

TEST(Plan, ChoosesFamiliesFromTheDevicesLimits) {
  const auto tail = [](int neurons, const cuda::Limits& limits) {
    const cuda::Request request{.target = {limits}, .rows = 2000, .hypothetical = true};
    return schedule(planned(generate::radix_net({neurons, 16})), 0, request)
        .back()
        .summary(2000)
        .kernel;
  };
  EXPECT_THAT(tail(1024, {}), ::testing::StartsWith("on chip"));
  EXPECT_THAT(tail(1024, {}), ::testing::HasSubstr("16 rows a block"));
  EXPECT_THAT(tail(4096, cuda::Limits{}.portable()), ::testing::StartsWith("streamed"));
}

TEST(Plan, KeepsOffTheTensorCoresIfStrict) {
  cuda::Request request{.rows = 4096, .hypothetical = true};
  for (const Network& network : {generate::radix_net({1024, 6}), generate::radix_net({16384, 6}),
                                 generate::random_network(512, 1, 0.6, 0)}) {
    for (const bool strict : {false, true}) {
      request.target.strict_fp32 = strict;
      for (const cuda::Step& step : schedule(planned(network), 0, request)) {
        EXPECT_EQ(step.summary(4096).arithmetic == "FP32", strict);
      }
    }
  }
}

TEST(Plan, ChoosesACpuFamilyWhateverTheThreads) {
  std::set<std::string_view> chosen;
  for (int tiles = 4; tiles <= 64; tiles += 4) {
    const Pattern pattern = regular_pattern(tiles * kTile, tiles * kTile * 6 / 10, true);
    const auto family = [&](int threads) {
      return choose(cpu::Problem{pattern,
                                 1,
                                 {.threads = threads, .l2_bytes = 16 << 10},
                                 Settings("family=sparse,dense")})
          .family->name;
    };
    for (const int threads : {2, 16, 64}) EXPECT_EQ(family(threads), family(1)) << tiles;
    chosen.insert(family(1));
  }
  EXPECT_EQ(chosen.size(), 2) << "the sizes should cross the one at which the family changes";
}

TEST(Plan, GivesLongOutputsOnFewRowsToManyThreads) {
  // On an H100 the resident kernel takes 64 us, and the gathered one 365.
  const Pattern pattern = loose_pattern_of(generate::random_weights(14336, 4096, 0.1, 0));
  EXPECT_EQ(choose(cuda::Problem{pattern, 16, {}, {}, true}).family->name, "resident");
}

TEST(Plan, PushesOnlyVerySparseInput) {
  const cuda::Step step =
      schedule(planned(Network({Layer{generate::random_weights(20000, 256, 0.05, 0)}})), 0,
               cuda::Request{.rows = 2000, .hypothetical = true})
          .front();
  const auto pushes = [&](const SparseMatrix& input) {
    return step.pushed && is_worth_pushing(*step.pushed, *step.kernel, input);
  };
  EXPECT_TRUE(pushes(generate::random_weights(2000, 20000, 0.001, 1)));
  EXPECT_FALSE(pushes(generate::random_weights(20, 20000, 0.5, 1)));
}

}  // namespace
}  // namespace sparseline::test
