// Packing and scheduling for every family of bf16 and fp16 weights. They need no GPU.

#include "compact_weights.hpp"
#include "kernels/cuda/compact/wide_schedule.hpp"
#include "linear/state.hpp"

namespace sparseline::test::compact_weights::formats {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

Matrix uniform_weights(int outputs, int inputs, double density) {
  Random random = seeded(1);
  return Matrix{outputs, inputs}.fill(
      [&](int, int) { return random.unit() < density ? random.between(0.1, 1) : 0; });
}

compact::Source source_of(const Matrix& weights, int rows = 64) {
  return {weights.tiling(), weights.lines(), {}, {}, rows, false, {.element = weights.type}};
}

std::string name_of_family(const ::testing::TestParamInfo<compact::Family>& info) {
  return std::string(info.param.name);
}

class CompactFormats : public ::testing::TestWithParam<compact::Family> {
 protected:
  static void expect_round_trip(Matrix weights, const std::string& settings = "") {
    compact::Source source = source_of(weights);
    source.settings = Settings(settings);
    cuda::Image image;
    const auto packing = GetParam().pack(source, image);
    ASSERT_NE(packing, nullptr);
    std::vector<compact::Vector> memory(image.size() / sizeof(compact::Vector));
    const std::span bytes = std::as_writable_bytes(std::span(memory));
    for (const auto& piece : image.pieces()) std::ranges::copy(piece.bytes, &bytes[piece.offset]);
    Matrix found{weights.rows, weights.columns, weights.type, weights.offset};
    packing->unpack(bytes.data(), {&found.at(0, 0), found.stride});
    std::ranges::replace(weights.memory, kSign, Bits{0});
    EXPECT_TRUE(found.memory == weights.memory);
  }
};

TEST_P(CompactFormats, UnpackWhatWasPacked) {
  Random random = seeded(0);
  for (const auto& [outputs, inputs] :
       {std::pair{1, 1}, {32, 64}, {33, 65}, {7, 900}, {170, 333}}) {
    const Matrix weights =
        uneven_weights(random, outputs, inputs, ElementType::fp16, GetParam().name);
    for (const std::string& settings : kDeltaCuts) expect_round_trip(weights, settings);
  }
}

// The last line of a bitmap and the last octet depend on the count, and on where the last weight
// is.
TEST_P(CompactFormats, HoldEveryCountOfWeights) {
  for (const int step : {1, 7}) {
    Matrix weights{compact::kTileOutputs, 140 * compact::kTileInputs};
    weights.fill([&](int output, int input) {
      const int count = input / compact::kTileInputs;
      const int place = (output * compact::kTileInputs + input % compact::kTileInputs + 1) * step;
      const bool chosen =
          (compact::kTileWeights - place % compact::kTileWeights) % compact::kTileWeights <
          count % 70;
      return chosen == (count < 70) ? 1.0F + output : 0;
    });
    if (GetParam().name == "two_of_four") prune_to_two_of_four(weights);
    expect_round_trip(weights);
  }
}

INSTANTIATE_TEST_SUITE_P(All, CompactFormats,
                         ::testing::ValuesIn(compact_families().begin(), compact_families().end()),
                         name_of_family);

TEST(CompactSchedules, KeepWithinTheLimits) {
  const compact::Footprint largest{4224, compact::kTileWeights / 8 * 3 / 2};
  for (const cuda::Limits& limits : {cuda::Limits{}, cuda::Limits{}.portable()}) {
    for (const compact::Tiling tiling : {compact::Tiling{1, 1}, {4096, 14336}, {8'000'000, 70}}) {
      for (const int rows : {1, 9, 17, 33, 65, compact::kLaunchRows}) {
        const auto schedule =
            compact::choose_schedule({tiling, 100, 384, largest, 100}, rows, limits);
        EXPECT_LE(schedule.shared_bytes(), limits.shared_bytes);
        EXPECT_LE(schedule.cluster(), limits.largest_cluster);
        EXPECT_GE(compact::kWarpShapes[schedule.shape].rows() << schedule.row_bits, rows);
        EXPECT_EQ(schedule.tiles * schedule.warps * schedule.cluster() + schedule.longer,
                  tiling.strip_tiles());
      }
    }
  }
}

TEST(CompactSchedules, ForManyRowsKeepWithinTheWorkspace) {
  const cuda::Limits limits;
  for (const compact::Tiling tiling :
       {compact::Tiling{1, 1}, {1024, 4096}, {4096, 14336}, {128'000, 70}}) {
    for (int rows = 1; rows < 3000; rows += 23) {
      const auto schedule =
          compact::choose_wide_schedule({tiling, 100, 384, {4224, 384}, 100}, rows, limits);
      EXPECT_LE(schedule.shared_bytes(), limits.shared_bytes);
      EXPECT_GE(schedule.padded_rows(), rows);
      EXPECT_LE(schedule.sums_at() + schedule.sum_bytes(),
                wide_workspace_bytes(tiling, rows, limits));
    }
  }
}

TEST(CompactSchedules, ForManyRowsSplitOnlyARaggedLastWave) {
  const cuda::Limits limits;
  for (const auto& [rows, pins] : {std::pair{1024, ""}, {384, "compact.chunks=2"}}) {
    const auto schedule = compact::choose_wide_schedule(
        {{14336, 4096}, 100, 384, {4224, 384}, 100}, rows, limits, compact::Pins(Settings(pins)));
    const int blocks = schedule.row_blocks * schedule.output_blocks;
    EXPECT_EQ(schedule.unsplit_blocks(), blocks - blocks % limits.multiprocessors) << rows;
    EXPECT_GT(schedule.unsplit_blocks(), 0) << rows;
    EXPECT_GT(schedule.splits, 1) << rows;
  }
}

TEST(CompactLayers, TakeTheFormatThatSuitsThePattern) {
  const auto expect = [](const Matrix& weights, const std::string& family, double most_bytes,
                         int rows = 64) {
    const cuda::Packed packed = pack_layer(compact_families(), source_of(weights, rows));
    EXPECT_THAT(packed.kernel->describe(1).text, StartsWith(family));
    EXPECT_LE(packed.image.size(), most_bytes * sizeof(Bits) * weights.memory.size());
  };
  expect(uniform_weights(256, 2048, 0.5), "bitmap", 0.64);
  expect(uniform_weights(256, 2048, 0.3), "bitmap", 0.40);
  expect(uniform_weights(256, 2048, 0.1), "scattered", 0.18);
  expect(uniform_weights(4096, 4096, 0.3), "delta", 0.40, 1);
  Matrix weights = uniform_weights(256, 2048, 1);
  prune_to_two_of_four(weights);
  expect(weights, "two_of_four", 0.57);
  std::fill_n(&weights.at(255, 2044), 3, to_bf16(1));
  expect(weights, "bitmap", 0.64);
}

TEST(CompactLayers, AreRefusedWithTheCause) {
  const auto error_of = [](Bits weight, ElementType type, Device device, std::vector<float> bias) {
    return input_error([&] { const Linear layer({&weight, 1, 1, type}, bias, {device}); });
  };
  EXPECT_THAT(error_of(0x7C00, ElementType::fp16, Device::cpu, {}), HasSubstr("infinite weight"));
  EXPECT_THAT(error_of(0xFF80, ElementType::bf16, Device::cuda, {}), HasSubstr("infinite weight"));
  EXPECT_THAT(error_of(0x7C01, ElementType::fp16, Device::cuda, {}), HasSubstr("infinite weight"));
  EXPECT_THAT(error_of(1, ElementType::fp16, Device::cuda, {NAN}), HasSubstr("infinite bias"));
  EXPECT_THAT(error_of(1, ElementType::fp16, Device::cuda, {1, 2}), HasSubstr("2 biases"));
}

}  // namespace
}  // namespace sparseline::test::compact_weights::formats
