#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sparseline::io {

using Fields = std::vector<std::string_view>;

/// The separator that `line` uses. A space stands for any run of spaces and tabs.
char find_separator(std::string_view line);

/// Splits a line into fields without their quotes and padding. A comment, and empty fields at the
/// end, are dropped, so a blank row gives no fields.
void split(std::string_view line, char separator, Fields& fields);

/// Whether a field is written as a number, even one that to_number refuses as ambiguous.
bool looks_numeric(std::string_view field);

/// The value of a few plain digits, or -1. Most fields are that, and this is inlined.
inline std::int64_t plain_digits(std::string_view field) {
  constexpr std::size_t kMostDigits = 15;
  if (field.empty() || field.size() > kMostDigits) return -1;
  std::int64_t value = 0;
  for (const char c : field) {
    if (c < '0' || c > '9') return -1;
    value = 10 * value + (c - '0');
  }
  return value;
}

double parse_number(std::string_view field);
std::int64_t parse_integer(std::string_view field);

/// Reads a number, with a decimal point or comma. Throws an InputError that quotes the field.
inline double to_number(std::string_view field) {
  const std::int64_t value = plain_digits(field);
  return value >= 0 ? static_cast<double>(value) : parse_number(field);
}

/// Reads a whole number, also when it is written as 1.0 or 1.000e+00.
inline std::int64_t to_integer(std::string_view field) {
  const std::int64_t value = plain_digits(field);
  return value >= 0 ? value : parse_integer(field);
}

/// A field as messages show it: in quotes, shortened, with control characters escaped.
std::string shown(std::string_view field);

}  // namespace sparseline::io
