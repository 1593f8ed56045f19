#include "report/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/warning.hpp"
#include "lab/experiments/ceilings.hpp"
#include "lab/roofline/present.hpp"
#include "lab/roofline/profile.hpp"

namespace sparseline::report {
namespace {

using Steps = std::vector<StepSummary>;

/// The first layers stand alone, unless they are fused. Later groups double in length, and also
/// end where the kernel changes, while that keeps them few.
std::vector<int> stops_for(const Steps& steps, int layers) {
  constexpr int kSingles = 12;
  constexpr int kShortestFused = 4;
  constexpr std::size_t kMostChanges = 40;
  std::vector<int> stops;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const int end = steps[i].first_layer + steps[i].layers;
    const auto due = [&] {
      return std::max(kShortestFused, 2 * (stops.empty() ? 0 : stops.back()));
    };
    while (due() < end && steps[i].layers > 2 * kShortestFused)
      stops.push_back(std::max(due(), steps[i].first_layer + 1));
    const bool changes =
        end == layers || (steps[i + 1].kernel != steps[i].kernel && stops.size() < kMostChanges);
    const bool alone = !steps[i].fuses && (end <= kSingles || layers <= 2 * kSingles);
    if (changes || alone || end >= due()) stops.push_back(end);
  }
  return stops;
}

/// The median of each segment, over a few runs after the first.
std::vector<Segment> timed_segments(Runner& runner, std::span<const int> stops) {
  std::vector<std::vector<Segment>> runs;
  measure::repeat(
      [&] { return measure::seconds([&] { runs.push_back(runner.time_segments(stops)); }); },
      {.least_repeats = 3, .most_seconds = 0.5});
  std::vector<Segment> segments = runs.front();
  for (std::size_t i = 0; i < segments.size(); ++i) {
    std::vector<double> samples;
    for (const auto& run : std::span(runs).subspan(1)) samples.push_back(run[i].seconds);
    segments[i].seconds = measure::summarize(samples).median;
  }
  return segments;
}

/// A step's bytes are those of its weights, and so many for each row.
struct Traffic {
  explicit Traffic(const Backend& backend) : one(backend.steps(1)), two(backend.steps(2)) {}

  /// For `layers` of the step's layers.
  [[nodiscard]] double bytes(std::size_t step, int layers, std::int64_t rows) const {
    const double per_row = two[step].bytes - one[step].bytes;
    return (one[step].bytes - per_row) * layers / one[step].layers +
           per_row * static_cast<double>(rows);
  }

  Steps one;
  Steps two;
};

LayerGroup count_group(const Segment& segment, const Network& network, const Backend& backend,
                       const Traffic& traffic, std::span<const std::int64_t> live) {
  LayerGroup group{segment.first_layer,
                   segment.end_layer,
                   live[segment.first_layer],
                   "",
                   segment.seconds,
                   0,
                   0,
                   {}};
  for (int layer = segment.first_layer; layer < segment.end_layer; ++layer) {
    group.flops += 2 * static_cast<double>(live[layer]) *
                   static_cast<double>(network.layers()[layer].weights.nonzeros());
  }
  const Steps steps = backend.steps(std::max<std::int64_t>(1, group.rows));
  const StepSummary* first = nullptr;
  bool mixed = false;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const int from = std::max(segment.first_layer, steps[i].first_layer);
    const int to = std::min(segment.end_layer, steps[i].first_layer + steps[i].layers);
    if (from >= to) continue;
    if (first == nullptr) first = &steps[i];
    mixed = mixed || steps[i].kernel != first->kernel;
    group.bytes += traffic.bytes(i, to - from, live[from]);
  }
  group.kernel = first->kernel + (mixed ? "; and others" : "");
  const std::string name = segment.end_layer - segment.first_layer == 1
                               ? fmt::format("{}", segment.end_layer)
                               : fmt::format("{}-{}", segment.first_layer + 1, segment.end_layer);
  group.point = lab::Counts{name,
                            segment.seconds,
                            {{std::string(first->arithmetic), group.flops}},
                            {{std::string(first->memory), group.bytes}}}
                    .point();
  return group;
}

lab::Roofs roofs_of(Device device) {
  const auto probe = lab::make_probe(device);
  lab::Workbench bench(*probe);
  std::optional<lab::Roofline> roofline;
  try {
    roofline = load_profile(bench.facts());
  } catch (const Error& error) {
    warn(fmt::format("the machine profile is ignored: {}", error.what()));
  }
  if (roofline) return roofline->roofs;
  warn("this machine's roofs are not known yet, so measuring them takes a few seconds");
  try {
    roofline = measure_roofline(bench, {});
    save_profile(bench.facts(), *roofline);
  } catch (const Error& error) {
    warn(fmt::format("the machine profile was not saved: {}", error.what()));
  }
  return roofline ? roofline->roofs : lab::Roofs{};
}

}  // namespace

Profile profile_run(Runner& runner, const Network& network) {
  Profile profile{runner.live_rows(), {}, {}};
  const Traffic traffic(runner.backend());
  const auto stops =
      stops_for(runner.backend().steps(std::max<std::int64_t>(1, profile.live_rows.back())),
                static_cast<int>(network.layers().size()));
  for (const Segment& segment : timed_segments(runner, stops)) {
    profile.groups.push_back(
        count_group(segment, network, runner.backend(), traffic, profile.live_rows));
  }
  profile.roofs = roofs_of(runner.options().device);
  for (const std::string& doubt : doubts_about(profile.roofs)) warn(doubt);
  if (std::ranges::any_of(profile.groups, [&](const LayerGroup& group) {
        return group.point.gflops > bound_of(group.point, profile.roofs).gflops;
      })) {
    warn(
        "some layers lie above their roof: either they skip many zeros, or the roofs were measured "
        "on a busy machine and `lab roofline` should be run again");
  }
  return profile;
}

nlohmann::ordered_json as_json(const Profile& profile) {
  auto groups = nlohmann::ordered_json::array();
  for (const LayerGroup& group : profile.groups) {
    const lab::Bound bound = bound_of(group.point, profile.roofs);
    groups.push_back({{"first_layer", group.first_layer + 1},
                      {"layers", group.end_layer - group.first_layer},
                      {"live_rows", group.rows},
                      {"kernel", group.kernel},
                      {"seconds", group.seconds},
                      {"counted_bytes", group.bytes},
                      {"counted_flops", group.flops},
                      {"flops_per_second", group.flops / group.seconds},
                      {"bound_by", bound.roof},
                      {"share_of_bound", group.point.gflops / bound.gflops}});
    if (bound.doubt != lab::Doubt::none) groups.back()["doubt"] = name_of(bound.doubt);
  }
  return groups;
}

}  // namespace sparseline::report
