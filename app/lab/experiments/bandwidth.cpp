#include "lab/experiments/bandwidth.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/numbers.hpp"

namespace sparseline::lab {
namespace {

constexpr measure::Budget kSteady{.least_seconds = 0.05, .most_seconds = 0.5};

/// The buffers of the copy. As in copybenchhost, element j of each source is j mod 1000 + 1.
class CopyBuffers {
 public:
  CopyBuffers(Workbench& bench, const CopySettings& settings)
      : bench_(bench),
        settings_(settings),
        pitch_(bench.allocate(2 * settings.buffers, 4 * settings.floats, "the copy")),
        pattern_(std::min<std::int64_t>(settings.floats, 4'000'000)) {
    for (std::size_t j = 0; j < pattern_.size(); ++j)
      pattern_[j] = static_cast<float>(j % 1000 + 1);
  }

  void upload() {
    for (int i = 0; i < settings_.buffers; ++i) {
      bench_.fill(i * pitch_, 4 * settings_.floats, std::as_bytes(std::span(pattern_)));
    }
  }

  void clear_targets() {
    bench_.fill(settings_.buffers * pitch_, settings_.buffers * pitch_,
                std::vector<std::byte>(1 << 24));
  }

  /// Compares every element. Returns the seconds of the transfers.
  double download(std::string_view kernel) {
    std::vector<float> piece(pattern_.size());
    double seconds = 0;
    for (int i = settings_.buffers; i < 2 * settings_.buffers; ++i) {
      for (std::int64_t at = 0; at < settings_.floats; at += std::ssize(piece)) {
        const auto found =
            std::span(piece).first(std::min(std::ssize(piece), settings_.floats - at));
        seconds += measure::seconds(
            [&] { bench_.probe().read(i * pitch_ + 4 * at, std::as_writable_bytes(found)); });
        bench_.expect(std::equal(found.begin(), found.end(), pattern_.begin()), kernel);
      }
    }
    return seconds;
  }

  [[nodiscard]] std::int64_t pitch() const { return pitch_; }

 private:
  Workbench& bench_;
  CopySettings settings_;
  std::int64_t pitch_;
  std::vector<float> pattern_;
};

void check_stream(Workbench& bench, StreamKernel kernel, std::int64_t pitch) {
  constexpr std::array kTargets{2, 1, 2, 0};
  const auto places = Workbench::sample_places(pitch / 8, 64);
  const auto value = [&](int array, std::int64_t place) {
    return bench.fetch<double>(array * pitch + 8 * place, 1)[0];
  };
  std::vector<double> expected;
  for (const std::int64_t place : places) {
    const double a = value(0, place);
    const double b = value(1, place);
    const double c = value(2, place);
    expected.push_back(
        std::array{a, kStreamScalar * c, a + b, b + kStreamScalar * c}[static_cast<int>(kernel)]);
  }
  bench.probe().stream(kernel);
  for (std::size_t i = 0; i < places.size(); ++i) {
    bench.expect(
        std::abs(value(kTargets[static_cast<int>(kernel)], places[i]) / expected[i] - 1) <= 1e-13,
        "STREAM");
  }
}

Timed time_transfer(const std::function<void()>& transfer) {
  const measure::CoreWatch cores;
  const auto timing = measure::time_calls(transfer, {.least_seconds = 0.005, .most_seconds = 0.03});
  return judged(timing, cores.lost_cores());
}

}  // namespace

Rates measure_copy(Workbench& bench, const CopySettings& settings) {
  Probe& probe = bench.probe();
  CopyBuffers buffers(bench, settings);
  const auto working_set = static_cast<std::int64_t>(settings.bytes());
  const double moved = settings.bytes() * settings.launches;
  const auto copy = [&] { return probe.copy(settings.floats, settings.launches); };
  const auto whole = [&] {
    const double there = measure::seconds([&] {
      buffers.upload();
      copy();
    });
    return there + buffers.download("the copy kernel");
  };
  const Timed with_transfers = bench.time(whole, {.most_seconds = 0.1});
  Rates rates{{"kernel", working_set, moved, bench.time(copy, kSteady)},
              {"kernel, by the host with transfers", working_set, moved, with_transfers}};
  buffers.clear_targets();
  rates.push_back(
      {bench.facts().copy_function, working_set,
       2.0 * settings.buffers * static_cast<double>(buffers.pitch()) * settings.launches,
       bench.time([&] { return probe.system_copy(settings.launches); }, kSteady)});
  buffers.download(bench.facts().copy_function);
  return rates;
}

Rates measure_stream(Workbench& bench, std::optional<std::int64_t> doubles,
                     const std::function<void()>& line_up) {
  constexpr measure::Budget kFixed{.least_repeats = 11, .least_seconds = 0, .most_seconds = 0};
  const std::int64_t pitch =
      bench.allocate(3, doubles ? 8 * *doubles : bench.beyond_caches() / 2, "STREAM");
  for (int array = 0; array < 3; ++array) bench.fill_random(array * pitch, pitch, true);
  Rates rates;
  for (const char* name : {"Copy", "Scale", "Add", "Triad"}) {
    const auto kernel = static_cast<StreamKernel>(rates.size());
    const std::int64_t bytes = (kernel < StreamKernel::add ? 2 : 3) * pitch;
    check_stream(bench, kernel, pitch);
    const auto sample = [&] {
      if (line_up) line_up();
      return bench.probe().stream(kernel);
    };
    rates.push_back(
        {name, bytes, static_cast<double>(bytes), bench.time(sample, line_up ? kFixed : kSteady)});
  }
  return rates;
}

std::vector<std::int64_t> sweep_sizes(const Workbench& bench, const SweepSettings& settings) {
  const std::int64_t granule = bench.facts().granule;
  const std::int64_t most = settings.most_bytes.value_or(bench.beyond_caches());
  const std::int64_t least = settings.least_bytes.value_or(std::min(most, 4 * granule));
  if (least > most)
    fail("the sweep starts at {} bytes, which is above its limit of {}", least, most);
  if (most < granule)
    fail("the sweep's limit of {} bytes is below this device's least, {}", most, granule);
  bench.require(static_cast<double>(most), "the sweep");
  std::vector<std::int64_t> sizes;
  for (auto size = round_up(least, granule); size <= most - granule;) {
    sizes.push_back(size);
    const auto grown = static_cast<std::int64_t>(static_cast<double>(size) * settings.growth);
    size = std::max(size + granule, (grown + granule / 2) / granule * granule);
  }
  sizes.push_back(most / granule * granule);
  return sizes;
}

Rates measure_sweep(Workbench& bench, const SweepSettings& settings) {
  const auto sizes = sweep_sizes(bench, settings);
  bench.allocate(1, sizes.back(), "the sweep");
  bench.fill_random(0, sizes.back(), true);
  std::vector<std::uint32_t> totals;
  for (std::int64_t at = 0;
       const std::int64_t size : bench.facts().readings.empty() ? decltype(sizes)() : sizes) {
    totals.push_back(totals.empty() ? 0 : totals.back());
    for (std::int64_t piece = 0; at < size; at += piece) {
      piece = std::min<std::int64_t>(size - at, 1 << 24);
      const auto words = bench.fetch<std::uint32_t>(at, piece / 4);
      totals.back() = std::reduce(words.begin(), words.end(), totals.back());
    }
  }
  Rates rates;
  for (const Reading reading : bench.facts().readings) {
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      rates.push_back(
          {std::string(reading == Reading::cached ? kRead : kReadPastL1), sizes[i],
           static_cast<double>(sizes[i]),
           bench.time_sum(sizes[i], reading, settings.least_trials, totals[i], settings.budget())});
    }
  }
  for (const std::int64_t size : sizes) {
    rates.push_back(
        {std::string(kUpdate), size, 2 * static_cast<double>(size),
         bench.time_update({.bytes = size, .trials = settings.least_trials}, settings.budget())});
  }
  return rates;
}

