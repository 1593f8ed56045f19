#include "summary.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sparseline::ort {
namespace {

struct TypeFacts {
  const char* name;
  std::size_t bytes;
};

TypeFacts facts_of(DataType type) {
  switch (type) {
    case kFloat:
      return {"fp32", 4};
    case kHalf:
      return {"fp16", 2};
    case kInt8:
      return {"int8", 1};
    default:
      return {"uint8", 1};
  }
}

std::string size_text(std::size_t bytes) {
  const auto count = static_cast<double>(bytes);
  return count < 1e6 ? fmt::format("{:.0f} kB", count / 1e3)
                     : fmt::format("{:.1f} MB", count / 1e6);
}

}  // namespace

void Summary::add(Node node, const Weight* weight, const Verdict& verdict) {
  Entry& entry = entries_.emplace_back();
  auto& [name, shape, type, zeros, bytes, outcome] = entry.line;
  name = node.GetName().empty() ? output_of(node).GetName() : node.GetName();
  outcome = (verdict.layer ? "taken: " : "left: ") + verdict.why;
  if (weight == nullptr) return;
  shape = fmt::format("{} -> {}", weight->inputs(), weight->outputs());
  type = facts_of(weight->values.type).name;
  zeros = fmt::format("{:.1f}%", 100 * verdict.zeros);
  if (!verdict.layer) return;
  entry.is_taken = true;
  bytes = verdict.is_shared ? "shared" : size_text(verdict.layer->bytes());
  if (verdict.is_shared) return;
  entry.packed_bytes = verdict.layer->bytes();
  entry.dense_bytes = weight->values.size() * facts_of(weight->values.type).bytes;
}

void Summary::keep_taken(std::size_t count) {
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && count > 0; ++entry) {
    entry->is_kept = entry->is_taken;
    count -= entry->is_taken ? 1 : 0;
  }
}

void Summary::forget_the_rest() {
  std::erase_if(entries_, [](const Entry& entry) { return !entry.is_kept; });
}

std::string Summary::text() const {
  if (entries_.empty()) return "The model has no product with a constant weight.";
  std::vector<Line> table{{"Node", "Shape", "Type", "Zeros", "Packed", "Outcome"}};
  std::size_t taken = 0;
  std::size_t packed_bytes = 0;
  std::size_t dense_bytes = 0;
  for (const Entry& entry : entries_) {
    table.push_back(entry.line);
    taken += entry.is_taken ? 1 : 0;
    packed_bytes += entry.packed_bytes;
    dense_bytes += entry.dense_bytes;
  }
  std::array<std::size_t, std::tuple_size_v<Line>> widths{};
  for (const Line& line : table) {
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const auto& [name, shape, type, zeros, bytes, outcome] : table) {
    text += fmt::format("{:<{}}  {:<{}}  {:<{}}  {:>{}}  {:>{}}  {}\n", name, widths[0], shape,
                        widths[1], type, widths[2], zeros, widths[3], bytes, widths[4], outcome);
  }
  text += fmt::format("Sparseline took {} of {} products", taken, entries_.size());
  if (taken == 0) return text + ".";
  return text + fmt::format(". Their weights take {}, in place of {}.", size_text(packed_bytes),
                            size_text(dense_bytes));
}

}  // namespace sparseline::ort
