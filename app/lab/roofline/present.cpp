#include "lab/roofline/present.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "output/remarks.hpp"
#include "output/text.hpp"

namespace sparseline::lab {
namespace {

using Style = Column::Style;

std::vector<std::string> levels_of(const Roofline& roofline) {
  std::vector<std::string> levels;
  for (const Point& point : roofline.points) {
    for (const Intensity& intensity : point.intensities) {
      if (std::ranges::count(levels, intensity.level) == 0) levels.push_back(intensity.level);
    }
  }
  return levels;
}

Intensity intensity_at(const std::string& level, const Point& point) {
  const auto found = std::ranges::find(point.intensities, level, &Intensity::level);
  return found == point.intensities.end() ? Intensity{level, NAN} : *found;
}

/// Why a point is not on the chart, or not at every level.
std::optional<std::string> whats_missing(const Point& point) {
  if (std::isnan(point.gflops)) {
    if (!std::isnan(point.flops)) return "the time was not measured";
    return std::isnan(point.seconds) ? "the FLOPs or the time were not measured"
                                     : "the FLOPs were not measured";
  }
  if (!std::isfinite(point.gflops)) return "the time is zero";
  if (point.gflops == 0) return "there was no floating-point work";
  if (point.intensities.empty()) return "the bytes were not measured";
  for (const Intensity& at : point.intensities) {
    if (!std::isnormal(at.flops_per_byte))
      return fmt::format("there is no intensity at {}", at.level);
  }
  return std::nullopt;
}

Sheet roofs_sheet(const Roofline& roofline, std::vector<std::string>& notes) {
  Sheet sheet{"roofs",
              {{"name", "roof", Style::text},
               {"source", "source", Style::text},
               {"gbytes_per_second", "GB/s"},
               {"gflops", "GFLOP/s"},
               {"ridge", "ridge, FLOP/byte"},
               {"spread", "spread", Style::share},
               {"doubt", "doubt", Style::text}}};
  for (const Roofs* roofs : {&roofline.roofs, &roofline.data_sheet}) {
    const std::string source = roofs == &roofline.roofs ? "measured" : "data sheet";
    // A memory's ridge is under the highest compute roof, and a compute roof's over the slowest
    // memory.
    double slowest = NAN;
    const double peak = highest(roofs->compute);
    for (const auto& [name, rate, spread, doubt] : roofs->memory) {
      sheet.rows.push_back({name, source, rate, {}, peak / rate, spread, cell_of(doubt)});
      slowest = std::fmin(slowest, rate);
    }
    for (const auto& [name, rate, spread, doubt] : roofs->compute)
      sheet.rows.push_back({name, source, {}, rate, rate / slowest, spread, cell_of(doubt)});
    for (const auto* some : {&roofs->memory, &roofs->compute}) {
      for (const Roof& roof : *some) {
        if (std::isnan(roof.rate))
          notes.push_back(fmt::format("the roof {} was not measured", roof.name));
      }
    }
  }
  return sheet;
}

Sheet points_sheet(const Roofline& roofline, std::vector<std::string>& notes) {
  constexpr double kNoise = 1.05;
  const auto levels = levels_of(roofline);
  Bounds bounds(roofline.roofs);
  Remarks remarks;
  Sheet sheet{"points",
              {{"name", "kernel", Style::text},
               {"seconds", "time", Style::seconds},
               {"gflops", "GFLOP/s"}}};
  for (const std::string& level : levels) {
    sheet.columns.push_back({"intensity_" + level, "FLOP/" + level + " byte"});
    const std::vector<Roof>& memory = roofline.roofs.memory;
    if (!memory.empty() && roof_of_level(level, memory) == nullptr)
      notes.push_back(fmt::format("no roof is named {}, so it bounds nothing", printable(level)));
  }
  sheet.columns.insert(sheet.columns.end(), {{"bound_gflops", "bound"},
                                             {"bound_by", "by", Style::text},
                                             {"share_of_bound", "reached", Style::share},
                                             {"doubt", "doubt", Style::text}});
  for (const Point& point : roofline.points) {
    auto& row = sheet.rows.emplace_back(std::vector<Cell>{point.name, point.seconds, point.gflops});
    for (const std::string& level : levels)
      row.emplace_back(intensity_at(level, point).flops_per_byte);
    const Bound bound = bounds.of(point);
    row.insert(row.end(),
               {bound.gflops, bound.roof.empty() ? Cell() : bound.roof, point.gflops / bound.gflops,
                cell_of(std::max(point.doubt, bound.doubt))});
    if (point.doubt != Doubt::none) remarks.add(point.name, warning_of(point.doubt));
    if (const auto cause = whats_missing(point)) {
      remarks.add(point.name, "not fully drawn, because " + *cause);
    } else if (point.gflops > kNoise * bound.gflops && bound.doubt == Doubt::none) {
      remarks.add(point.name,
                  fmt::format("above the roof {}; is that the same machine's?", bound.roof));
    }
  }
  std::ranges::copy(remarks.notes(), std::back_inserter(notes));
  return sheet;
}

/// What profilers counted. The terminal shows it where it is all that is known of some point.
Sheet counts_sheet(const Roofline& roofline) {
  const auto levels = levels_of(roofline);
  Sheet sheet{"counts", {{"name", "kernel", Style::text}, {"flops", "FLOPs"}}, {}, false};
  for (const std::string& level : levels)
    sheet.columns.push_back({"bytes_" + level, "through " + level, Style::bytes});
  for (const Point& point : roofline.points) {
    std::vector<Cell> row{point.name, point.flops};
    bool counted = !std::isnan(point.flops);
    for (const std::string& level : levels) {
      const double bytes = intensity_at(level, point).bytes;
      row.emplace_back(bytes);
      counted = counted || !std::isnan(bytes);
    }
    if (!counted) continue;
    sheet.rows.push_back(std::move(row));
    sheet.on_terminal = sheet.on_terminal || !(point.gflops > 0);
  }
  return sheet;
}

/// From a little below every ridge and point to a little above.
Range intensity_range(const Roofline& roofline) {
  double low = NAN;
  double high = NAN;
  const auto include = [&](double intensity) {
    if (!std::isnormal(intensity)) return;
    low = std::fmin(low, intensity);
    high = std::fmax(high, intensity);
  };
  for (const Roofs* roofs : {&roofline.roofs, &roofline.data_sheet}) {
    const double peak = highest(roofs->compute);
    const double bandwidth = highest(roofs->memory);
    for (const Roof& memory : roofs->memory) include(peak / memory.rate);
    for (const Roof& compute : roofs->compute) include(compute.rate / bandwidth);
  }
  for (const Point& point : roofline.points) {
    for (const Intensity& intensity : point.intensities)
      include(point.gflops > 0 ? intensity.flops_per_byte : NAN);
  }
  // The compute roofs need room for their names.
  const double beyond = std::max(8.0, std::pow(high / low, 0.3));
  return std::isnan(low) ? std::pair(0.1, 100.0) : std::pair(low / 8, high * beyond);
}

void draw_roofs(const Roofs& roofs, Range range, bool measured, Chart& chart) {
  const auto [low, high] = range;
  const auto add = [&](const Roof& roof, std::string_view unit, Spot from, Spot to) {
    if (std::isnan(roof.rate) || from.x >= to.x) return;
    const std::string caveat = measured ? name_of(roof.doubt) : "data sheet";
    chart.series.push_back({.name = fmt::format("{}{}: {} {}", printable(roof.name, 22),
                                                caveat.empty() ? "" : " (" + caveat + ")",
                                                plain_number(roof.rate), unit),
                            .spots = {std::move(from), std::move(to)},
                            .line = caveat.empty() ? Series::Line::solid : Series::Line::dashed,
                            .colour = -1,
                            .named_along = true});
  };
  const double peak = highest(roofs.compute);
  const double bandwidth = highest(roofs.memory);
  for (const Roof& roof : roofs.compute)
    add(roof, "GFLOP/s", {std::fmax(low, roof.rate / bandwidth), roof.rate}, {high, roof.rate});
  for (const Roof& roof : roofs.memory) {
    const double end = std::fmin(high, peak / roof.rate);
    add(roof, "GB/s", {low, low * roof.rate}, {end, end * roof.rate});
  }
}

}  // namespace

std::vector<std::string> doubts_about(const Roofs& roofs) {
  Remarks remarks;
  for (const auto* some : {&roofs.memory, &roofs.compute}) {
    for (const Roof& roof : *some) {
      if (roof.doubt != Doubt::none) remarks.add("the roof " + roof.name, warning_of(roof.doubt));
    }
  }
  return remarks.notes();
}

Findings findings_of(const Roofline& roofline) {
  Findings findings{.notes = doubts_about(roofline.roofs)};
  std::ranges::copy(roofline.notes, std::back_inserter(findings.notes));
  if (!roofline.machine.empty()) findings.facts = {{"machine", roofline.machine}};
  findings.sheets = {roofs_sheet(roofline, findings.notes), points_sheet(roofline, findings.notes)};
  if (Sheet counts = counts_sheet(roofline); !counts.rows.empty())
    findings.sheets.push_back(std::move(counts));
  return findings;
}

Chart chart_of(const Roofline& roofline, std::optional<Range> intensities) {
  Chart chart{roofline.machine.empty() ? "Roofline" : "Roofline of " + roofline.machine,
              {"Arithmetic intensity (FLOP/byte)"},
              {"Performance (GFLOP/s)"}};
  const Range range = intensities.value_or(intensity_range(roofline));
  draw_roofs(roofline.roofs, range, true, chart);
  draw_roofs(roofline.data_sheet, range, false, chart);
  const auto levels = levels_of(roofline);
  const auto mark_of = [&](const std::string& level) {
    return static_cast<Mark>(1 + (std::ranges::find(levels, level) - levels.begin()) % 5);
  };
  for (std::size_t i = 0; levels.size() > 1 && i < levels.size(); ++i) {
    chart.series.push_back(
        {"intensity at " + levels[i], {}, Series::Line::none, -1, mark_of(levels[i])});
  }
  for (int number = 0; const Point& point : roofline.points) {
    std::vector<Spot> spots;
    for (const auto& [level, intensity, bytes] : point.intensities) {
      if (std::isnormal(intensity) && std::isnormal(point.gflops))
        spots.push_back({intensity, point.gflops, mark_of(level), "", point.doubt != Doubt::none});
    }
    if (spots.empty()) continue;
    if (point.series.empty()) {
      std::ranges::max_element(spots, {}, &Spot::x)->label = std::to_string(++number);
      chart.series.push_back(
          {point.name, spots, Series::Line::none, number - 1, spots.back().mark, false, number});
    } else if (!chart.series.empty() && chart.series.back().name == point.series) {
      chart.series.back().spots.push_back(spots.back());
    } else {
      chart.series.push_back({point.series, spots, Series::Line::none, -1, spots.back().mark});
    }
  }
  return chart;
}

}  // namespace sparseline::lab
