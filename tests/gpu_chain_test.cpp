// The ways in which a GPU may run the same plan: masked first layers, fused resident ones, and
// a batch in halves. None may change a bit.

#include "gpu_chain.hpp"
#include "bound.hpp"
#include "chain/cuda/fused/fused.hpp"
#include "core/matrix_tools.hpp"
#include "generate/inputs.hpp"

namespace sparseline::test {
namespace {

using generate::Form;
using ::testing::ElementsAre;

Network unstructured(const std::vector<int>& widths, double fan_in, float bias) {
  std::vector<Layer> layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    layers.push_back({generate::random_weights(widths[i - 1], widths[i], fan_in / widths[i - 1], i),
                      {bias},
                      BiasRule::always,
                      {.low = 0}});
  }
  return Network(layers);
}

TEST(MaskedPlan, CoversTheFirstLayersWhosePanelsAreWholeTiles) {
  const auto masked = [](const generate::RadixNet& net, std::int64_t rows) {
    return steps_for(generate::radix_net(net), rows).front().masked.size();
  };
  EXPECT_EQ(masked({4096, 9}, 60000), 7);
  EXPECT_EQ(masked({4096, 9, 1, Form::shuffled}, 60000), 7);
  EXPECT_EQ(masked({1024, 9}, 60000), 0) << "a block holds whole layers";
  EXPECT_EQ(masked({4096, 9}, 2000), 0) << "too few rows";
  EXPECT_EQ(masked({4096, 9, 1, Form::unsaturated}, 60000), 0) << "no bias makes zeros";
}

TEST(MaskedPlan, HoldsEachWeightWhereTheTensorCoresTakeIt) {
  const Network network = generate::radix_net({208, 2, 1, Form::shuffled, 48});
  const auto plans = Planner(cuda::kTilingRules).plan(network.layers());
  cuda::Image image;
  const cuda::MaskedLayer layer = cuda::pack_masked(std::span(plans).first(1), image).front();
  std::vector<std::byte> bytes(image.size());
  for (const auto& piece : image.pieces()) std::ranges::copy(piece.bytes, &bytes[piece.offset]);
  ASSERT_EQ(layer.panels, 4);
  // Lane 4g + t has the inputs at the places from 4t on, and columns 2t and 2t + 1 of each product.
  std::vector<float> found(std::size_t{208} * 208);
  for (int block = 0; block < layer.tiles * layer.panels; ++block) {
    for (int i = 0; i < kTile * kTile; ++i) {
      const int product = i / 128;
      const int g = i / 16 % 8;
      const int output = cuda::place_in_piece(g / 2 * 4 + 2 * product + g % 2);
      const int input = cuda::place_in_piece(i % 16);
      found[(block / layer.panels * kTile + output) * 208 +
            layer.sources.in(bytes.data())[block] * kTile + input] +=
          layer.blocks.in(bytes.data())[block][product][i / 4 % 32][i % 4];
    }
  }
  EXPECT_EQ(found, to_dense(plans.front().all_edges()));
}

TEST(FusedPlan, TakesUnstructuredNeighboursWithRowsEnough) {
  const auto fused = [](const Network& network, std::int64_t planned, std::int64_t rows) {
    std::vector<bool> flags;
    for (const cuda::Step& step : steps_for(network, planned)) flags.push_back(step.fuses(rows));
    return flags;
  };
  const Network network = unstructured({3000, 3500, 2900, 3100}, 32, 0);
  EXPECT_THAT(fused(network, 1900, 1900), ElementsAre(true, true, true));
  EXPECT_THAT(fused(network, 1900, 8), ElementsAre(false, false, false));
  EXPECT_THAT(fused(network, 8, 1900), ElementsAre(false, false, false));
  EXPECT_THAT(fused(unstructured({3000, 3500}, 32, 0), 1900, 1900), ElementsAre(false));
}

TEST(FusedPlan, CallsNoLayerFusedThatHasNoNeighbourWithItsRows) {
  const auto steps = steps_for(unstructured({1024, 3000, 1024, 3000, 1024}, 32, 0), 2112);
  const auto block_rows = [&](std::size_t i) {
    return i < steps.size() && steps[i].can_fuse ? cuda::fused_rows(*steps[i].kernel) : 0;
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    EXPECT_THAT(block_rows(i), ::testing::AnyOf(0, block_rows(i - 1), block_rows(i + 1))) << i;
  }
}

TEST_F(GpuChain, MasksChangeNoBit) {
  const std::string whole =
      "family=on_chip on_chip.cluster=1 on_chip.cone_depth=0 on_chip.split=0 ";
  const std::string cones =
      "family=on_chip,streamed on_chip.cluster=0 on_chip.cone_depth=2 on_chip.cone_slots=272 ";
  for (const auto& [settings, layers] : {std::pair(whole, 6), {whole, 11}, {cones, 9}}) {
    const Network network = generate::radix_net({1104, layers, 1, Form::shuffled});
    for (const int rows : {1, 255, 2077, 125'000}) {
      if (rows > 3000 && layers != 11) continue;
      SCOPED_TRACE(fmt::format("{}{} layers, {} rows", settings, layers, rows));
      const SparseMatrix input = generate::seeded_input(1104, rows, Form::shuffled, 1);
      const Outcome masked = run(network, input, settings + "chain.mask=1");
      expect_same(masked, run(network, input, settings + "chain.mask=0"));
      EXPECT_EQ(masked.first_stop, 6);
      EXPECT_TRUE(rows == 1 || (masked.live_rows.back() > 0 && masked.live_rows[5] < rows));
    }
  }
}

TEST_F(GpuChain, MasksTakeTilesOfAnyNumberOfPanels) {
  const std::string whole =
      "family=on_chip on_chip.cluster=1 on_chip.cone_depth=0 on_chip.split=0 ";
  for (const int fan_in : {48, 64, 128}) {
    SCOPED_TRACE(fan_in);
    const Network network = with_layers(generate::radix_net({1104, 4, 1, Form::shuffled, fan_in}),
                                        [](Layer& layer) { layer.bias = {-0.2}; });
    ASSERT_GE(steps_for(network, 700, whole + "chain.mask=1").front().masked.size(), 2);
    const SparseMatrix input = generate::random_input(1104, 700, 6.0 / fan_in, 1);
    const Outcome masked = run(network, input, whole + "chain.mask=1");
    expect_same(masked, run(network, input, whole + "chain.mask=0"));
    EXPECT_GT(masked.live_rows.back(), 0);
  }
}

TEST_F(GpuChain, HoldsTheErrorBoundAtExtremeScalesThroughManyLayers) {
  Random random = seeded(2);
  std::vector<std::vector<float>> rows(3, std::vector<float>(1024));
  for (int i = 0; i < 1024; ++i) {
    rows[0][i] = random.between(0, 1e20);
    rows[1][i] = random.between(0, 1e-20);
    rows[2][i] = rows[i % 512 == 0 ? 0 : 1][i];
  }
  const auto uncapped = [](Layer& layer) {
    layer.bias = {-1e-22};
    layer.clamp = {.low = 0};
  };
  for (const auto& [network, settings] :
       {std::pair(with_layers(generate::radix_net({1024, 8, 1, Form::shuffled}), uncapped),
                  "family=on_chip on_chip.cluster=1 on_chip.cone_depth=0 chain.mask=1"),
        {with_layers(unstructured({1024, 1024, 1024, 1024}, 8, 0), uncapped),
         "family=resident chain.fuse=1"}}) {
    LayerOutputs found;
    for (const Network& prefix : prefixes_of(network)) {
      found.push_back(run(prefix, dense(rows), settings).values);
    }
    EXPECT_TRUE(within_bound(network, dense(rows), found, Precision::fp32, Seen::in_other_plans));
  }
}

TEST_F(GpuChain, ALastWaveOfSmallerBlocksChangesNoBit) {
  const Network network = generate::radix_net({560, 40, 1, Form::unsaturated});
  for (const auto& [blocks, split] : {std::pair(1, 0), {1, 1}, {2, 0}}) {
    const std::string settings = fmt::format(
        "family=on_chip on_chip.cone_depth=0 on_chip.cluster={} on_chip.split={} ", blocks, split);
    SCOPED_TRACE(settings);
    const int rows = cuda::Limits{}.multiprocessors / blocks * 48 + 13;
    const cuda::OnChipStep step =
        steps_for(network, rows, settings).front().on_chip.value_or(cuda::OnChipStep{});
    ASSERT_GT(cuda::choose_launches(step.shape, 28, rows, step.target).back().row_blocks, 0);
    const SparseMatrix input = generate::random_input(560, rows, 0.5, 1);
    expect_same(run(network, input, settings),
                run(network, input, settings + "on_chip.fragments=2"));
  }
}

TEST_F(GpuChain, HalvesChangeNoBit) {
  const std::string streamed = "family=streamed chain.micro_batch=0 chain.block_rows=64 ";
  for (const int layers : {22, 23}) {
    const Network network = generate::radix_net({1104, layers, 1, Form::shuffled});
    for (const int rows : {40, 700, 6000}) {
      SCOPED_TRACE(fmt::format("{} layers, {} rows", layers, rows));
      const SparseMatrix input = generate::seeded_input(1104, rows, Form::shuffled, 1);
      const Outcome halves = run(network, input, streamed + "chain.streams=2");
      expect_same(halves, run(network, input, streamed + "chain.streams=1"));
      EXPECT_TRUE(rows < 100 || halves.live_rows.back() > 0);
    }
  }
}

TEST_F(GpuChain, FusingChangesNoBit) {
  // More layers than one launch takes, with outputs that have no edges, and rows that die.
  std::vector<int> widths{2040, 1999, 70, 2048};
  for (int i = 0; i < 70; ++i) widths.push_back(900 + 37 * (i % 5));
  const Network network = unstructured(widths, 6, -1e-5);
  const SparseMatrix input = generate::random_input(2040, 301, 0.001, 1);
  for (const Precision precision : {Precision::fp32, Precision::fp16}) {
    for (const int rows : {4, 8, 16}) {
      const std::string settings =
          fmt::format("family=resident resident.rows={} resident.unsplit=1 ", rows);
      SCOPED_TRACE(settings);
      ASSERT_TRUE(std::ranges::all_of(steps_for(network, 301, settings + "chain.fuse=1"),
                                      [](const cuda::Step& step) { return step.fuses(301); }));
      const Outcome fused = run(network, input, settings + "chain.fuse=1", precision);
      const std::string alone = settings + "chain.fuse=0";
      expect_same(fused, run(network, input, alone, precision));
      EXPECT_THAT(fused.live_rows.back(), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(301)));
    }
  }
}

}  // namespace
}  // namespace sparseline::test