Rates measure_transposes(Workbench& bench) {
  // An odd number of tiles, because a power of two would measure conflicts in the caches.
  const int side = 32 * (static_cast<int>(std::sqrt(bench.beyond_caches() / 8) / 32) | 1);
  const std::int64_t cells = std::int64_t{side} * side;
  const std::int64_t pitch = bench.allocate(2, 4 * cells, "the transpose");
  Rates rates;
  for (const bool tiled : {false, true}) {
    bench.fill_random(0, pitch, false);
    bench.fill_random(pitch, pitch, false);
    rates.push_back({tiled ? "in tiles" : "naive", 8 * cells, 8 * static_cast<double>(cells),
                     bench.time([&] { return bench.probe().transpose(side, tiled); }, kSteady)});
    for (const std::int64_t place : Workbench::sample_places(cells, 64)) {
      const std::int64_t mirrored = place % side * side + place / side;
      bench.expect(bench.fetch<float>(4 * place, 1) == bench.fetch<float>(pitch + 4 * mirrored, 1),
                   "the transpose");
    }
  }
  return rates;
}

Rates measure_transfers(Workbench& bench, std::optional<std::int64_t> most_bytes) {
  const std::int64_t most = std::min<std::int64_t>(most_bytes.value_or(1 << 28), 1 << 28);
  if (most < 4) fail("the transfers start at 4 bytes");
  Probe& probe = bench.probe();
  const auto pinned = probe.pin(most);
  if (!pinned) return {};
  bench.allocate(1, most, "the transfers");
  std::vector<std::byte> pageable(most);
  Rates rates;
  for (std::byte* const host : {pinned.get(), pageable.data()}) {
    const std::string kind = host == pinned.get() ? "pinned" : "pageable";
    bench.fill_random(0, round_up(most, 8), host == pinned.get());
    const auto sent = bench.fetch<std::byte>(0, most);
    Rates back;
    for (std::int64_t size = 4; size <= most; size *= 4) {
      const std::span bytes(host, size);
      std::copy_n(sent.rbegin(), size, host);
      rates.push_back({"to the device, " + kind, size, static_cast<double>(size),
                       time_transfer([&] { probe.write(0, bytes); })});
      std::ranges::fill(bytes, std::byte{});
      back.push_back({"to the host, " + kind, size, static_cast<double>(size),
                      time_transfer([&] { probe.read(0, bytes); })});
      bench.expect(std::equal(bytes.begin(), bytes.end(), sent.rbegin()),
                   "a transfer there and back");
    }
    rates.insert(rates.end(), back.begin(), back.end());
  }
  return rates;
}

}  // namespace sparseline::lab
