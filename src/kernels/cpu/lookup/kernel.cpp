// Highway has neither instruction, and only AVX-512 has both.

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>

#include "core/numbers.hpp"
#include "kernels/cpu/lookup/lookup.hpp"

namespace sparseline::cpu::lookup {
namespace {

using int8::GroupSums;
using int8::kGroup;

/// [group][row], in the order of the places.
using PanelSums = std::array<std::array<GroupSums, kRows>, int8::kMostGroups>;

template <int kPitch>
void launch_plainly(const Panel& panel, const Panel& /*next*/, std::int64_t first_group,
                    const int8::RowBlock& block) {
  const std::int64_t rows = block.outputs.y.rows;
  PanelSums sums{};
  std::size_t step = 0;
  for (const Run& run : panel.runs) {
    for (const std::size_t end = step + run.length; step != end; ++step) {
      const auto& [inputs, weights] = panel.steps[step];
      const std::uint8_t* const table =
          block.inputs + std::int64_t{run.first_stretch} * kRows * kPitch + panel.tables[step];
      for (std::int64_t i = 0; i < rows * kTable; ++i) {
        const std::int64_t place = run.tile * kTile + i % kTable / 4;
        sums[place / kGroup][i / kTable][place % kGroup] +=
            table[i / kTable * kPitch + inputs[i % kTable]] * weights[i % kTable];
      }
    }
  }
  for (std::int64_t group = 0; group < std::ssize(panel.places); ++group) {
    for (GroupSums& row : sums[group]) {
      const GroupSums sorted = row;
      for (int i = 0; i < kGroup; ++i) row[i] = sorted[panel.places[group][i]];
    }
    finish(block.outputs, first_group + group, sums[group].data());
  }
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics,modernize-avoid-c-arrays)
#define SPARSELINE_LOOKUP_TARGET gnu::target("avx512f,avx512bw,avx512vbmi,avx512vnni")

[[SPARSELINE_LOOKUP_TARGET]] void put_in_order(const Places& places, std::span<GroupSums> rows) {
  __m512i sources[4];
  __mmask16 from_upper[4];
  for (int i = 0; i < 4; ++i) {
    sources[i] = _mm512_load_si512(&places[i * kTile]);
    from_upper[i] = _mm512_test_epi32_mask(sources[i], _mm512_set1_epi32(2 * kTile));
  }
  for (GroupSums& row : rows) {
    __m512i sorted[4];
    for (int i = 0; i < 4; ++i) sorted[i] = _mm512_load_si512(&row[i * kTile]);
    for (int i = 0; i < 4; ++i) {
      // Each permutation replaces only its own half of the sources.
      const __m512i half =
          _mm512_mask2_permutex2var_epi32(sorted[2], sources[i], from_upper[i], sorted[3]);
      _mm512_store_si512(
          &row[i * kTile],
          _mm512_mask2_permutex2var_epi32(sorted[0], half, _knot_mask16(from_upper[i]), sorted[1]));
    }
  }
}

/// For up to kCount rows.
template <int kPitch, int kCount>
[[SPARSELINE_LOOKUP_TARGET]] void launch_rows(const Panel& panel, const Panel& next,
                                              std::int64_t first_group,
                                              const int8::RowBlock& block) {
  constexpr std::uintptr_t kBytesAhead = 4096;
  const TensorView& y = block.outputs.y;
  PanelSums sums;
  std::int64_t finished = 0;
  const auto finish_up_to = [&](std::int64_t end) {
    for (; finished < end; ++finished) {
      put_in_order(panel.places[finished], std::span(sums[finished]).first(y.rows));
      finish(block.outputs, first_group + finished, sums[finished].data());
    }
  };
  // A single block fetches its own weights from memory. Several share the fetching of the next.
  const std::uintptr_t stride = ceil_div(sizeof(Step), block.count);
  std::uintptr_t ahead = block.count == 1
                             ? reinterpret_cast<std::uintptr_t>(panel.steps.data()) + kBytesAhead
                             : reinterpret_cast<std::uintptr_t>(next.steps.data()) +
                                   block.number * stride * next.steps.size();
  const Step* step = panel.steps.data();
  const std::uint16_t* table = panel.tables.data();
  for (const Run& run : panel.runs) {
    // A group's outputs are fetched during its last runs, a row in each step, and stored during the
    // next group's. Many at once would hold up the weights.
    const bool is_last = run.first_stretch == panel.runs.back().first_stretch;
    if (is_last) finish_up_to(run.tile / kGroupTiles);
    const std::int64_t output = first_group * kGroup + run.tile * kTile;
    std::int64_t unfetched = is_last && output < y.columns ? y.rows : 0;
    const char* const column = static_cast<const char*>(y.data) + output * size_of(y.type);
    const std::int64_t row_bytes = y.row_stride * size_of(y.type);
    const auto fetch_output = [&](std::int64_t row) {
      __builtin_prefetch(column + row * row_bytes, 0, 2);
    };
    std::uint32_t* const own = &sums[run.tile * kTile / kGroup][0][run.tile * kTile % kGroup];
    const std::uint8_t* const inputs =
        block.inputs + std::int64_t{run.first_stretch} * kRows * kPitch;
    __m512i row_sums[kCount];
#pragma GCC unroll 16
    for (int row = 0; row < kCount; ++row)
      row_sums[row] = run.starts ? _mm512_setzero_si512() : _mm512_load_si512(own + row * kGroup);
    for (const Step* const end = step + run.length; step != end; ++step, ++table, ahead += stride) {
      // NOLINTBEGIN(performance-no-int-to-ptr): it may point past the weights.
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      if (block.count == 1) __builtin_prefetch(reinterpret_cast<const void*>(ahead + 64), 0, 2);
      // NOLINTEND(performance-no-int-to-ptr)
      if (unfetched > 0) fetch_output(--unfetched);
      const __m512i sources = _mm512_load_si512(&step->inputs);
      const __m512i weights = _mm512_load_si512(&step->weights);
      const std::uint8_t* first = inputs + *table;
      asm("" : "+r"(first));  // An address with an index would cost each row one more operation.
#pragma GCC unroll 16
      for (int row = 0; row < kCount; ++row) {
        const __m512i found = _mm512_maskz_permutexvar_epi8(
            ~__mmask64{0}, sources, _mm512_loadu_si512(first + row * kPitch));
        // With the intrinsic, GCC copies each sum to another register and back.
        asm("vpdpbusd %2, %1, %0" : "+v"(row_sums[row]) : "v"(found), "v"(weights));
      }
    }
#pragma GCC unroll 16
    for (int row = 0; row < kCount; ++row) _mm512_store_si512(own + row * kGroup, row_sums[row]);
    while (unfetched > 0) fetch_output(--unfetched);
  }
  finish_up_to(std::ssize(panel.places));
}

#undef SPARSELINE_LOOKUP_TARGET
// NOLINTEND(portability-simd-intrinsics,modernize-avoid-c-arrays)

template <int kPitch>
void launch_vectors(const Panel& panel, const Panel& next, std::int64_t first_group,
                    const int8::RowBlock& block) {
  constexpr std::array kByFours{launch_rows<kPitch, 4>, launch_rows<kPitch, 8>,
                                launch_rows<kPitch, 12>, launch_rows<kPitch, kRows>};
  const std::int64_t rows = block.outputs.y.rows;
  (rows == 1 ? launch_rows<kPitch, 1> : kByFours[(rows - 1) / 4])(panel, next, first_group, block);
}
#endif

}  // namespace

bool has_instructions(const Target& target) { return target.has_vnni && target.has_vbmi; }

Function* function_for([[maybe_unused]] const Target& target, const Stretches& stretches) {
  const bool aligned = stretches.pitch == kAligned.pitch;
#ifdef __x86_64__
  if (has_instructions(target))
    return aligned ? launch_vectors<kAligned.pitch> : launch_vectors<kUnaligned.pitch>;
#endif
  return aligned ? launch_plainly<kAligned.pitch> : launch_plainly<kUnaligned.pitch>;
}

}  // namespace sparseline::cpu::lookup
