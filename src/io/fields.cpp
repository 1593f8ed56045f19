#include "io/fields.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>

#include "core/fail.hpp"

namespace sparseline::io {
namespace {

bool starts_comment(char c) { return c == '#' || c == '%'; }

/// A spreadsheet's failed formula, such as #DIV/0! or #WERT!, looks like a comment, but stands
/// where a value should.
std::string_view failed_formula(std::string_view text) {
  if (!text.starts_with('#')) return {};
  const auto in_word = [](unsigned char c) {
    return std::isupper(c) != 0 || c == '/' || c == '0' || c > 127;
  };
  const std::string_view word(text.begin(),
                              std::find_if_not(text.begin() + 1, text.end(), in_word));
  if (word == "#N/A" || word == "#N/D" || word == "#NV") return word;
  const std::string_view rest = text.substr(word.size());
  const bool exclaims = rest.starts_with('!') || rest.starts_with('?');
  return exclaims && word.size() > 1 ? text.substr(0, word.size() + 1) : std::string_view();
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

/// Reads the number that starts at `begin`, if any, and returns its end.
const char* read_number(const char* begin, const char* end, Field& field) {
  constexpr int kExactDigits = 15;
  const char* at = begin;
  std::uint64_t digits = 0;
  for (; at != end && *at >= '0' && *at <= '9'; ++at) digits = 10 * digits + (*at - '0');
  if (at != begin && at - begin <= kExactDigits &&
      (at == end || (*at != '.' && *at != 'e' && *at != 'E'))) {
    field.digits = static_cast<std::int64_t>(digits);
    field.number = static_cast<double>(field.digits);
  } else {
    const auto [stop, error] = fast_float::from_chars(begin, end, field.number);
    at = error == std::errc{} ? stop : begin;
  }
  static_cast<std::string_view&>(field) = {begin, at};
  return at;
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

void unify_line_ends(std::string& text) {
  for (auto at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    text[at] = text[at + 1] == '\n' ? ' ' : '\n';
  }
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

char find_separator(std::string_view line) {
  std::string bare;
  bool in_quotes = false;
  for (const char& c : line) {
    if (c == '"') in_quotes = !in_quotes;
    if (!in_quotes && c == '#' && failed_formula(line.substr(&c - line.data())).empty()) break;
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
  for (const char* at = line.data(); at != end;) {
    if (is_blank(*at)) {
      ++at;
      continue;
    }
    if (starts_comment(*at)) {
      const std::string_view error = failed_formula({at, end});
      if (error.empty()) break;
      fields.push_back({error});
      at = std::min(at + error.size() + 1, end);
      continue;
    }
    const char* const begin = at;
    Field& field = fields.emplace_back();
    at = read_number(begin, end, field);
    if (at == begin || (at != end && !ends_field(*at))) {
      at = std::find_if(*begin == '"' ? std::find(begin + 1, end, '"') : begin, end, ends_field);
      field = {unquoted({begin, at})};
    }
    if (at != end && *at != '#') ++at;
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (quoted && line.substr(at).starts_with("\"\"")) {
      cells.back() += line[at++];
    } else if (line[at] == '"' && (quoted || trimmed(cells.back()).empty())) {
      quoted = !quoted;
    } else if (line[at] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  if (quoted) fail("the row is cut off inside quotes");
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

std::vector<std::string_view> split_words(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = trimmed(line); !line.empty(); line = trimmed(line.substr(words.back().size()))) {
    words.push_back(line.substr(0, line.find_first_of(" \t")));
  }
  return words;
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
