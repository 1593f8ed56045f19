#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/units.hpp"

namespace sparseline {

/// Valid UTF-8 that XML allows, with no control characters, and at most `longest` characters.
std::string printable(std::string_view text, std::size_t longest = std::string::npos);

/// The same for one of a few names, keeping the places at which it parts from the others.
std::string told_apart(std::string_view name, std::span<const std::string> others,
                       std::size_t longest);

std::size_t character_count(std::string_view text);

/// Four significant digits or a whole number, with an exponent only if it is very small or large.
std::string plain_number(double value);

/// As with_unit(), without trailing zeros: "10 MB".
std::string short_with_unit(double value, std::string_view unit);

}  // namespace sparseline
