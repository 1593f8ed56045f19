#include <thread>

#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "measure/timer.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Matrix, SortsAddsDuplicatesAndDropsZeros) {
  const SparseMatrix matrix(4, {0, 4, 4, 7}, {3, 0, 3, 1, 2, 2, 0}, {1, 5, 2, 0, 4, -4, 7});
  EXPECT_THAT(to_dense(matrix), ElementsAre(5, 0, 0, 3, 0, 0, 0, 0, 7, 0, 0, 0));
  EXPECT_EQ(matrix.nonzeros(), 3);
}

TEST(Matrix, RefusesArraysThatAreNoMatrix) {
  EXPECT_THAT(input_error([] { SparseMatrix(2, {0, 1}, {4}, {1}); }),
              HasSubstr("column 4 is outside"));
  EXPECT_THAT(input_error([] { SparseMatrix(2, {0, 2}, {1, -1}, {1, 1}); }),
              HasSubstr("column -1 is outside"));
  EXPECT_THAT(input_error([] { SparseMatrix(2, {0, 2, 1}, {0}, {1}); }),
              HasSubstr("offsets must rise"));
  EXPECT_THAT(input_error([] { SparseMatrix(2, {}, {}, {}); }), HasSubstr("offsets must rise"));
  EXPECT_THAT(input_error([] { SparseMatrix::from_dense(2, 2, std::vector<float>(3)); }),
              HasSubstr("do not fill"));
}

TEST(Matrix, FindsALoneFaultAnywhere) {
  // Rows of 0 to 3 entries, so that columns fall between rows, for more than one task.
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> indices;
  for (int row = 0; row < 2200; ++row) {
    for (int column = 0; column < (row + 2) % 4; ++column) indices.push_back(column);
    offsets.push_back(std::ssize(indices));
  }
  std::vector<float> values(indices.size(), 1);
  const auto view = [&] { return SparseMatrix::view(3, offsets, indices, values, nullptr); };
  for (std::size_t i = 0; i < indices.size(); i += i < 300 || i > 3000 ? 1 : 97) {
    values[i] = 0;
    EXPECT_THAT(input_error(view), HasSubstr("no value may be zero")) << i;
    values[i] = 1;
    const std::int32_t own = std::exchange(indices[i], 3);
    EXPECT_THAT(input_error(view), HasSubstr("column 3 is outside")) << i;
    if (own > 0) {
      indices[i] = own - 1;
      EXPECT_THAT(input_error(view), HasSubstr("columns must ascend")) << i;
    }
    indices[i] = own;
  }
  EXPECT_EQ(view().nonzeros(), std::ssize(indices));
}

TEST(Matrix, FillsWithZerosWhileTheCallerWorks) {
  const auto caller = std::this_thread::get_id();
  for (const int threads : {1, 2, 5}) {
    const ThreadLimit limit(threads);
    for (const std::size_t size : {0, 5, (1 << 20) + 3, (5 << 20) + 77}) {
      for (const bool wanted : {true, false}) {
        std::vector<float> values(size + 2, -1);
        std::vector<std::thread::id> calls;
        const auto work = [&] {
          calls.push_back(std::this_thread::get_id());
          return wanted;
        };
        EXPECT_EQ(fill_with_zeros(std::span(values).subspan(1, size), work), wanted);
        EXPECT_EQ(calls, std::vector{caller});
        EXPECT_EQ(values.front() + values.back(), -2);
        const auto zeros = static_cast<std::size_t>(std::ranges::count(values, 0));
        const bool may_have_begun = threads > 1 && size >= 4 << 20;
        EXPECT_TRUE(wanted ? zeros == size : zeros == 0 || may_have_begun)
            << size << ", " << threads;
      }
    }
  }
}

TEST(Matrix, SpreadsAnySetOfRowsInPlace) {
  constexpr int kRows = 7;
  for (const std::int64_t width : {1, 1 << 17}) {
    for (unsigned set = 0; set < 1U << kRows; set += width == 1 ? 1 : 25) {
      std::vector<float> rows(kRows * width);
      std::vector<float> expected(rows.size());
      std::vector<std::int64_t> places;
      for (int row = 0; row < kRows; ++row) {
        if ((set >> row & 1U) == 0) continue;
        std::fill_n(&rows[places.size() * width], width, row + 1);
        std::fill_n(&expected[row * width], width, row + 1);
        places.push_back(row);
      }
      spread_rows(rows, width, std::ssize(places), [&](std::int64_t i) { return places.at(i); });
      EXPECT_TRUE(rows == expected) << "set " << set << ", width " << width;
    }
  }
}

TEST(Network, RefusesLayersThatMakeNoNetwork) {
  const Layer wide{dense({{1, 2}})};
  const auto error = [](std::vector<Layer> layers) {
    return input_error([&] { const Network network(layers); });
  };
  EXPECT_EQ(error({wide, wide}), "layer 1 has 2 outputs but layer 2 has 1 inputs");
  EXPECT_THAT(error({}), HasSubstr("at least one layer"));
  EXPECT_THAT(error({{dense({{NAN}})}}), HasSubstr("NaN or infinite weight"));
  EXPECT_THAT(error({{wide.weights, {INFINITY}}}), HasSubstr("NaN or infinite bias"));
  EXPECT_THAT(error({{wide.weights, {1, 2, 3}}}), HasSubstr("2 outputs but 3 biases"));
  EXPECT_THAT(error({{.weights = wide.weights, .clamp = {1, 0}}}), HasSubstr("empty range"));
}

TEST(Engine, RefusesAnInputOfAnotherWidth) {
  Engine engine(Network({Layer{dense({{1, 2}})}}));
  EXPECT_THAT(input_error([&] { engine.run(dense({{1, 2}})); }),
              HasSubstr("2 columns, but the network has 1"));
  EXPECT_THAT(engine.run(dense({{0}, {3}})).values, ElementsAre(3, 6));
}

TEST(Engine, RunsBesideOthersOnSeparateThreads) {
  Random random = seeded(5);
  const Network network = awkward_network(random);
  const SparseMatrix input = awkward_input(random, 200, network.inputs());
  const EngineOptions options{.device = Device::cpu};  // Devices round differently.
  const Result expected = Engine(network, options).run(input);
  std::array<std::jthread, 3> threads;
  for (auto& thread : threads) {
    thread = std::jthread(
        [&] { EXPECT_EQ(Engine(network, options).run(input).values, expected.values); });
  }
}

TEST(Parallel, ReportsTheFirstFailure) {
  EXPECT_EQ(input_error([] {
              parallel_for(100, [](std::int64_t i) {
                if (i >= 40) throw InputError(std::to_string(i));
              });
            }),
            "40");
}

TEST(Timer, LeavesOutTheWarmUpAndStopsOnceSteady) {
  int calls = 0;
  const measure::Timing timing = measure::repeat([&] { return ++calls == 1 ? 100 : 0.02; });
  EXPECT_EQ(timing.median, 0.02);
  EXPECT_EQ(timing.repeats, 5);
  EXPECT_EQ(calls, 6);
}

TEST(Timer, RepeatsNoisyRunsUntilTheBudgetEnds) {
  int calls = 0;
  const measure::Timing timing =
      measure::repeat([&] { return ++calls % 2 == 0 ? 0.03125 : 0.09375; });
  EXPECT_EQ(timing.repeats, 16);
  EXPECT_DOUBLE_EQ(timing.median, 0.0625);
  EXPECT_DOUBLE_EQ(timing.spread, 1);
}

}  // namespace
}  // namespace sparseline::test
