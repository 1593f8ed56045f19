#include "io/models/onnx_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/models/onnx_arrays.hpp"

namespace sparseline::io::onnx {
namespace {

// Primes stand in for the sizes that a model leaves open. So its own arithmetic on shapes is
// arithmetic on constants, and a size that came from an open one shows it as a factor.
constexpr std::int64_t kAnyRows = 1009;
constexpr std::int64_t kAnySize = 1013;

}  // namespace

RowShape::RowShape(const std::optional<Shape>& input)
    : sizes_(input.value_or(Shape())), knows_rank_(!sizes_.empty()) {
  if (sizes_.size() > kMaxRank) fail("the input has more than {} dimensions", kMaxRank);
  if (!knows_rank_) sizes_ = {0, 0};
  has_open_sizes_ = std::ranges::count(sizes_, 0) > 0;
  if (sizes_.size() > 1 && sizes_[0] == 0) sizes_[0] = kAnyRows;
  std::ranges::replace(sizes_, 0, kAnySize);
}

bool RowShape::is_open(std::int64_t size) const {
  return has_open_sizes_ && (size % kAnyRows == 0 || size % kAnySize == 0);
}

std::vector<bool> RowShape::open_sizes() const {
  std::vector<bool> open;
  for (const std::int64_t size : sizes_) open.push_back(is_open(size));
  return open;
}

std::string RowShape::text() const {
  std::vector<std::string> words;
  for (const std::int64_t size : sizes_)
    words.push_back(is_open(size) ? "?" : std::to_string(size));
  return fmt::format("[{}]", fmt::join(words, ", "));
}

void RowShape::require_rows() const {
  if (in_columns_)
    fail("the rows are transposed here, as by transA, so it would mix different rows");
}

void RowShape::reshape(Shape sizes) {
  require_rows();
  const std::int64_t count = element_count(sizes_);
  for (std::int64_t& size : sizes) {
    if (size < 0) size = &size == sizes.data() ? kAnyRows : kAnySize;
  }
  if (element_count(sizes) == 0 || (element_count(sizes) != count && !is_open(count)))
    fail("it would change the number of values in the shape {}", text());
  // Before the first product it only says what a row is.
  bool keeps_rows = width_ == 0 || sizes.empty() || width_ % sizes.back() == 0;
  for (std::size_t axes = 0; axes <= sizes.size(); ++axes) {
    keeps_rows = keeps_rows || element_count(std::span(sizes).last(axes)) == width_;
  }
  if (!keeps_rows) fail("it would join values of different rows");
  if (sizes.size() > 2) {
    flattening_ = Flattening::none;
  } else if (sizes_.size() > 2 || !knows_rank_) {
    const bool keeps_first = sizes.size() == 2 && sizes[0] == sizes_[0];
    flattening_ = keeps_first ? Flattening::each_row : Flattening::the_rows;
  }
  sizes_ = std::move(sizes);
  knows_rank_ = true;
}

void RowShape::flip() {
  if (sizes_.size() < 2) return;
  std::swap(sizes_.end()[-1], sizes_.end()[-2]);
  if (sizes_.end()[-1] != 1 && sizes_.end()[-2] != 1) in_columns_ = !in_columns_;
}

void RowShape::transpose(const Shape& order) {
  Shape flipped(order.size());
  std::iota(flipped.begin(), flipped.end(), 0);
  if (order == flipped) return;
  std::swap(flipped.end()[-1], flipped.end()[-2]);
  if (order == flipped) {
    flip();
    return;
  }
  require_rows();
  Shape moved = order;
  std::erase_if(moved, [&](std::int64_t axis) { return sizes_[axis] == 1; });
  if (!std::ranges::is_sorted(moved)) fail("it would reorder the values of the shape {}", text());
  sizes_ = permuted(sizes_, order);
}

void RowShape::multiply(std::int64_t inputs, std::int64_t outputs) {
  require_rows();
  const std::int64_t last = sizes_.empty() ? 0 : sizes_.back();
  // A model that flattens its rows too can only be meant for one at a time.
  const bool may_fit = last > 0 && has_open_sizes_ &&
                       (last % kAnySize == 0 || (width_ == 0 && last == inputs * kAnyRows));
  if (last != inputs && !may_fit)
    fail("it has {} inputs, but is given the shape {}", inputs, text());
  sizes_.back() = width_ = outputs;
}

std::vector<double> RowShape::along_rows(Values operand) {
  Shape sizes = with_rank(sizes_, operand.shape.size());
  Shape own = with_rank(operand.shape, sizes.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (own[axis] != 1 && has_open_sizes_ && sizes[axis] % kAnySize == 0) sizes[axis] = own[axis];
    if (own[axis] == 0 || (own[axis] != 1 && own[axis] != sizes[axis]) ||
        (in_columns_ && own.back() != 1)) {
      fail("its operand has the shape [{}], which does not fit the rows of {}",
           fmt::join(operand.shape, ", "), text());
    }
  }
  sizes_ = sizes;
  if (in_columns_) {
    std::swap(own.end()[-1], own.end()[-2]);
    std::swap(sizes.end()[-1], sizes.end()[-2]);
  }
  const auto first = std::ranges::find_if(own, [](auto size) { return size != 1; }) - own.begin();
  const Shape period(sizes.begin() + first, sizes.end());
  operand.shape.assign(own.begin() + first, own.end());
  if (element_count(period) > kMaxWidth ||
      (period != operand.shape && is_open(element_count(period))))
    fail("its operand varies along {}, whose sizes must be fixed and make a row", text());
  return broadcast(std::move(operand), period).dense;
}

void RowShape::require_row_at(std::int64_t axis, bool and_later) const {
  if (!knows_rank_ && axis >= 0)
    fail("only the last axis is supported, and the input has no shape to tell which that is");
  const auto rest = std::span(sizes_).subspan(axis_within(axis, sizes_.size()));
  const bool is_row = in_columns_
                          ? rest.size() == 2 && !and_later && rest[0] == width_
                          : element_count(rest) == width_ && (and_later || rest[0] == width_);
  if (!is_row) fail("only the last axis is supported, or another that holds just a row");
}

}  // namespace sparseline::io::onnx
