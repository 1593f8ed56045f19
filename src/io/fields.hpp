#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sparseline::io {

/// The text of a field. Splitting reads plain numbers on its way, which most fields are.
struct Field : std::string_view {
  std::int64_t digits = -1;  ///< The value, if the text is only a few digits.
  double number = NAN;       ///< The value, if that is known.
};

using Fields = std::vector<Field>;

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kNotText =
    "this is not UTF-8 text (it holds zero bytes, as UTF-16 and binary files do)";

/// Makes every line end with one line feed. A carriage return before one becomes padding.
void unify_line_ends(std::string& text);

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

/// Without spaces and tabs at its ends.
std::string_view trimmed(std::string_view text);

std::string lower_case(std::string_view text);

/// The separator that `line` uses. A space stands for any run of spaces and tabs.
char find_separator(std::string_view line);

/// Splits a line into fields without their quotes and padding. A comment, and empty fields at the
/// end, are dropped, so a blank row gives no fields.
void split(std::string_view line, char separator, Fields& fields);

/// Splits a row of CSV that holds text: it has no comments, and every cell is kept. Throws if a
/// quote is not closed.
std::vector<std::string> split_cells(std::string_view line, char separator);

/// The parts between spaces and tabs.
std::vector<std::string_view> split_words(std::string_view line);

/// Whether a field is written as a number, even one that to_number refuses as ambiguous.
bool looks_numeric(std::string_view field);

double parse_number(std::string_view field);
std::int64_t parse_integer(std::string_view field);

/// Reads a number, with a decimal point or comma. Throws an InputError that quotes the field.
inline double to_number(const Field& field) {
  return std::isnan(field.number) ? parse_number(field) : field.number;
}

/// Reads a whole number, also when it is written as 1.0 or 1.000e+00.
inline std::int64_t to_integer(const Field& field) {
  return field.digits >= 0 ? field.digits : parse_integer(field);
}

/// A field as messages show it: in quotes, shortened, with control characters escaped.
std::string shown(std::string_view field);

}  // namespace sparseline::io
