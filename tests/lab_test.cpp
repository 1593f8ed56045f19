// The lab's checks must be able to fail, and its roofs must come from the right sizes.

#include "lab/experiments/ceilings.hpp"
#include "lab/roofline/profile.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

/// The CPU, with kernels that skip a little of their work.
class LazyProbe final : public lab::Probe {
 public:
  [[nodiscard]] lab::Facts facts() const override {
    lab::Facts small = real_->facts();
    small.free_bytes = 1 << 22;
    return small;
  }
  void allocate(int arrays, std::int64_t bytes) override { real_->allocate(arrays, bytes); }
  void write(std::int64_t at, std::span<const std::byte> bytes) override {
    real_->write(at, bytes);
  }
  void read(std::int64_t at, std::span<std::byte> bytes) override {
    real_->read(at, bytes.first(bytes.size() - (pinned_ ? 1 : 0)));
  }
  std::shared_ptr<std::byte> pin(std::int64_t bytes) override {
    pinned_ = std::make_shared<std::vector<std::byte>>(bytes);
    return {pinned_, pinned_->data()};
  }
  double copy(std::int64_t floats, int launches) override {
    return real_->copy(floats - 1, launches);
  }
  double system_copy(int launches) override { return real_->system_copy(launches); }
  double stream(lab::StreamKernel kernel) override {
    return real_->stream(std::min(kernel, lab::StreamKernel::add));
  }
  double transpose(int side, bool tiled) override { return real_->transpose(side - 32, tiled); }
  double sum(std::int64_t bytes, int trials, lab::Reading reading, std::uint32_t& total) override {
    return real_->sum(bytes, trials - 1, reading, total);
  }
  double update(const lab::Update& work) override {
    lab::Update less = work;
    less.flops -= 2;
    return real_->update(less);
  }
  double multiply(int side, device::Arithmetic arithmetic) override {
    return real_->multiply(side, arithmetic);
  }

 private:
  std::unique_ptr<lab::Probe> real_ = lab::make_cpu_probe();
  std::shared_ptr<std::vector<std::byte>> pinned_;
};

TEST(Lab, RefusesTheTimeOfAKernelThatSkipsWork) {
  LazyProbe probe;
  lab::Workbench bench(probe);
  EXPECT_THROW(measure_copy(bench, {.floats = 1000}), lab::WrongResult);
  EXPECT_THROW(measure_stream(bench, 1000), lab::WrongResult);
  EXPECT_THROW(measure_sweep(bench, {}), lab::WrongResult);
  EXPECT_THROW(measure_transposes(bench), lab::WrongResult);
  for (const auto operation :
       {lab::Operation::fma, lab::Operation::no_fma, lab::Operation::divide}) {
    for (const bool fp64 : {false, true}) {
      const std::int64_t bytes = bench.allocate(1, bench.facts().granule, "");
      bench.fill_random(0, bytes, fp64);
      const lab::Update work{.bytes = bytes, .flops = 512, .fp64 = fp64, .operation = operation};
      EXPECT_THROW(bench.time_update(work, {}, bytes), lab::WrongResult);
    }
  }
  EXPECT_THROW(measure_transfers(bench, 64), lab::WrongResult);
}

TEST(Lab, TakesEachRoofFromTheSizesThatOnlyItsLevelHolds) {
  const auto at = [](std::string_view kernel, std::int64_t size, double rate) {
    return lab::Rate{std::string(kernel), size, 1e9 * rate, {.median = 1}};
  };
  const auto rates_of = [](const lab::Rates& sweep, const lab::Facts& facts) {
    std::vector<double> rates;
    for (const lab::Roof& roof : memory_roofs(sweep, facts)) rates.push_back(roof.rate);
    return rates;
  };
  lab::Facts facts{"cpu", "", 0, {{"L1", 10}, {"L2", 100}}, 1, ""};
  lab::Rates sweep{at(lab::kRead, 8, 900), at(lab::kRead, 15, 700), at(lab::kRead, 50, 300),
                   at(lab::kUpdate, 50, 350), at(lab::kRead, 200, 80)};
  EXPECT_THAT(rates_of(sweep, facts), ::testing::ElementsAre(900, 350, ::testing::IsNan()));
  sweep.push_back(at(lab::kRead, 800, 20));
  sweep.push_back(at(lab::kReadPastL1, 8, 400));
  facts.readings = {lab::Reading::cached, lab::Reading::past_l1};
  EXPECT_THAT(rates_of(sweep, facts), ::testing::ElementsAre(900, 400, 20));
}

TEST(MachineProfile, KeepsNoRoofsWithoutMainMemory) {
  const lab::Facts device = LazyProbe().facts();
  const lab::Roofline roofline{.roofs = {{{"L1", 200}, {"DRAM", NAN}}, {{"FP32 FMA", 100}}}};
  EXPECT_THAT(input_error([&] { save_profile(device, roofline); }),
              ::testing::HasSubstr("did not reach main memory"));
}

TEST(MachineProfile, KeepsNoRoofsOfABusyMachine) {
  const lab::Facts device = LazyProbe().facts();
  lab::Roofline roofline{.roofs = {{{"L1", 0.01}, {"DRAM", 20}}, {{"FP32 FMA", 100}}}};
  EXPECT_THAT(input_error([&] { save_profile(device, roofline); }), ::testing::HasSubstr("busy"));
  EXPECT_FALSE(load_profile(device));
  roofline.roofs.memory.front().rate = 200;
  save_profile(device, roofline);
  EXPECT_TRUE(load_profile(device));
}

}  // namespace
}  // namespace sparseline::test
