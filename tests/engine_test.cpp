// The promises of the public Engine: no allocation, separate threads, interruption.

#include <future>

#include "allocations.hpp"
#include "chain/backend.hpp"
#include "core/matrix_tools.hpp"
#include "generate/inputs.hpp"
#include "kernels/cuda/target.hpp"
#include "lent_memory.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::HasSubstr;

// Tests of the GPU are listed only where there is one, so this one speaks for them.
TEST(Gpu, IsThereToBeTested) {
  if (!has_gpu())
    GTEST_SKIP() << "the tests of the GPU are left out: " << why_no_cuda().value_or("");
  EXPECT_EQ(why_no_cuda(), std::nullopt);
}

class Engines : public ::testing::TestWithParam<Device> {};

TEST_P(Engines, AllocateNothingOnceWarm) {
  const Network pruned = generate::random_network(300, 3, 0.2, 0);
  const Network dying = generate::radix_net({512, 40});
  for (const Network& network : {pruned, dying}) {
    const auto width = static_cast<int>(network.inputs());
    const auto input = to_dense(generate::seeded_input(width, 300, generate::Form::challenge, 0));
    std::vector<float> output(input.size());
    const std::int64_t before_loading = allocations();
    Engine engine(network, {.device = GetParam()});
    if (allocations() == before_loading) GTEST_SKIP() << "this build does not count allocations";
    engine.run(input, output);
    const std::int64_t before = allocations();
    for (const std::size_t rows : {300, 1, 17, 120, 300}) {
      engine.run(std::span(input).first(rows * width), std::span(output).first(rows * width));
    }
    EXPECT_EQ(allocations(), before);
  }
}

TEST_P(Engines, RunSideBySideOnSeparateThreads) {
  const auto input = to_dense(generate::random_input(200, 90, 0.5, 0));
  const auto outputs_of = [&](int seed, int repeats) {
    Engine engine(generate::random_network(200, 4, 0.1 + 0.2 * seed, seed), {.device = GetParam()});
    std::vector<float> output(input.size());
    for (int i = 0; i < repeats; ++i) engine.run(input, output);
    return output;
  };
  std::vector<std::future<std::vector<float>>> together;
  for (int seed = 0; seed < 4; ++seed) {
    together.push_back(std::async(std::launch::async, outputs_of, seed, 20));
  }
  for (int seed = 0; seed < 4; ++seed) EXPECT_EQ(together[seed].get(), outputs_of(seed, 1));
}

TEST_P(Engines, RefuseRowsThatDoNotFit) {
  Engine engine(Network({Layer{dense({{1, 2, 3}, {4, 5, 6}})}}), {.device = GetParam()});
  std::vector<float> values(8);
  const std::span all(values);
  EXPECT_THAT(input_error([&] { engine.run(all.first(3), all.last(3)); }), HasSubstr("whole rows"));
  EXPECT_THAT(input_error([&] { engine.run(all.first(2), all.last(2)); }),
              HasSubstr("1 rows of 3"));
  EXPECT_THAT(input_error([&] { engine.run(all.first(4), all.last(6)); }), HasSubstr("overlaps"));
  EXPECT_THAT(input_error([&] { engine.enqueue(all.data(), &all[4], 1, nullptr); }),
              HasSubstr("GPU"));
}

INSTANTIATE_TEST_SUITE_P(All, Engines, ::testing::ValuesIn(devices()), [](const auto& info) {
  return info.param == Device::cpu ? "cpu" : "cuda";
});

#ifdef SPARSELINE_HAS_CUDA
/// On Hopper, this tells most in a build with CUDAARCHS=80.
TEST(Gpu, UsesClustersOnlyIfTheLoadedCodeHasThem) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  const bool expected =
      device::gpu_attribute(cudaDevAttrComputeCapabilityMajor) == 9 &&
      ::testing::Value(SPARSELINE_CUDA_ARCHITECTURES, ::testing::ContainsRegex("90|native|all"));
  const auto limits = cuda::Limits::here();
  EXPECT_EQ(limits.overlaps_launches, expected);
  EXPECT_EQ(limits.largest_cluster > 1, expected);
  if (expected && limits.multiprocessors >= cuda::Limits{}.multiprocessors) {
    EXPECT_EQ(limits.largest_cluster, 16) << "a whole card has those";
  }
}

