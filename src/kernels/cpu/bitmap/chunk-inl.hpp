// One chunk, made ready for blocks of rows: the inputs of each output, and a way to their weights.

#if defined(SPARSELINE_CPU_CHUNK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPARSELINE_CPU_CHUNK_INL
#undef SPARSELINE_CPU_CHUNK_INL
#else
#define SPARSELINE_CPU_CHUNK_INL
#endif

#include <bit>

#include "kernels/cpu/bitmap/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {

using bitmap::Bits;
using bitmap::kChunk;

/// A chunk's weights with their zeros: [input][output].
struct alignas(64) Expanded : std::array<std::array<float, kTile>, kChunk> {
  [[nodiscard]] float weight(std::size_t input, int output) const { return (*this)[input][output]; }
};

/// Finds a chunk's weights where they lie. That is quicker than to expand them, unless that takes
/// one instruction and L1 has room for them.
struct Index {
  /// The bits of an input's step, and the values before that step.
  struct Step {
    std::uint32_t field;
    std::uint32_t before;
  };

  std::array<Step, kChunk> steps;
  unsigned step_inputs;
  const std::uint8_t* values;  ///< In fp32.

  [[nodiscard]] float weight(std::size_t input, int output) const {
    const std::uint32_t bits_before = (step_inputs << (step_inputs * output)) - 1;
    const auto step = std::bit_cast<std::uint64_t>(steps[input]);
    float value = 0;
    std::memcpy(&value,
                values + sizeof(float) * ((step >> 32U) + hwy::PopCount(step & bits_before)),
                sizeof(float));
    return value;
  }
};

HWY_INLINE std::int64_t count_of(const Bits& bits) {
  std::size_t count = 0;
  for (const std::uint64_t word : bits) count += hwy::PopCount(word);
  return static_cast<std::int64_t>(count);
}

/// Within each of the four squares that lie side by side in the words.
HWY_INLINE Bits transposed(const Bits& square) {
  Bits bits = square;
  std::uint64_t lower = 0x00FF00FF00FF00FFU;
#pragma GCC unroll 4
  for (unsigned side = kTile / 2; side > 0; side /= 2, lower ^= lower << side) {
#pragma GCC unroll 16
    for (unsigned word = 0; word < kTile; ++word) {
      if ((word & side) != 0) continue;
      const std::uint64_t swapped = ((bits[word] >> side) ^ bits[word + side]) & lower;
      bits[word] ^= swapped << side;
      bits[word + side] ^= swapped;
    }
  }
  return bits;
}

template <class Decoder>
HWY_NOINLINE void expand(const Bits& bits, const std::uint8_t* values, Expanded& weights) {
  for (int field = 0; field < Decoder::kFields; ++field) {
#pragma GCC unroll 4
    for (int word = 0; word < kTile; ++word) {
      Decoder::step(bits, field, word, values, [&](int input, int vector, auto own) HWY_ATTR {
        auto& line = weights[(field * Decoder::kInputs + input) * kTile + word];
        hn::Store(own, typename Decoder::Floats(), &line[vector * Decoder::kLanes]);
      });
    }
  }
}

/// Values of 16 bits are widened into `room`.
template <class Decoder>
HWY_NOINLINE void make_index(const Bits& bits, const std::uint8_t* values, Expanded& room,
                             Index& index) {
  constexpr int kInputs = Decoder::kInputs;
  std::uint32_t count = 0;
  for (int field = 0; field < Decoder::kFields; ++field) {
#pragma GCC unroll 16
    for (int word = 0; word < kTile; ++word) {
      const std::uint32_t own = Decoder::field_of(bits, field, word);
      // With the first input's bits moved up to the second's, one mask serves both.
      for (int input = 0; input < kInputs; ++input) {
        index.steps[(field * kInputs + input) * kTile + word] = {own << (kInputs - 1 - input),
                                                                 count};
      }
      count += hwy::PopCount(own);
    }
  }
  index.step_inputs = kInputs;
  index.values = values;
  if constexpr (kInputs > 1) {
    Decoder::widen(values, count, reinterpret_cast<float*>(&room));
    index.values = reinterpret_cast<const std::uint8_t*>(&room);
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// With the fields in the inputs' order, a test of one bit finds an output's.
HWY_INLINE Bits transposed_by_tests(const Bits& bits) {
  const hn::ScalableTag<std::uint16_t> fields;
  const auto in_order = [&](std::uint16_t first) HWY_ATTR {
    const auto input = hn::Iota(fields, first);
    const auto place = hn::Add(hn::ShiftLeft<2>(hn::And(input, hn::Set(fields, kTile - 1))),
                               hn::ShiftRight<4>(input));
    return _mm512_permutex2var_epi16(_mm512_load_si512(&bits[0]), place.raw,
                                     _mm512_load_si512(&bits[kTile / 2]));
  };
  const __m512i lower = in_order(0);
  const __m512i upper = in_order(kChunk / 2);
  Bits inputs;
  auto bit = hn::Set(fields, 1);
  for (std::uint64_t& word : inputs) {
    word = _mm512_kunpackd(_mm512_test_epi16_mask(upper, bit.raw),
                           _mm512_test_epi16_mask(lower, bit.raw));
    bit = hn::Add(bit, bit);
  }
  return inputs;
}
#endif

/// For each output, a bit for each of its inputs.
template <class Decoder>
HWY_INLINE Bits inputs_by_output(const Bits& bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (Decoder::kInputs == 1) return transposed_by_tests(bits);
#endif
  const Bits columns = transposed(bits);
  if constexpr (Decoder::kInputs == 1) return columns;
  Bits inputs;
  // An output has two columns, in the first and third square or in the other two.
  for (int output = 0; output < kTile; ++output) {
    const auto half = [&](int input) {
      return columns[2 * output % kTile + input] >> (2 * output / kTile * kTile) &
             0x0000FFFF0000FFFFU;
    };
    inputs[output] = half(0) | half(1) << 16U;
  }
  return inputs;
}

}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
