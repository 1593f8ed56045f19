#include "output/layout.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "io/fields.hpp"
#include "output/text.hpp"

namespace sparseline {

Drawing tiled(std::span<const Drawing> drawings, std::size_t columns) {
  double step = 0;
  for (const Drawing& one : drawings) step = std::max(step, one.width);
  Drawing all{step * static_cast<double>(std::min(columns, drawings.size()))};
  double top = 0;
  for (std::size_t i = 0; i < drawings.size(); ++i) {
    if (i % columns == 0) top = all.height;
    all.add("<g transform=\"translate({:.0f} {:.0f})\">\n{}</g>",
            step * static_cast<double>(i % columns), top, drawings[i].body);
    all.height = std::max(all.height, top + drawings[i].height);
  }
  return all;
}

Drawing gallery(std::span<const Drawing> drawings, const std::string& heading) {
  Drawing all{430, 40};
  if (drawings.empty()) {
    all.text(10, 24, "Nothing was measured.");
  } else {
    const Drawing column = tiled(drawings, 1);
    all = tiled(drawings,
                static_cast<std::size_t>(std::ceil(std::sqrt(column.height / column.width))));
  }
  if (heading.empty()) return all;
  Drawing top{all.width, 32};
  top.title(16, 24, heading);
  return tiled(std::array{top, all}, 1);
}

Drawing caption_of(std::span<const std::string> notes, double width) {
  constexpr std::size_t kMostNotes = 6;
  constexpr std::size_t kLongestNote = 300;
  const auto room = static_cast<std::size_t>((width - 32) / kCharacterWidth);
  Drawing caption{width};
  const auto add_line = [&](const std::string& words) {
    caption.text(16, caption.height + 12, xml_text(words, room), R"(fill="#8a3c00")");
    caption.height += 16;
  };
  for (const std::string& whole : notes.first(std::min(notes.size(), kMostNotes))) {
    const std::string note = printable(whole, kLongestNote);
    std::string line = "Note:";
    for (const std::string_view word : io::split_words(note)) {
      if (character_count(line) + 1 + character_count(word) > room)
        add_line(std::exchange(line, ""));
      line.append(line.empty() ? "" : " ").append(word);
    }
    add_line(line);
  }
  if (notes.size() > kMostNotes)
    add_line(fmt::format("The command printed {} more.", notes.size() - kMostNotes));
  if (!notes.empty()) caption.height += 8;
  return caption;
}

Drawing small_print(std::span<const std::pair<std::string, std::string>> facts, double width) {
  constexpr double kSmallWidth = 5.5;
  const auto room = static_cast<std::size_t>((width - 80) / kSmallWidth);
  Drawing print{width, 4};
  const auto add = [&](double x, std::string_view words) {
    print.text(x, print.height + 9, xml_text(words), R"(font-size="9" fill="#595959")");
  };
  for (const auto& [label, fact] : facts) {
    add(16, label);
    // A hash stands last, so a long text loses its start.
    const std::string whole = printable(fact);
    add(66, whole.size() <= room ? whole : "..." + whole.substr(whole.size() - room + 3));
    print.height += 12;
  }
  print.height += 6;
  return print;
}

}  // namespace sparseline
