// From a step's bits and values to vectors of fp32 weights, which lie across the outputs.

#if defined(SPARSELINE_CPU_DECODE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_DECODE_INL
#undef SPARSELINE_CPU_DECODE_INL
#else
#define SPARSELINE_CPU_DECODE_INL
#endif

#include <cstring>

#include "core/element.hpp"
#include "kernels/cpu/bitmap/bitmap.hpp"
#include "kernels/cpu/line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

/// For each mask of the values in 16 bytes, where each byte comes from. 128 gives a zero.
template <int kBytes>
alignas(64) inline constexpr auto kShuffles = [] {
  std::array<std::array<std::uint8_t, 16>, 1U << (16 / kBytes)> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (unsigned byte = 0, next = 0; byte < 16; ++byte) {
      table[mask][byte] = (mask >> (byte / kBytes) & 1U) != 0 ? next++ : 128;
    }
  }
  return table;
}();

/// For each mask of eight words, 8 more than where each comes from, or 0.
alignas(64) inline constexpr auto kSources = [] {
  std::array<std::array<std::uint32_t, 8>, 256> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (unsigned word = 0, next = 8; word < 8; ++word)
      table[mask][word] = (mask >> word & 1U) != 0 ? next++ : 0;
  }
  return table;
}();

/// With kExpands, it uses instructions of AVX-512 or AVX2 that Highway lacks.
template <ElementType kType, bool kExpands>
struct Decoder {
  static constexpr int kBytes = size_of(kType);
  static constexpr int kInputs = bitmap::inputs_per_step(kBytes);
  static constexpr int kFields = bitmap::kChunk / kTile / kInputs;

  using Field = std::conditional_t<kInputs == 1, std::uint16_t, std::uint32_t>;
  using Floats = hn::CappedTag<float, kTile>;
  using Vector = hn::Vec<Floats>;
  using Words = hn::RebindToUnsigned<Floats>;
  static constexpr int kLanes = hn::MaxLanes(Floats());
  static constexpr int kVectors = kTile / kLanes;

  /// Calls visit(input of the step, vector, weights), and moves past the step's values.
  static HWY_INLINE void step(const bitmap::Bits& bits, int field, int word,
                              const std::uint8_t*& values, auto visit) {
    const auto* const at =
        reinterpret_cast<const std::uint8_t*>(&bits[word]) + field * sizeof(Field);
#pragma GCC unroll 16
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto words = expand(at, vector, values);
      if constexpr (kType == ElementType::fp32) {
        visit(0, vector, hn::BitCast(Floats(), words));
      } else {
        visit(0, vector, widen(hn::ShiftLeft<16>(words)));
        visit(1, vector, widen(hn::And(words, hn::Set(Words(), 0xFFFF0000U))));
      }
    }
  }

  static HWY_INLINE Field field_of(const bitmap::Bits& bits, int field, int word) {
    return static_cast<Field>(bits[word] >> (field * 8 * sizeof(Field)));
  }

  /// Writes values of 16 bits in fp32, in whole vectors.
  static HWY_INLINE void widen(const std::uint8_t* values, std::size_t count, float* to) {
    const hn::Rebind<std::uint16_t, Floats> halves;
    for (std::size_t i = 0; i < count; i += kLanes) {
      const auto own = hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(values) + i);
      hn::Store(widen(hn::ShiftLeft<16>(hn::PromoteTo(Words(), own))), Floats(), to + i);
    }
  }

 private:
  /// From the upper half of each word.
  static HWY_INLINE Vector widen(hn::Vec<Words> words) {
    if constexpr (kType == ElementType::bf16) {
      return hn::BitCast(Floats(), words);
    } else {
      const auto halves =
          hn::DemoteTo(hn::Rebind<std::uint16_t, Floats>(),
                       hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftRight<16>(words)));
      return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
    }
  }

  static HWY_INLINE hn::Vec<Words> expand(const std::uint8_t* field_at, int vector,
                                          const std::uint8_t*& values) {
    Field field;
    std::memcpy(&field, field_at, sizeof field);
    [[maybe_unused]] const unsigned mask = field >> (vector * kLanes * kInputs);
#if HWY_TARGET == HWY_SCALAR
    std::uint32_t word = 0;
    for (int input = 0; input < kInputs; ++input) {
      if ((mask >> input & 1U) == 0) continue;
      std::memcpy(reinterpret_cast<char*>(&word) + input * kBytes, values, kBytes);
      values += kBytes;
    }
    return hn::Set(Words(), word);
#else
    if constexpr (kExpands) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
      // The mask comes from memory, because from a register it would take the expansion's port.
      auto words = hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(values));
      const auto& in_memory =
          *reinterpret_cast<const std::array<std::uint8_t, sizeof(Field)>*>(field_at);
      if constexpr (kInputs == 1) {
        asm("kmovw %1, %%k1; vpexpandd %0, %0%{%%k1%}%{z%}"
            : "+v"(words.raw)
            : "m"(in_memory)
            : "k1");
      } else {
        asm("kmovd %1, %%k1; vpexpandw %0, %0%{%%k1%}%{z%}"
            : "+v"(words.raw)
            : "m"(in_memory)
            : "k1");
      }
      values += hwy::PopCount(mask) * kBytes;
      return words;
#elif HWY_TARGET == HWY_AVX2
      // Zero as the second operand of vpsignd clears a lane.
      const unsigned own = field_at[vector];
      const auto sources = hn::Load(Words(), kSources[own].data()).raw;
      const auto packed = hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(values)).raw;
      values += hwy::PopCount(own) * kBytes;
      return {_mm256_sign_epi32(_mm256_permutevar8x32_epi32(packed, sources), sources)};
#endif
    } else {
      const hn::Repartition<std::uint8_t, Words> bytes;
      const auto [packed, shuffle] = load_blocks(bytes, mask, values);
      return hn::BitCast(Words(), hn::TableLookupBytesOr0(packed, shuffle));
    }
#endif
  }

#if HWY_TARGET != HWY_SCALAR
  template <class Bytes>
  struct Loaded {
    hn::Vec<Bytes> packed;
    hn::Vec<Bytes> shuffle;
  };

  /// Bytes are shuffled only within blocks of 16, so each block gets a load of its own.
  template <class Bytes>
  static HWY_INLINE Loaded<Bytes> load_blocks(Bytes bytes, unsigned mask,
                                              const std::uint8_t*& values) {
    constexpr int kValues = hn::MaxLanes(Bytes()) / kBytes;
    if constexpr (hn::MaxLanes(Bytes()) == 16) {
      mask &= (1U << kValues) - 1;
      const Loaded<Bytes> loaded{hn::LoadU(bytes, values),
                                 hn::Load(bytes, kShuffles<kBytes>[mask].data())};
      values += hwy::PopCount(mask) * kBytes;
      return loaded;
    } else {
      const auto lower = load_blocks(hn::Half<Bytes>(), mask, values);
      const auto upper = load_blocks(hn::Half<Bytes>(), mask >> (kValues / 2), values);
      return {hn::Combine(bytes, upper.packed, lower.packed),
              hn::Combine(bytes, upper.shuffle, lower.shuffle)};
    }
  }
#endif
};

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