// From 16 MiB on, copies are staged. With few survivors, only they come back.
TEST(Gpu, MovesLargeBatchesOfHostRows) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  constexpr int kWidth = 1000;
  constexpr int kRows = 9001;
  const SparseMatrix shift = build_rows(kWidth, kWidth, [](std::int64_t row, RowBuilder& builder) {
    builder.add(static_cast<std::int32_t>((row + 1) % kWidth), 1);
  });
  constexpr int kLayers = 40;
  Engine engine(Network(std::vector(kLayers, Layer{shift, {-1}, BiasRule::always, {0, 1e6}})),
                {.device = Device::cuda, .strict_fp32 = true});
  for (const float lifetime : {1, kLayers - 1}) {
    for (const int period : {1, 7, kRows, 2 * kRows}) {
      std::vector<float> input(std::size_t{kRows} * kWidth, lifetime);
      std::vector<float> expected(input.size());
      for (std::int64_t row = period / 2; row < kRows; row += period) {
        input[row * kWidth + row % kWidth] = static_cast<float>(kLayers + 1 + row);
        expected[row * kWidth + (row + kLayers) % kWidth] = static_cast<float>(1 + row);
      }
      std::vector<float> output(input.size(), -1);
      const std::int64_t before = allocations();
      engine.run(input, output);
      EXPECT_TRUE(period == 1 || allocations() == before);
      EXPECT_TRUE(output == expected)
          << "with one survivor in " << period << ", and the others dead at layer " << lifetime;
    }
  }
}

TEST(Gpu, CapturesAnEngineAfterAWarmUpOnAnotherStream) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  Engine engine(with_activations(generate::random_network(300, 3, 0.1, 0), 0),
                {.device = Device::cuda});
  const auto values = to_dense(generate::random_input(300, 70, 0.5, 0));
  Lender lender(Device::cuda);
  const std::span input = lender.lend(values);
  const std::span first = lender.lend(values);
  const std::span replayed = lender.lend(values);
  const std::span later = lender.lend(values);
  const device::Stream earlier;
  const device::Stream captured;
  engine.enqueue(input.data(), first.data(), 70, earlier.get());
  earlier.wait();
  const device::Graph graph(
      captured, [&] { engine.enqueue(input.data(), replayed.data(), 70, captured.get()); });
  EXPECT_TRUE(lender.read(replayed) == values) << "capturing must run nothing";
  graph.launch(captured);
  captured.wait();
  engine.enqueue(input.data(), later.data(), 70, earlier.get());
  earlier.wait();
  EXPECT_TRUE(lender.read(first) != values);
  EXPECT_TRUE(lender.read(replayed) == lender.read(first));
  EXPECT_TRUE(lender.read(later) == lender.read(first));
}

TEST(Gpu, CapturesFewerRowsThanThoseThatWereFused) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  constexpr std::int64_t kWidth = 3000;
  constexpr std::int64_t kMany = 1900;
  constexpr std::int64_t kFew = 8;
  Engine engine(generate::random_network(kWidth, 3, 32.0 / kWidth, 0),
                {.device = Device::cuda, .rows = kMany});
  const device::Stream stream;
  device::Buffer<float> input;
  const device::Buffer<float> output(kMany * kWidth);
  stream.upload(input, to_dense(generate::random_input(kWidth, kMany, 0.5, 0)));
  engine.enqueue(input.get(), output.get(), kMany, stream.get());
  const std::vector<float> expected = stream.download(output.get(), kFew * kWidth);
  stream.clear(output.get(), kFew * kWidth);
  const device::Graph graph(stream,
                            [&] { engine.enqueue(input.get(), output.get(), kFew, stream.get()); });
  graph.launch(stream);
  EXPECT_EQ(stream.download(output.get(), kFew * kWidth), expected);
}
#endif

TEST(Interrupts, EndARunAndLeaveTheEngineUsable) {
  struct Stop {};
  Engine engine(generate::random_network(256, 30, 0.1, 0), {.device = Device::cpu});
  const auto input = to_dense(generate::random_input(256, 200, 0.5, 0));
  std::vector<float> expected(input.size());
  std::vector<float> output(input.size());
  engine.run(input, expected);
  const auto run_until_stopped = [&] {
    const InterruptCheck check([] { throw Stop{}; });
    for (int i = 0; i < 100'000; ++i) engine.run(input, output);
  };
  EXPECT_THROW(run_until_stopped(), Stop);
  engine.run(input, output);
  EXPECT_EQ(output, expected);
}

}  // namespace
}  // namespace sparseline::test
