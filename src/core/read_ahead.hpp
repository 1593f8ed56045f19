#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace sparseline {

/// The processor does not foresee a read beyond a page, so one pass through a mapped file would
/// wait at each. Such passes ask for what lies this far ahead.
inline constexpr int kReadAheadBytes = 4096;

/// For a pass that is about to read these values.
template <class T>
void read_ahead(const T* values, std::size_t count) {
  constexpr std::size_t kLineBytes = 64;
  // A pointer may not go beyond its array.
  const std::uintptr_t ahead = std::bit_cast<std::uintptr_t>(values) + kReadAheadBytes;
  for (std::size_t at = 0; at < count * sizeof(T); at += kLineBytes) {
    __builtin_prefetch(std::bit_cast<const void*>(ahead + at), 0, 2);
  }
}

/// Calls visit(i) for those places in the arrays, in loops that can be vectorized.
void for_each_reading_ahead(std::size_t begin, std::size_t end, const auto& visit,
                            const auto*... arrays) {
  constexpr std::size_t kStretch = 128;
  for (; begin < end; begin += kStretch) {
    (read_ahead(arrays + begin, kStretch), ...);
    for (std::size_t i = begin, last = std::min(end, begin + kStretch); i < last; ++i) visit(i);
  }
}

}  // namespace sparseline
