#include "output/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace sparseline {
namespace {

bool starts_character(unsigned char byte) { return (byte & 0xC0U) != 0x80U; }

}  // namespace

std::string printable(std::string_view text, std::size_t longest) {
  using nlohmann::json;
  std::string valid = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
  std::ranges::replace_if(
      valid, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  for (const std::string_view not_in_xml : {"\uFFFE", "\uFFFF"}) {
    for (auto at = valid.find(not_in_xml); at != std::string::npos; at = valid.find(not_in_xml, at))
      valid.replace(at, not_in_xml.size(), "\uFFFD");
  }
  if (character_count(valid) <= longest) return valid;
  std::size_t end = 0;
  for (std::size_t kept = 0; !starts_character(valid[end]) || kept++ + 3 < longest;) ++end;
  return valid.substr(0, end) + "...";
}

std::string told_apart(std::string_view name, std::span<const std::string> others,
                       std::size_t longest) {
  constexpr std::size_t kShortestPiece = 12;
  if (character_count(name) <= longest) return printable(name);
  std::set<std::size_t> forks{0};
  for (const std::string& other : others) {
    if (other != name) forks.insert(std::ranges::mismatch(name, other).in1 - name.begin());
  }
  // The last fork parts it from the name most like it.
  while (forks.size() > std::max<std::size_t>(2, longest / kShortestPiece))
    forks.erase(std::next(forks.begin()));
  const std::size_t piece = (longest - 3 * forks.size()) / forks.size();
  const auto boundary = [&](std::size_t at) {
    while (at < name.size() && !starts_character(name[at])) ++at;
    return std::min(at, name.size());
  };
  std::string kept;
  std::size_t end = 0;
  for (const std::size_t fork : forks) {
    const std::size_t start =
        boundary(std::max(end, std::min(fork - std::min(fork, piece / 2), name.size() - piece)));
    if (start > end) kept += "...";
    end = boundary(start + piece);
    kept += name.substr(start, end - start);
  }
  return printable(end < name.size() ? kept + "..." : kept);
}

std::size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, starts_character);
}

std::string plain_number(double value) {
  const bool whole = std::abs(value) >= 1e3 && std::abs(value) < 1e9;
  return whole ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string short_with_unit(double value, std::string_view unit) {
  const std::string full = with_unit(value, unit);
  return plain_number(std::stod(full)) + full.substr(full.find(' '));
}

}  // namespace sparseline
