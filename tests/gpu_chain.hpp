#pragma once

// For tests of one plan of a network on a GPU.

#include "chain/cuda/schedule.hpp"
#include "chain/planner.hpp"
#include "chain/runner.hpp"
#include "support.hpp"

namespace sparseline::test {

inline std::vector<cuda::Step> steps_for(const Network& network, std::int64_t rows,
                                         std::string_view settings = "") {
  return cuda::schedule(
      Planner(cuda::kTilingRules).plan(network.layers()), 0,
      {.choices = {.settings = Settings(settings)}, .rows = rows, .hypothetical = true});
}

class GpuChain : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  }

  struct Outcome {
    std::vector<float> values;
    std::vector<std::int64_t> live_rows;
    int first_stop;
  };

  static Outcome run(const Network& network, const SparseMatrix& input, const std::string& settings,
                     Precision precision = Precision::fp32, int pause = 0) {
    Runner runner(network, {.device = Device::cuda, .precision = precision, .rows = input.rows()},
                  {.settings = Settings(settings)});
    runner.upload(input);
    runner.infer();
    runner.infer(pause);  // On what the first run left in the buffers.
    return {all_rows(runner.result(), input.rows(), network.outputs()), runner.live_rows(),
            runner.segments().front().end_layer};
  }

  static void expect_same(const Outcome& found, const Outcome& expected) {
    EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(found.values)),
                                   std::as_bytes(std::span(expected.values))));
    EXPECT_EQ(found.live_rows, expected.live_rows);
  }
};

}  // namespace sparseline::test
