#include "output/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "output/canvas.hpp"
#include "output/text.hpp"

namespace sparseline {
namespace {

constexpr double kLegendStep = 18;
constexpr std::size_t kMostLegendLines = 40;

/// Looking for room takes a while, and no plot has room for more.
constexpr int kMostLabels = 60;

bool is_drawable(const Spot& spot) {
  return std::isnormal(spot.x) && std::isnormal(spot.y) && spot.x > 0 && spot.y > 0;
}

/// The spots that a range on one axis leaves in view, and those at which their line crosses its
/// ends.
std::vector<Spot> spots_in_view(const Series& series, const Axis& axis, double Spot::* along) {
  const auto [low, high] = axis.range.value_or(Range(0, INFINITY));
  std::vector<Spot> spots;
  const Spot* last = nullptr;
  for (const Spot& spot : series.spots) {
    if (!is_drawable(spot)) continue;
    if (low <= spot.*along && spot.*along <= high) spots.push_back(spot);
    const Spot* const before = std::exchange(last, &spot);
    if (before == nullptr || series.line == Series::Line::none) continue;
    for (const double end : {low, high}) {
      if ((before->*along < end) == (spot.*along < end)) continue;
      const double share = std::log(end / before->*along) / std::log(spot.*along / before->*along);
      spots.push_back({before->x * std::pow(spot.x / before->x, share),
                       before->y * std::pow(spot.y / before->y, share)});
    }
  }
  return spots;
}

/// From values to places between two edges of the plot.
class Scale {
 public:
  Scale(const Chart& chart, const Axis& axis, double Spot::* value, double from, double to,
        double margin)
      : from_(from), to_(to), chosen_(axis.range.has_value()), given_ticks_(axis.ticks) {
    const double around_marks = axis.ticks.empty() ? 0.12 : 0.05;
    for (const Series& series : chart.series) {
      for (const Spot& spot : value == &Spot::y ? spots_in_view(series, chart.x, &Spot::x)
                                                : spots_in_view(series, chart.y, &Spot::y)) {
        if (!is_drawable(spot)) continue;
        // Lines may end at the edge, but marks must not sit on it.
        const double room = spot.mark == Mark::none ? margin : around_marks;
        low_ = std::min(low_, std::log10(spot.*value) - room);
        high_ = std::max(high_, std::log10(spot.*value) + room);
        if (value != &Spot::y || spot.error.first <= 0) continue;
        low_ = std::min(low_, std::log10(spot.error.first) - room);
        high_ = std::max(high_, std::log10(spot.error.second) + room);
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    const double short_by = axis.ticks.empty() ? std::max(0.0, 1.2 - (high_ - low_)) : 0;
    low_ -= short_by / 2;
    high_ += short_by / 2;
    if (!axis.range) return;
    low_ = std::log10(axis.range->first);
    high_ = std::log10(axis.range->second);
  }

  double operator()(double value) const {
    return std::lerp(from_, to_, (std::log10(value) - low_) / (high_ - low_));
  }

  /// Powers of ten: not all of them over a wide range, and with 2 and 5 over a narrow one.
  /// They lie at least `room` apart.
  [[nodiscard]] std::vector<double> ticks(double room) const {
    if (!given_ticks_.empty()) return given_ticks(room / 2);
    const double decade = std::abs(to_ - from_) / (high_ - low_);
    const int step = static_cast<int>(std::ceil(room / decade));
    std::vector<double> values;
    for (auto power = static_cast<int>(std::floor(low_)); power <= high_; ++power) {
      for (const double digit : {1, 2, 5}) {
        const double exponent = power + std::log10(digit);
        if (power % step == 0 && (digit == 1 || decade > 3.3 * room) && exponent >= low_ - 1e-9 &&
            exponent <= high_ + 1e-9) {
          values.push_back(digit * std::pow(10, power));
        }
      }
    }
    if (chosen_ && values.size() < 2) return {std::pow(10, low_), std::pow(10, high_)};
    return values;
  }

 private:
  [[nodiscard]] std::vector<double> given_ticks(double room) const {
    std::vector<double> values;
    for (const double value : given_ticks_) {
      if (std::log10(value) < low_ || std::log10(value) > high_) continue;
      if (values.empty() || std::abs((*this)(value) - (*this)(values.back())) >= room)
        values.push_back(value);
    }
    return values;
  }

  double low_ = INFINITY;
  double high_ = -INFINITY;
  double from_;
  double to_;
  bool chosen_;  ///< Such a range may be too narrow for round ticks.
  std::span<const double> given_ticks_;
};

std::string tick_label(double value, const Axis& axis) {
  if (axis.unit.empty()) return value < 1e6 ? plain_number(value) : fmt::format("{:.3g}", value);
  return short_with_unit(value, axis.unit);
}

void draw_axes(const Chart& chart, const Frame& frame, const Scale& x, const Scale& y,
               Canvas& canvas) {
  const auto [left, right, top, bottom] = frame;
  for (const double tick : x.ticks(52)) {
    if (chart.x.whole && tick < 1) continue;
    canvas.add(R"(<path d="M{:.1f} {}V{}" stroke="#e2e2e2"/>)", x(tick), top, bottom);
    canvas.text(x(tick), bottom + 18, tick_label(tick, chart.x), kCentred);
  }
  for (const double tick : y.ticks(36)) {
    if (chart.y.whole && tick < 1) continue;
    canvas.add(R"(<path d="M{} {:.1f}H{}" stroke="#e2e2e2"/>)", left, y(tick), right);
    canvas.text(left - 6, y(tick) + 4, tick_label(tick, chart.y), kRightAligned);
  }
  canvas.add(R"(<path d="M{} {}H{}V{}H{}z" fill="none" stroke="#666666"/>)", left, top, right,
             bottom, left);
  canvas.title(16, top - 14, chart.title);
  canvas.text((left + right) / 2, bottom + 40, xml_text(chart.x.title), kCentred);
  canvas.upright(14, (top + bottom) / 2, xml_text(chart.y.title));
}

/// Entries in as many columns as their names allow.
class Legend {
 public:
  Legend(std::vector<Series> entries, double width) : entries_(std::move(entries)) {
    if (entries_.size() > kMostLegendLines) {
      const std::size_t more = entries_.size() - kMostLegendLines;
      entries_.resize(kMostLegendLines);
      entries_.push_back({fmt::format("and {} more", more), {}, Series::Line::none});
    }
    std::vector<std::string> names;
    for (const Series& entry : entries_) names.push_back(entry.name);
    for (Series& entry : entries_) {
      const std::string number = entry.number > 0 ? fmt::format("{}. ", entry.number) : "";
      const auto room = static_cast<std::size_t>((width - 64) / kCharacterWidth);
      entry.name = number + told_apart(entry.name, names, room - number.size());
      step_ =
          std::max(step_, 48 + kCharacterWidth * static_cast<double>(character_count(entry.name)));
    }
    const auto columns = std::max<std::size_t>(1, static_cast<std::size_t>((width - 20) / step_));
    rows_ = (entries_.size() + columns - 1) / columns;
  }

  [[nodiscard]] double height() const { return kLegendStep * static_cast<double>(rows_); }

  void draw(double top, Canvas& canvas) const {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Series& entry = entries_[i];
      const std::size_t column = i / rows_;
      const double x = 20 + step_ * static_cast<double>(column);
      const double y = top + kLegendStep * static_cast<double>(i % rows_);
      canvas.line(entry, std::vector<Place>{{x, y}, {x + 24, y}});
      canvas.mark(entry.legend_mark, {x + 12, y}, entry, entry.name == kDoubted);
      canvas.text(x + 32, y + 4, xml_text(entry.name));
    }
  }

  static constexpr std::string_view kDoubted = "hollow: not to be trusted";

 private:
  std::vector<Series> entries_;
  double step_ = 48;
  std::size_t rows_ = 0;
};

Legend legend_of(const Chart& chart) {
  std::vector<Series> entries;
  for (const Series& series : chart.series) {
    if (std::ranges::any_of(series.spots, &Spot::doubted) &&
        (entries.empty() || entries[0].name != Legend::kDoubted)) {
      entries.insert(entries.begin(),
                     {std::string(Legend::kDoubted), {}, Series::Line::none, -1, Mark::circle});
    }
    if (!series.name.empty() && !series.named_along) entries.push_back(series);
  }
  return {std::move(entries), chart.width};
}

/// The lines and marks of a chart, at their places.
class Plot {
 public:
  Plot(const Chart& chart, const Frame& frame)
      : chart_(chart),
        frame_(frame),
        x_(chart, chart.x, &Spot::x, frame.left, frame.right, 0),
        y_(chart, chart.y, &Spot::y, frame.bottom, frame.top, 0.22) {}

  void draw(Canvas& canvas) const {
    draw_axes(chart_, frame_, x_, y_, canvas);
    // An inner picture cuts off what lies outside it.
    const bool cut = chart_.x.range || chart_.y.range;
    if (cut) {
      canvas.add(R"(<svg x="{0}" y="{1}" width="{2}" height="{3}" viewBox="{0} {1} {2} {3}">)",
                 frame_.left, frame_.top, frame_.right - frame_.left, frame_.bottom - frame_.top);
    }
    for (const Series& series : chart_.series) canvas.line(series, places_of(series));
    if (cut) canvas.add("</svg>");
    int outside = 0;
    for (const Series& series : chart_.series) {
      for (const Spot& spot : series.spots) {
        const Mark mark = spot.doubted ? std::max(spot.mark, Mark::circle) : spot.mark;
        if (mark == Mark::none || !is_drawable(spot)) continue;
        if (frame_.holds(place_of(spot))) {
          if (spot.error.first > 0) draw_error(spot, series, canvas);
          canvas.mark(mark, place_of(spot), series, spot.doubted);
        } else {
          ++outside;
        }
      }
    }
    if (outside > 0) {
      canvas.text(frame_.right, frame_.top - 3, fmt::format("{} outside the axes", outside),
                  fmt::format(R"({} font-size="10")", kRightAligned));
    }
  }

  /// Returns the series for whose names there was no room.
  std::vector<std::size_t> label(Canvas& canvas) const {
    int tries_left = kMostLabels;
    for (const Series& series : chart_.series) {
      for (const Spot& spot : series.spots) {
        if (!spot.label.empty() && is_drawable(spot) && frame_.holds(place_of(spot)) &&
            --tries_left >= 0)
          canvas.label_beside(place_of(spot), spot.label, series);
      }
    }
    std::vector<std::size_t> unnamed;
    for (std::size_t i = 0; i < chart_.series.size(); ++i) {
      const Series& series = chart_.series[i];
      const auto places = places_of(series);
      if (series.named_along &&
          (places.size() < 2 || !canvas.label_along(places.front(), places.back(), series)))
        unnamed.push_back(i);
    }
    return unnamed;
  }

 private:
  void draw_error(const Spot& spot, const Series& series, Canvas& canvas) const {
    const auto within_frame = [&](double y) {
      return std::clamp(y_(y), frame_.top, frame_.bottom);
    };
    canvas.add(R"(<path class="error" d="M{:.1f} {:.1f}h14m-7 0V{:.1f}m-7 0h14" stroke="{}"/>)",
               x_(spot.x) - 7, within_frame(spot.error.first), within_frame(spot.error.second),
               colour_at(series.colour));
  }

  [[nodiscard]] Place place_of(const Spot& spot) const { return {x_(spot.x), y_(spot.y)}; }

  [[nodiscard]] std::vector<Place> places_of(const Series& series) const {
    std::vector<Place> places;
    for (const Spot& spot : series.spots) {
      if (is_drawable(spot)) places.push_back(place_of(spot));
    }
    return places;
  }

  const Chart& chart_;
  Frame frame_;
  Scale x_;
  Scale y_;
};

}  // namespace

Drawing draw(Chart chart) {
  constexpr double kAxisHeight = 56;
  constexpr double kLeastHeight = 110;
  const double top = chart.title.empty() ? 16 : 40;
  // In the legend, only a colour tells lines apart.
  const auto name_in_legend = [&](std::size_t i) {
    if (std::exchange(chart.series[i].named_along, false))
      chart.series[i].colour = static_cast<int>(i);
  };
  if (std::ranges::count_if(chart.series, &Series::named_along) > kMostLabels) {
    for (std::size_t i = 0; i < chart.series.size(); ++i) name_in_legend(i);
  }
  while (true) {
    const Legend legend = legend_of(chart);
    const double bottom =
        chart.height != 0 ? chart.height - kAxisHeight - legend.height() : top + 0.56 * chart.width;
    const Frame frame{72, std::round(chart.width - 25), top,
                      std::round(std::max(bottom, top + kLeastHeight))};
    Canvas canvas(frame);
    canvas.width = chart.width;
    const Plot plot(chart, frame);
    plot.draw(canvas);
    const auto unnamed = plot.label(canvas);
    if (unnamed.empty()) {
      legend.draw(frame.bottom + kAxisHeight + 4, canvas);
      return {chart.width, frame.bottom + kAxisHeight + legend.height(), std::move(canvas.body)};
    }
    std::ranges::for_each(unnamed, name_in_legend);
  }
}

}  // namespace sparseline
