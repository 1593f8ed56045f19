#pragma once

// How threads share the work of the CPU's kernels.

#include <array>
#include <functional>

#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu {

Outline outline_of(const Problem& problem, std::string description, Layout layout, const Cost& cost,
                   std::vector<Part> parts);

/// For people: the kernel, as it runs on this many rows.
std::string describe(const Outline& kernel, std::int64_t rows, const Target& target);

/// One for every thread, unless that makes them too small to be worth handing out. `work` counts in
/// edges.
int parts_for_threads(std::int64_t work, const Target& target);

/// The same, or more if the parts are heavy, so that each one's weights stay in the cache.
int parts_for_cache(std::int64_t work, const Problem& problem);

/// About `count` parts with equal shares of the work. work_before(slot) ascends. Each starts at a
/// multiple of `grain`.
std::vector<Part> cut_parts(std::int32_t slots, int count,
                            const std::function<std::int64_t(std::int32_t)>& work_before,
                            int grain = kTile);

/// Whether work that takes one thread so many clocks is done sooner by all.
bool is_worth_sharing(double clocks, const Target& target);

/// Whether even a single row is worth all the threads.
bool shares_a_row(const Outline& kernel, const Target& target);

/// The clocks that some kernels take in each way of using the threads.
class Sharing {
 public:
  enum class Kind : std::uint8_t { none, by_rows, by_outputs };

  explicit Sharing(const Target& target);

  void add(const Outline& kernel, std::int64_t rows);

  /// Row-major kernels need the rows of all threads together, and so are shared by outputs.
  [[nodiscard]] Kind best() const;
  [[nodiscard]] double clocks() const { return clocks_[static_cast<int>(best())]; }

 private:
  const Target& target_;
  std::array<double, 3> clocks_;
  bool has_row_major_ = false;
};

/// A family's estimate counts on all threads sharing the work evenly. This adds what they lose.
double with_sharing(double even_seconds, const Problem& problem);

/// The most blocks of this many bytes that one thread should take through a layer together.
std::int64_t most_chunk_blocks(std::int64_t block_bytes, std::int64_t block_rows);

}  // namespace sparseline::cpu
