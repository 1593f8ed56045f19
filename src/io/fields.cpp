#include "io/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include "core/fail.hpp"

namespace sparseline::io {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool starts_comment(char c) { return c == '#' || c == '%'; }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view unquoted(std::string_view field) {
  field = trimmed(field);
  const bool quoted = field.size() >= 2 && field.front() == '"' && field.back() == '"';
  return quoted ? trimmed(field.substr(1, field.size() - 2)) : field;
}

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  T value{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

std::optional<double> parse_decimal_comma(std::string_view field) {
  std::string text(field);
  std::ranges::replace(text, ',', '.');
  return parse_whole<double>(text);
}

/// Whether the comma in a number could as well group thousands, as in 1,024.
bool may_group_thousands(std::string_view field) {
  if (field.starts_with('-') || field.starts_with('+')) field.remove_prefix(1);
  const std::size_t comma = field.find(',');
  return comma >= 1 && comma <= 3 && field[0] != '0' && field.size() == comma + 4 &&
         field.find_first_of("eE") == std::string_view::npos;
}

}  // namespace

char find_separator(std::string_view line) {
  std::string bare;
  bool in_quotes = false;
  for (const char c : line) {
    if (c == '"') in_quotes = !in_quotes;
    if (!in_quotes && c == '#') break;
    if (!in_quotes) bare += c;
  }
  const auto has = [text = trimmed(bare)](std::string_view mark) {
    return text.find(mark) != std::string_view::npos;
  };
  if (has(";")) return ';';
  if (has("|")) return '|';
  // Between tabs, a comma belongs to a number.
  return has(",") && (!has("\t") || has(",\t")) ? ',' : ' ';
}

void split(std::string_view line, char separator, Fields& fields) {
  fields.clear();
  const char* const end = line.data() + line.size();
  const auto ends_field = [separator](char c) {
    return separator == ' ' ? is_blank(c) : c == separator || c == '#';
  };
  for (const char* at = line.data();;) {
    while (at != end && is_blank(*at)) ++at;
    if (at == end || starts_comment(*at)) break;
    const char* const begin = at;
    if (*at == '"') at = std::find(at + 1, end, '"');
    while (at != end && !ends_field(*at)) ++at;
    std::string_view& field = fields.emplace_back(begin, at - begin);
    if (separator != ' ' || *begin == '"') field = unquoted(field);
    if (at != end && *at == separator) ++at;
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

bool looks_numeric(std::string_view field) { return parse_decimal_comma(field).has_value(); }

double parse_number(std::string_view field) {
  if (const auto value = parse_whole<double>(field)) return *value;
  if (field.empty()) fail("a field is empty");
  const auto value = parse_decimal_comma(field);
  if (!value) fail("{} is not a number", shown(field));
  if (may_group_thousands(field)) {
    fail("{} is ambiguous: write decimals with a point, and thousands with no separator",
         shown(field));
  }
  return *value;
}

std::int64_t parse_integer(std::string_view field) {
  if (const auto value = parse_whole<std::int64_t>(field)) return *value;
  const double value = parse_number(field);
  if (value != std::floor(value)) fail("{} is not a whole number", shown(field));
  if (std::abs(value) > 0x1p53) fail("{} is too large", shown(field));
  // A spreadsheet in some countries writes 1000 as 1.000.
  std::string grouped(field);
  std::ranges::replace(grouped, '.', ',');
  if (may_group_thousands(grouped)) {
    fail("{} is ambiguous: write whole numbers with no separator", shown(field));
  }
  return static_cast<std::int64_t>(value);
}

std::string shown(std::string_view field) {
  constexpr std::size_t kLongest = 40;
  return fmt::format("{:?}{}", field.substr(0, kLongest), field.size() > kLongest ? "..." : "");
}

}  // namespace sparseline::io
