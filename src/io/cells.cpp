#include "io/cells.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/fields.hpp"

namespace sparseline::io {

Cells::Cells(std::string_view line, std::optional<char> separator)
    : separator_(separator ? *separator : find_separator(line)) {
  // Names hold spaces, so only tabs can part them.
  cells_ = split_cells(line, separator_ == ' ' ? '\t' : separator_);
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
}

std::size_t Cells::find(std::string_view lower) const {
  const auto matches = [&](const std::string& cell) {
    return cell.size() == lower.size() && lower_case(cell) == lower;
  };
  return std::ranges::find_if(cells_, matches) - cells_.begin();
}

std::string Row::text(std::string_view column) const {
  if (!has(column)) fail("the header has no column {}", shown(column));
  const std::size_t place = header_.find(column);
  if (place >= cells_.size()) fail("the row is cut off before {}", shown(header_[place]));
  return std::string(cells_[place]);
}

double Row::number(std::string_view column) const {
  std::string cell = text(column);
  if (decimal_comma_) std::ranges::replace(cell, ',', '.');
  return within(header_[header_.find(column)], [&] { return parse_number(cell); });
}

std::int64_t Row::integer(std::string_view column) const {
  const std::string cell = text(column);
  return within(header_[header_.find(column)], [&] { return parse_integer(cell); });
}

Cells ColumnNames::cells(std::string_view line) const {
  Cells cells(line, separator_);
  if (cells.size() > names_.size()) {
    fail("the row has {} cells, but the header has {}", cells.size(), names_.size());
  }
  return cells;
}

}  // namespace sparseline::io
