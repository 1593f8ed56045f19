#pragma once

#include "core/read_ahead.hpp"

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST sparseline::kReadAheadBytes
#include <xxhash.h>

#include <cstdint>
#include <ranges>

namespace sparseline {

/// XXH3 of the bytes of an array.
template <std::ranges::contiguous_range Values>
std::uint64_t hash_of(const Values& values, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(
      std::ranges::data(values),
      std::ranges::size(values) * sizeof(std::ranges::range_value_t<Values>), seed);
}

}  // namespace sparseline
