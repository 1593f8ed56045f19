#include "packing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernel.hpp"
#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

/// With fewer zeros no kernel beats a dense one, so the weight need not be packed to find out.
constexpr double kFewestZeros = 0.2;

/// With fewer weights a call takes longer than its product.
constexpr std::int64_t kFewestWeights = 4096;

constexpr std::int64_t kRowsOfAPrompt = 128;

/// Over fp32, in ONNX Runtime. With AMX, Linear expects more than this of a library.
constexpr double kMostGainOfInt8 = 7;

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

ConstTensorView view_of(const auto& values, const Weight& weight) {
  return {values.data(), weight.outputs(), weight.inputs(), element_type_of(weight.values.type)};
}

Linear pack(const Weight& weight, std::span<const float> bias, const LinearOptions& options) {
  if (weight.is_quantized()) {
    const std::vector<std::int32_t> zero_points(weight.zero_points.begin(),
                                                weight.zero_points.end());
    const auto values = by_output<std::uint8_t>(weight);
    return Linear::from_quantized({view_of(values, weight), weight.scales, zero_points}, bias,
                                  options);
  }
  if (weight.values.type == kHalf) {
    if (weight.scales[0] != 1) throw InputError("its fp16 weight would be rounded by its factor");
    return Linear(view_of(by_output<std::uint16_t>(weight), weight), bias, options);
  }
  std::vector<float> values = by_output<float>(weight);
  for (float& value : values) value *= weight.scales[0];
  return Linear(view_of(values, weight), bias, options);
}

/// Over ONNX Runtime, which widens fp16 before it multiplies.
double speedup_of(const Linear& layer, const Weight& weight, std::int64_t rows) {
  const double over_fp32 = layer.expected_speedup(rows, ElementType::fp32);
  if (!weight.is_quantized()) return over_fp32;
  return std::max(layer.expected_speedup(rows, ElementType::int8), over_fp32 / kMostGainOfInt8);
}

Verdict weigh(const Product& product, const Settings& settings, std::int64_t rows) {
  const Weight& weight = product.weight;
  Verdict verdict{.zeros = share_of_zeros(weight)};
  try {
    if (verdict.zeros < kFewestZeros) throw InputError("too few zeros");
    if (weight.values.size() < kFewestWeights) throw InputError("too small");
    const Linear layer = pack(weight, product.bias,
                              {.device = Device::cpu,
                               .rows = rows,
                               .threads = settings.threads,
                               .clamp = product.clamp,
                               .one_input_scale = true});
    // Rows that are not known may be a prompt's or a single token's, and neither must lose.
    double least = INFINITY;
    std::string estimates;
    for (const std::int64_t count : rows == 0 ? Shape{kRowsOfAPrompt, 1} : Shape{rows}) {
      const double speedup = speedup_of(layer, weight, count);
      least = std::min(least, speedup);
      estimates += fmt::format("{} {:.2f}x at {} row{}", estimates.empty() ? "" : ",", speedup,
                               count, count == 1 ? "" : "s");
    }
    if (least >= settings.min_speedup) verdict.layer = layer;
    verdict.why = "expected speed" + estimates;
  } catch (const InputError& error) {
    verdict.why = error.what();
  }
  return verdict;
}

/// As a cache of keys and values has: batch, head, token and feature.
bool any_has_four_axes(const std::vector<Value>& values) {
  return std::ranges::any_of(values,
                             [](Value v) { return shape_of(v).value_or(Shape{}).size() >= 4; });
}

}  // namespace

Packer::Packer(const Settings& settings, Ort::ConstGraph graph)
    : settings_(settings),
      may_decode_(graph.GetParentNode() != nullptr ||
                  (any_has_four_axes(graph.GetInputs()) && any_has_four_axes(graph.GetOutputs()))) {
}

std::int64_t Packer::usual_rows(const Product& product) const {
  if (product.rows != 0) return product.rows;
  if (settings_.rows != 0) return settings_.rows;
  return product.is_of_sequences && !may_decode_ ? kRowsOfAPrompt : 0;
}

Verdict Packer::judge(const Product& product) {
  const Weight& weight = product.weight;
  const std::int64_t rows = usual_rows(product);
  const auto bytes = [](std::span<const float> numbers) {
    return Numbers(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
  };
  Key key{weight.name,
          weight.by_output,
          bytes(weight.scales),
          bytes(weight.zero_points),
          bytes(product.bias),
          product.clamp.low,
          rows};
  if (const auto found = verdicts_.find(key); found != verdicts_.end()) {
    found->second.is_shared = true;
    return found->second;
  }
  return verdicts_.emplace(std::move(key), weigh(product, settings_, rows)).first->second;
}

}  // namespace sparseline::ort
