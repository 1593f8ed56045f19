#include "packing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "kernel.hpp"
#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

/// With fewer zeros no kernel beats a dense one, so the weight need not be packed to find out.
constexpr double kFewestZeros = 0.2;

/// With fewer weights a call takes longer than its product.
constexpr std::int64_t kFewestWeights = 4096;

/// Calls action(Bits{}) with the unsigned integer that is as large as an element.
auto with_bits_of(DataType type, const auto& action) {
  if (type == kFloat) return action(std::uint32_t{});
  if (type == kHalf) return action(std::uint16_t{});
  return action(std::uint8_t{});
}

template <class Bits>
Bits bits_at(const Weight& weight, std::int64_t index) {
  Bits bits;
  std::memcpy(&bits, static_cast<const std::byte*>(weight.values.data) + index * sizeof(Bits),
              sizeof(Bits));
  return bits;
}

double share_of_zeros(const Weight& weight) {
  const std::int64_t columns = weight.values.shape[1];
  return with_bits_of(weight.values.type, [&]<class Bits>(Bits) {
    // A mask that is multiplied in leaves negative zeros.
    const Bits magnitude = std::numeric_limits<Bits>::max() >> (weight.is_quantized() ? 0U : 1U);
    std::vector<Bits> zero(weight.outputs());
    for (std::int64_t i = 0; i < weight.outputs(); ++i) {
      zero[i] = static_cast<Bits>(static_cast<int>(for_output(weight.zero_points, i)));
    }
    std::int64_t zeros = 0;
    for (std::int64_t row = 0; row < weight.values.shape[0]; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        zeros += (bits_at<Bits>(weight, row * columns + column) & magnitude) ==
                 zero[weight.by_output ? row : column];
      }
    }
    return static_cast<double>(zeros) / static_cast<double>(weight.values.size());
  });
}

/// A copy as [outputs][inputs].
template <class Bits>
std::vector<Bits> by_output(const Weight& weight) {
  constexpr std::int64_t kBlock = 32;
  const std::int64_t inputs = weight.inputs();
  const std::int64_t outputs = weight.outputs();
  const std::int64_t input_step = weight.by_output ? 1 : outputs;
  const std::int64_t output_step = weight.by_output ? inputs : 1;
  std::vector<Bits> copy(inputs * outputs);
  for (std::int64_t first = 0; first < inputs; first += kBlock) {
    for (std::int64_t output = 0; output < outputs; ++output) {
      for (std::int64_t input = first; input < std::min(first + kBlock, inputs); ++input) {
        copy[output * inputs + input] =
            bits_at<Bits>(weight, input * input_step + output * output_step);
      }
    }
  }
  return copy;
}

Linear pack(const Product& product, const LinearOptions& options) {
  const Weight& weight = product.weight;
  if (weight.is_quantized()) throw InputError("its weight is quantized");
  const float factor = weight.scales[0];
  if (factor != 1 && weight.values.type == kHalf) throw InputError("it is fp16, and has a factor");
  return with_bits_of(weight.values.type, [&]<class Bits>(Bits) {
    std::vector<Bits> values = by_output<Bits>(weight);
    if constexpr (sizeof(Bits) == sizeof(float)) {
      for (Bits& bits : values) bits = std::bit_cast<Bits>(std::bit_cast<float>(bits) * factor);
    }
    return Linear(ConstTensorView{values.data(), weight.outputs(), weight.inputs(),
                                  element_type_of(weight.values.type)},
                  product.bias, options);
  });
}

Verdict weigh(const Product& product, const Settings& settings, std::int64_t rows) {
  Verdict verdict{.zeros = share_of_zeros(product.weight)};
  try {
    if (verdict.zeros < kFewestZeros) throw InputError("too few zeros");
    if (product.weight.values.size() < kFewestWeights) throw InputError("too small");
    verdict.layer = pack(
        product,
        {.device = Device::cpu, .rows = rows, .threads = settings.threads, .clamp = product.clamp});
    verdict.why = verdict.layer->describe(rows == 0 ? 128 : rows);
  } catch (const InputError& error) {
    verdict.why = error.what();
  }
  return verdict;
}

}  // namespace

Verdict Packer::judge(const Product& product) {
  const Weight& weight = product.weight;
  const std::int64_t rows = product.rows != 0 ? product.rows : settings_.rows;
  Key key{weight.name,  weight.by_output,  weight.scales, weight.zero_points,
          product.bias, product.clamp.low, rows};
  if (const auto found = verdicts_.find(key); found != verdicts_.end()) {
    found->second.is_shared = true;
    return found->second;
  }
  return verdicts_.emplace(std::move(key), weigh(product, settings_, rows)).first->second;
}

}  // namespace sparseline::ort
