#include <bit>

#include "kernels/cpu/quads/quads.hpp"
#include "kernels/cpu/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quads/kernel_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::quads::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::uint8_t> kBytes;
constexpr std::int64_t kRows = rows_in_block(hn::MaxLanes(kBytes));
constexpr int kQuadsAhead = 128;

/// One output's sums. Interleaving stays within 16 bytes, so it deals the rows out in fours.
struct alignas(64) Sums : std::array<std::uint32_t, kRows> {};
constexpr std::int64_t place_of(std::int64_t row) {
  return row % 16 / 4 * (kRows / 4) + row / 16 * 4;
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
constexpr hn::ScalableTag<std::uint32_t> kWords;
using Words = hn::Vec<decltype(kWords)>;

/// Adds the products of each word's four bytes. Highway lacks these instructions.
template <bool kVnni>
HWY_INLINE void add_products(Words inputs, Words weights, Words& sums) {
  if constexpr (kVnni) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(inputs.raw), "x"(weights.raw));
#endif
    return;
  }
  const auto ones = hn::Set(kWords, 0x00010001).raw;
#if HWY_TARGET <= HWY_AVX3
  sums += Words{_mm512_madd_epi16(_mm512_maddubs_epi16(inputs.raw, weights.raw), ones)};
#elif HWY_TARGET == HWY_AVX2
  sums += Words{_mm256_madd_epi16(_mm256_maddubs_epi16(inputs.raw, weights.raw), ones)};
#else
  sums += Words{_mm_madd_epi16(_mm_maddubs_epi16(inputs.raw, weights.raw), ones)};
#endif
}

template <bool kVnni>
HWY_INLINE void add_list(std::span<const Quad> quads, const std::uint8_t* lines, Sums& output) {
  const hn::ScalableTag<std::uint16_t> pairs;
  std::array<Words, 4> sums;
  for (int i = 0; i < 4; ++i) sums[i] = hn::Load(kWords, &output[i * kRows / 4]);
  asm("" : "+r"(lines));  // Keeps the list's offset out of the loop.
  for (const Quad& quad : quads) {
    hwy::Prefetch(&quad + kQuadsAhead);
    const auto line = [&](int i) HWY_ATTR {
      auto loaded = hn::Load(kBytes, lines + quad.lines[i]);
      asm("" : "+v"(loaded.raw));  // Or it is loaded for each use.
      return loaded;
    };
    const auto weights = hn::Set(kWords, std::bit_cast<std::uint32_t>(quad.weights));
    const auto add = [&](int i, auto first, auto second) HWY_ATTR {
      add_products<kVnni>(hn::ZipLower(kWords, first, second), weights, sums[i]);
      add_products<kVnni>(hn::ZipUpper(kWords, first, second), weights, sums[i + 1]);
    };
    const std::array in{line(0), line(1), line(2), line(3)};
    add(0, hn::ZipLower(pairs, in[0], in[1]), hn::ZipLower(pairs, in[2], in[3]));
    add(2, hn::ZipUpper(pairs, in[0], in[1]), hn::ZipUpper(pairs, in[2], in[3]));
  }
  for (int i = 0; i < 4; ++i) hn::Store(sums[i], kWords, &output[i * kRows / 4]);
}
#else
/// With 16 rows, each keeps its place.
template <bool kVnni>
HWY_INLINE void add_list(std::span<const Quad> quads, const std::uint8_t* lines, Sums& output) {
  static_assert(kRows == 16);
  using Line [[gnu::vector_size(kRows)]] = std::uint8_t;
  using Shorts [[gnu::vector_size(kRows * 2)]] = std::int16_t;
  using Words [[gnu::vector_size(kRows * 4)]] = std::uint32_t;
  Words sums;
  std::memcpy(&sums, &output, sizeof sums);
  for (const Quad& quad : quads) {
    hwy::Prefetch(&quad + kQuadsAhead);
#pragma GCC unroll 2
    for (int i = 0; i < 4; i += 2) {
      Line first;
      Line second;
      std::memcpy(&first, lines + quad.lines[i], kRows);
      std::memcpy(&second, lines + quad.lines[i + 1], kRows);
      sums += __builtin_convertvector(
          __builtin_convertvector(first, Shorts) * std::int16_t{quad.weights[i]} +
              __builtin_convertvector(second, Shorts) * std::int16_t{quad.weights[i + 1]},
          Words);
    }
  }
  std::memcpy(&output, &sums, sizeof sums);
}
#endif

void lay_out(const Rows<const std::uint8_t>& from, int rows, std::uint8_t* block) {
  for (std::int64_t row = 0; row < rows; row += 16) {
    for (std::int64_t input = 0; input < from.width; input += 16) {
      copy_square<std::uint8_t>([&](int i) { return from.data + (row + i) * from.stride + input; },
                                [&](int i) { return block + (input + i) * kRows + row; });
    }
  }
}

template <bool kVnni>
void launch(const Panel& panel, std::int64_t first_group, int groups, const int8::RowBlock& block) {
  using int8::kGroup;
  std::array<Sums, int8::kMostPanel> sums;
  std::fill_n(sums.begin(), groups * kGroup, Sums{});
  const Quad* quads = panel.quads.data();
  for (const List& list : panel.lists) {
    add_list<kVnni>({quads, list.length}, block.inputs + list.first_input * kRows,
                    sums[list.output]);
    quads += list.length;
  }
  for (std::int64_t group = 0; group < groups; ++group) {
    std::array<int8::GroupSums, kRows> by_row;
    for (std::int64_t output = 0; output < kGroup; output += 4) {
      if (output % 16 == 0) block.outputs.prefetch((first_group + group) * kGroup + output);
      for (std::int64_t row = 0; row < block.outputs.y.rows; row += 4) {
        copy_square<std::uint32_t>(
            [&](int i) { return &sums[group * kGroup + output + i][place_of(row)]; },
            [&](int i) { return &by_row[row + i][output]; });
      }
    }
    finish(block.outputs, first_group + group, by_row.data());
  }
}

Functions quads_functions([[maybe_unused]] const Target& target) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (target.has_vnni) return {lay_out, launch<true>};
#endif
  return {lay_out, launch<false>};
}

}  // namespace
}  // namespace sparseline::cpu::quads::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu::quads {

HWY_EXPORT(quads_functions);

Functions best_functions(const Target& target) {
  return HWY_DYNAMIC_DISPATCH(quads_functions)(target);
}

}  // namespace sparseline::cpu::quads
#endif
