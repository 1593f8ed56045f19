#include "report/rates.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "output/text.hpp"

namespace sparseline::report {
namespace {

using Comparable = std::vector<const Measurement*>;

/// By case and device, in the order in which each first appears.
std::vector<Comparable> comparable_groups(std::span<const Measurement> measurements) {
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  std::vector<Comparable> groups;
  for (const Measurement& one : measurements) {
    // One network may lie in two files, and two networks may have one name.
    const std::pair key(one.work_hash.empty() ? one.work : one.work_hash, one.hardware);
    const auto [found, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[found->second].push_back(&one);
  }
  return groups;
}

std::string heading_of(const Measurement& one) { return one.work + ", on " + one.hardware; }

Spot spot_of(const Measurement& one) {
  constexpr double kBillion = 1e9;
  const auto [low, high] = one.rate_error;
  return {.x = static_cast<double>(one.ranks) * static_cast<double>(one.on_cpu ? one.threads : 1),
          .y = one.rate / kBillion,
          .doubted = one.doubt != lab::Doubt::none,
          .error = {low / kBillion, high / kBillion}};
}

/// For each engine, a line over the threads of one process, and one over the ranks for each
/// number of threads that a rank had. A run of one process lies on both.
std::vector<Series> scaling_lines(const Comparable& group) {
  std::vector<Series> lines;
  std::map<std::string, std::size_t> places;
  const auto add = [&](const std::string& name, const Measurement& one) {
    const auto [found, is_new] = places.try_emplace(name, lines.size());
    if (is_new) lines.push_back({name});
    lines[found->second].spots.push_back(spot_of(one));
  };
  std::set<std::pair<std::string, std::int64_t>> with_ranks;
  for (const Measurement* one : group) {
    if (one->ranks > 1) with_ranks.emplace(one->engine, one->threads);
  }
  for (const Measurement* one : group) {
    if (std::isnan(one->rate)) continue;
    if (!one->on_cpu) {
      add(one->engine, *one);
      continue;
    }
    if (one->ranks == 1) add(one->engine + ", one process", *one);
    if (with_ranks.contains({one->engine, one->threads})) {
      add(fmt::format("{}, ranks of {} thread{}", one->engine, one->threads,
                      one->threads == 1 ? "" : "s"),
          *one);
    }
  }
  return lines;
}

std::optional<Chart> scaling_chart(const Comparable& group) {
  const Measurement& first = *group.front();
  Chart chart{first.work,
              {(first.on_cpu ? "Threads in all, on " : "Ranks, on ") + first.hardware},
              {"Rate (billion edges a second)"},
              scaling_lines(group)};
  std::set<double> counts;
  for (int colour = 0; Series& line : chart.series) {
    std::ranges::stable_sort(line.spots, {}, &Spot::x);
    line.legend_mark = static_cast<Mark>(1 + colour % 5);
    line.colour = colour++;
    for (Spot& spot : line.spots) {
      spot.mark = line.legend_mark;
      counts.insert(spot.x);
    }
  }
  if (counts.size() < 2) return std::nullopt;
  chart.x.ticks.assign(counts.begin(), counts.end());
  const Spot& start = chart.series.front().spots.front();
  const auto ideal_at = [&](double count) { return Spot{count, start.y * count / start.x}; };
  Series ideal{"perfect scaling",
               {ideal_at(*counts.begin()), ideal_at(*counts.rbegin())},
               Series::Line::dashed,
               -1};
  chart.series.push_back(std::move(ideal));
  return chart;
}

}  // namespace

Bars rate_bars(std::span<const Measurement> measurements) {
  Bars bars{.title = "", .unit = "edges/s", .axis = "Rate (edges a second)"};
  if (std::ranges::any_of(measurements, [](const auto& one) { return one.rate_error.first > 0; }))
    bars.axis += ", with quartiles";
  for (const Comparable& group : comparable_groups(measurements)) {
    for (const Measurement* one : group) {
      std::string remark = std::isnan(one->rate) ? one->verdict : with_unit(one->seconds, "s");
      if (one->doubt != lab::Doubt::none) remark += " (" + name_of(one->doubt) + ")";
      bars.bars.push_back({one->label(), one->rate, remark,
                           one->engine.starts_with("sparseline") ? 0 : -1, one->rate_error,
                           one == group.front() ? heading_of(*one) : ""});
    }
  }
  return bars;
}

std::vector<Chart> scaling_charts(std::span<const Measurement> measurements) {
  std::vector<Chart> charts;
  for (const Comparable& group : comparable_groups(measurements)) {
    if (auto chart = scaling_chart(group)) charts.push_back(std::move(*chart));
  }
  return charts;
}

}  // namespace sparseline::report
