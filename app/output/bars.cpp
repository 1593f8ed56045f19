#include "output/bars.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "output/text.hpp"

namespace sparseline {
namespace {

/// From 0, with a tick about every 80 pixels at a round value.
void draw_scale(const std::string& title, double left, double length, double most,
                Drawing& drawing) {
  const double rough = most * 80 / length;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  double step = power;
  for (const double digit : {2, 5, 10}) {
    if (step < 0.7 * rough) step = digit * power;
  }
  const double y = drawing.height + 4;
  drawing.add(R"(<path d="M{:.0f} {:.0f}h{:.0f}" stroke="#666666"/>)", left, y, length);
  for (int i = 0; i * step <= most; ++i) {
    const double x = left + i * step / most * length;
    drawing.add(R"(<path d="M{:.1f} {:.0f}v4" stroke="#666666"/>)", x, y);
    drawing.text(x, y + 17, short_with_unit(i * step, ""), kCentred);
  }
  drawing.text(left + length / 2, y + 36, xml_text(title), kCentred);
  drawing.height += 46;
}

}  // namespace

Drawing draw(const Bars& bars) {
  constexpr double kStep = 22;
  constexpr double kLeastLength = 120;
  constexpr std::size_t kLongest = 44;
  const auto words_of = [&](const Bars::Bar& bar) {
    return with_unit(bar.value, bars.unit) + (bar.remark.empty() ? "" : ", " + bar.remark);
  };
  const auto room_for = [](const std::string& words) {
    return 16 + kCharacterWidth * static_cast<double>(character_count(printable(words, kLongest)));
  };
  double left = 0;
  double right = 0;
  double most = 0;
  for (const Bars::Bar& bar : bars.bars) {
    left = std::max(left, room_for(bar.name));
    if (!std::isnan(bar.value)) right = std::max(right, room_for(words_of(bar)));
    most = std::fmax(most, std::fmax(bar.value, bar.error.second));
  }
  const double room = std::max(kLeastLength, bars.width - left - right);
  const auto length_of = [&](double value) { return value > 0 ? value / most * room : 0; };
  Drawing drawing{left + room + right, bars.title.empty() ? 4.0 : 36.0};
  const auto characters_in = [](double width) {
    return static_cast<std::size_t>(width / kCharacterWidth);
  };
  if (!bars.title.empty()) drawing.title(10, 24, bars.title);
  for (const Bars::Bar& bar : bars.bars) {
    if (!bar.heading.empty()) {
      drawing.text(16, drawing.height + 20,
                   xml_text(bar.heading, characters_in(drawing.width - 40)),
                   R"(font-weight="bold")");
      drawing.height += 28;
    }
    const double y = std::exchange(drawing.height, drawing.height + kStep);
    drawing.text(left - 6, y + 14, xml_text(bar.name, kLongest), kRightAligned);
    if (std::isnan(bar.value)) {
      drawing.text(left + 6, y + 14, xml_text(bar.remark, characters_in(room + right)));
      continue;
    }
    drawing.add(R"(<rect x="{:.0f}" y="{:.0f}" width="{:.1f}" height="{}" fill="{}"/>)", left,
                y + 1, std::max(1.0, length_of(bar.value)), kStep - 4, colour_at(bar.colour));
    const auto [low, high] = bar.error;
    if (low > 0) {
      drawing.add(R"(<path class="error" d="M{:.1f} {:.0f}v10m0-5H{:.1f}m0-5v10" stroke="black"/>)",
                  left + length_of(low), y + 5, left + length_of(high));
    }
    drawing.text(left + length_of(std::max(bar.value, high)) + 6, y + 14, xml_text(words_of(bar)));
  }
  if (!bars.axis.empty() && most > 0) draw_scale(bars.axis, left, room, most, drawing);
  drawing.height += 6;
  return drawing;
}

Drawing draw(const Histogram& histogram) {
  constexpr double kLeft = 72;
  constexpr double kWidth = 333;
  constexpr double kBottom = 170;
  constexpr double kHeight = 155;
  Drawing drawing{430, kBottom + 50};
  const std::int64_t most = std::max<std::int64_t>(1, std::ranges::max(histogram.counts));
  const double step = kWidth / static_cast<double>(histogram.counts.size());
  for (double x = kLeft; const std::int64_t count : histogram.counts) {
    const double height = kHeight * static_cast<double>(count) / static_cast<double>(most);
    drawing.add(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)",
                x + 0.5, kBottom - height, step - 1, height, colour_at(0));
    x += step;
  }
  drawing.add(R"(<path d="M{} {}V{}h{}" fill="none" stroke="#666666"/>)", kLeft, kBottom - kHeight,
              kBottom, kWidth);
  drawing.text(kLeft - 6, kBottom + 4, "0", kRightAligned);
  drawing.text(kLeft - 6, kBottom - kHeight + 4, std::to_string(most), kRightAligned);
  drawing.text(kLeft, kBottom + 18, "1");
  drawing.text(kLeft + kWidth, kBottom + 18, std::to_string(histogram.last), kRightAligned);
  drawing.text(kLeft + kWidth / 2, kBottom + 38, xml_text(histogram.x_title), kCentred);
  drawing.upright(14, kBottom - kHeight / 2, xml_text(histogram.y_title));
  return drawing;
}

}  // namespace sparseline
