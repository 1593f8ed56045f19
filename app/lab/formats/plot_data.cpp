// The data files of NERSC's plot_roofline.py and plot_roofline_hierarchical.py.

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "lab/formats/formats.hpp"

namespace sparseline::lab {
namespace {

constexpr std::string_view kBetween = " \t,;";

/// Names are in quotes, which may touch, or are single words.
std::vector<std::string> plot_names(std::string_view text) {
  std::vector<std::string> names;
  for (auto at = text.find_first_not_of(kBetween);
       at != std::string_view::npos && text[at] != '#';) {
    const bool quoted = text[at] == '\'' || text[at] == '"';
    const std::size_t end = quoted ? text.find(text[at], at + 1) : text.find_first_of(kBetween, at);
    if (quoted && end == std::string_view::npos) fail("the line is cut off inside a name");
    at += quoted ? 1 : 0;
    names.emplace_back(text.substr(at, end - at));
    at = end == std::string_view::npos ? end : text.find_first_not_of(kBetween, end + 1);
  }
  return names;
}

/// `separator` is what followed the key. After a space, a comma between digits is a decimal one.
std::vector<double> plot_numbers(std::string_view text, char separator) {
  std::string spaced(text.substr(0, text.find('#')));
  for (std::size_t i = 0; i < spaced.size(); ++i) {
    const bool parts = separator == ',' || i + 1 == spaced.size() || spaced[i + 1] == ' ';
    if (spaced[i] == ';' || spaced[i] == '"' || (spaced[i] == ',' && parts)) spaced[i] = ' ';
  }
  std::vector<double> numbers;
  for (const std::string_view word : io::split_words(spaced))
    numbers.push_back(to_measurement(word));
  return numbers;
}

struct PlotData {
  struct Numbers {
    std::vector<double> values;
    std::int64_t line = 0;
  };

  std::map<std::string, Numbers> numbers;
  std::map<std::string, std::vector<std::string>> names;
  std::vector<std::string> levels;
  std::vector<std::int64_t> ignored;
  std::vector<std::int64_t> repeated;

  void add(std::string_view line, std::int64_t number) {
    const std::size_t end = std::min(line.size(), line.find_first_of(" \t,;='"));
    std::string key = io::lower_case(line.substr(0, end));
    std::erase(key, '"');
    const std::string_view rest =
        line.substr(std::min(line.size(), end + (line.substr(end).starts_with('\'') ? 0 : 1)));
    const bool is_level = key == "ai" || key.starts_with("ai_");
    if (numbers.contains(key) || names.contains(key)) repeated.push_back(number);
    if (is_level && !numbers.contains(key)) levels.push_back(key);
    if (is_level || key == "memroofs" || key == "comproofs" || key == "flops") {
      numbers[key] = {plot_numbers(rest, end < line.size() ? line[end] : ' '), number};
    } else if (key == "mem_roof_names" || key == "comp_roof_names" || key == "labels") {
      names[key] = plot_names(rest);
    } else if (!line.starts_with('#')) {
      ignored.push_back(number);
    }
  }

  std::string name(const std::string& key, std::size_t i, std::string_view otherwise) {
    return i < names[key].size() ? names[key][i] : fmt::format("{} {}", otherwise, i + 1);
  }
};

std::vector<Roof> plot_roofs(PlotData& data, const io::TextFile& file, const std::string& key,
                             const std::string& names_key, std::string_view unnamed) {
  const auto& [rates, line] = data.numbers[key];
  if (data.names[names_key].size() > rates.size()) {
    fail("{}:{}: {} has {} numbers for {} names", file.name(), std::max<std::int64_t>(line, 1), key,
         rates.size(), data.names[names_key].size());
  }
  std::vector<Roof> roofs;
  for (const double rate : rates)
    roofs.push_back({data.name(names_key, roofs.size(), unnamed), rate > 0 ? rate : NAN});
  return roofs;
}

}  // namespace

Roofline read_plot_data(const io::TextFile& file) {
  PlotData data;
  file.for_each_line([&](std::string_view line, std::int64_t number) { data.add(line, number); });
  Roofline roofline{.roofs = {plot_roofs(data, file, "memroofs", "mem_roof_names", "memory"),
                              plot_roofs(data, file, "comproofs", "comp_roof_names", "compute")}};
  std::vector<Roof>& memory = roofline.roofs.memory;
  if (std::ranges::none_of(memory, [](const Roof& roof) { return std::isnan(roof.rate); }))
    std::ranges::stable_sort(memory, std::greater{}, &Roof::rate);
  const auto& [rates, rates_line] = data.numbers["flops"];
  if (!rates.empty() && data.levels.empty())
    fail("{}:{}: FLOPS has no AI to go with it", file.name(), rates_line);
  for (const double rate : rates)
    roofline.points.push_back({data.name("labels", roofline.points.size(), "point"), rate});
  std::ranges::stable_sort(
      data.levels, {}, [](const std::string& key) { return key.starts_with("ai_l") ? key : "~"; });
  for (const std::string& key : data.levels) {
    const auto& [intensities, line] = data.numbers[key];
    std::string level = key == "ai" ? std::string(kMainMemory) : key.substr(3);
    std::ranges::transform(level, level.begin(), [](unsigned char c) { return std::toupper(c); });
    if (key == "ai" && !memory.empty()) level = memory.back().name;
    if (intensities.size() != rates.size()) {
      fail("{}:{}: there are {} intensities, but FLOPS has {} rates", file.name(), line,
           intensities.size(), rates.size());
    }
    for (std::size_t i = 0; i < rates.size(); ++i)
      roofline.points[i].intensities.push_back({level, intensities[i]});
  }
  const auto note = [&](const std::vector<std::int64_t>& lines, std::string_view what) {
    if (lines.empty()) return;
    roofline.notes.push_back(
        fmt::format("{}:{}: {}{}", file.name(), lines[0], what,
                    lines.size() > 1 ? fmt::format(", as do {} more", lines.size() - 1) : ""));
  };
  note(data.ignored, "the line starts with no known key and so counts for nothing");
  note(data.repeated, "the line replaces an earlier one with the same key");
  return roofline;
}

}  // namespace sparseline::lab
