#include "kernels/cpu/sharing.hpp"

#include <algorithm>
#include <utility>

#include "core/numbers.hpp"

namespace sparseline::cpu {
namespace {

constexpr double kHalfBlockShare = 0.7;
constexpr double kFarValueClocks = 1.5;  // For an activation that another core wrote.

double barrier_clocks(const Target& target) { return 2000 + 800.0 * target.threads; }

bool has_heavy_parts(const Pattern& pattern) {
  constexpr std::int64_t kFanOut = 128;
  constexpr std::int64_t kEdges = 1 << 16;
  return pattern.edges >= std::max(kEdges, kFanOut * pattern.inputs);
}

}  // namespace

Outline outline_of(const Problem& problem, std::string description, Layout layout, const Cost& cost,
                   std::vector<Part> parts) {
  const Pattern& pattern = problem.pattern;
  return {std::move(description),  layout, pattern.inputs, pattern.outputs, cost, std::move(parts),
          has_heavy_parts(pattern)};
}

std::string describe(const Outline& kernel, std::int64_t rows, const Target& target) {
  if (kernel.layout == Layout::row_major) return kernel.description + ", FMA";
  const std::string block =
      rows <= kFewRows ? "row by row" : std::to_string(target.width_for(rows)) + " rows a block";
  return kernel.description + ", " + block + ", FMA";
}

int parts_for_threads(std::int64_t work, const Target& target) {
  constexpr std::int64_t kLeastEdges = 8192;
  return static_cast<int>(std::clamp<std::int64_t>(work / kLeastEdges, 1, target.threads));
}

int parts_for_cache(std::int64_t work, const Problem& problem) {
  constexpr std::int64_t kEdgesPerLine = 48;
  const Pattern& pattern = problem.pattern;
  const int parts = parts_for_threads(work, problem.target);
  if (!has_heavy_parts(pattern)) return parts;
  const auto fitting = static_cast<int>(pattern.edges / (kEdgesPerLine * pattern.inputs));
  return round_up(std::max(parts, fitting), parts);
}

std::vector<Part> cut_parts(std::int32_t slots, int count,
                            const std::function<std::int64_t(std::int32_t)>& work_before,
                            int grain) {
  count = std::clamp(count, 1, slots / kTile);
  const std::int64_t work = work_before(slots);
  std::vector<Part> parts;
  for (std::int32_t slot = kTile, first = 0; slot <= slots; slot += kTile) {
    if (slot == slots ||
        (slot % grain == 0 && work_before(slot) * count >= work * (std::ssize(parts) + 1))) {
      parts.push_back({std::exchange(first, slot), slot});
    }
  }
  return parts;
}

bool is_worth_sharing(double clocks, const Target& target) {
  return clocks / target.threads + barrier_clocks(target) < clocks;
}

bool shares_a_row(const Outline& kernel, const Target& target) {
  return is_worth_sharing(kernel.cost.row_clocks, target);
}

Sharing::Sharing(const Target& target)
    : target_(target), clocks_{0, barrier_clocks(target), barrier_clocks(target)} {}

void Sharing::add(const Outline& kernel, std::int64_t rows) {
  const bool few = rows <= kFewRows;
  const std::int64_t blocks = few ? rows : ceil_div(rows, target_.block_rows);
  const double clocks =
      few ? kernel.cost.row_clocks
          : kernel.cost.block_clocks * (2 * rows <= target_.block_rows ? kHalfBlockShare : 1);
  const std::int64_t parts = std::ssize(kernel.parts);
  const double rounds = real(ceil_div(blocks * parts, target_.threads));
  auto& [alone, by_rows, by_outputs] = clocks_;
  alone += real(blocks) * clocks;
  by_rows += real(ceil_div(blocks, target_.threads)) * clocks;
  // Each thread must fetch the lines that the others wrote.
  const double far =
      few ? 0 : kFarValueClocks * real(rows) * (kernel.inputs + kernel.outputs / 2.0);
  by_outputs += barrier_clocks(target_) + far + rounds * clocks / real(parts);
  has_row_major_ = has_row_major_ || kernel.layout == Layout::row_major;
}

Sharing::Kind Sharing::best() const {
  if (has_row_major_) return Kind::by_outputs;
  return static_cast<Kind>(std::ranges::min_element(clocks_) - clocks_.begin());
}

double with_sharing(double even_seconds, const Problem& problem) {
  const Target& target = problem.target;
  const double clocks = even_seconds * target.clock * target.threads;
  const Cost cost{clocks / real(ceil_div(problem.rows, target.block_rows)),
                  clocks / real(problem.rows)};
  std::vector<Part> parts(parts_for_threads(problem.pattern.edges, target));
  Sharing sharing(target);
  sharing.add(outline_of(problem, {}, Layout::blocked, cost, std::move(parts)), problem.rows);
  return sharing.clocks() / target.clock;
}

std::int64_t most_chunk_blocks(std::int64_t block_bytes, std::int64_t block_rows) {
  constexpr std::int64_t kChunkBytes = std::int64_t{2} << 20U;
  constexpr std::int64_t kChunkRows = 128;
  return std::max<std::int64_t>(1, std::min(kChunkRows / block_rows, kChunkBytes / block_bytes));
}

}  // namespace sparseline::cpu
