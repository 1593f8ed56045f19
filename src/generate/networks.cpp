#include "generate/networks.hpp"

#include <algorithm>

#include "challenge/constants.hpp"
#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "generate/random.hpp"

namespace sparseline::generate {
namespace {

constexpr int kClassSize = 16;
constexpr int kLeastFanIn = 2 * kClassSize;

std::vector<std::int32_t> identity(int count) {
  std::vector<std::int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<std::int32_t> roles(int neurons, int block, std::uint64_t seed) {
  auto role = identity(neurons);
  if (block == 0) return role;
  const std::uint64_t base = (seed << 40U) + static_cast<std::uint64_t>(block) * neurons;
  std::ranges::sort(role, {}, [base](std::int32_t index) { return splitmix64(base + index); });
  return role;
}

/// The new number of each neuron that feeds layer `boundary` of the shuffled form.
std::vector<std::int32_t> renumbering(std::int64_t neurons, int boundary, std::uint64_t seed) {
  return Random(seed, Purpose::numbering, boundary).permutation(neurons);
}

/// Input i feeds output j where (role[i] - j) mod classes is 0 or one of the first multiples of
/// the layer's stride.
std::vector<std::int32_t> topology(const RadixNet& spec, int layer, int stride,
                                   const std::vector<std::int32_t>& role) {
  const int classes = spec.neurons / kClassSize;
  const auto numbers = [&](int boundary) {
    return spec.form == Form::shuffled ? renumbering(spec.neurons, boundary, spec.seed)
                                       : identity(spec.neurons);
  };
  const auto input_number = numbers(layer);
  const auto output_number = numbers(layer + 1);
  std::vector<std::vector<std::int32_t>> fed(classes);
  for (int c = 0; c < classes; ++c) {
    for (int k = 0; k < spec.fan_in; ++k) {
      const int fed_class = (c + classes - k / kClassSize * stride) % classes;
      fed[c].push_back(output_number[fed_class + k % kClassSize * classes]);
    }
    std::ranges::sort(fed[c]);
  }
  std::vector<std::int32_t> indices(std::int64_t{spec.neurons} * spec.fan_in);
  for (int input = 0; input < spec.neurons; ++input) {
    std::ranges::copy(fed[role[input] % classes],
                      &indices[std::int64_t{input_number[input]} * spec.fan_in]);
  }
  return indices;
}

std::vector<float> draw_weights(const RadixNet& spec, int layer,
                                const std::vector<std::int32_t>& indices) {
  Random random(spec.seed, Purpose::weights, layer);
  std::vector<float> values(indices.size());
  for (float& value : values) value = random.between(0.5, 1.5) / kClassSize;
  if (spec.form == Form::unsaturated) {
    std::vector<float> sums(spec.neurons);
    for (std::size_t i = 0; i < values.size(); ++i) sums[indices[i]] += values[i];
    for (std::size_t i = 0; i < values.size(); ++i) values[i] /= sums[indices[i]];
  }
  return values;
}

/// A layer's arrays. Those that equal another layer's are shared, which halves the largest network.
struct Arrays {
  std::shared_ptr<std::vector<std::int64_t>> offsets;
  std::shared_ptr<std::vector<float>> values;
  std::vector<std::int32_t> indices{};
};

}  // namespace

float radix_bias(int neurons) {
  const double line = -0.30 - 0.025 * std::log2(neurons / 1024.0);
  return challenge_bias(neurons).value_or(static_cast<float>(std::round(line * 100) / 100));
}

Network radix_net(const RadixNet& spec) {
  if (spec.neurons < kLeastFanIn || spec.neurons % kClassSize != 0 || spec.neurons > kMaxWidth) {
    fail("a RadiX-Net needs a multiple of 16 neurons from 32 to {}, not {}", kMaxWidth,
         spec.neurons);
  }
  if (spec.fan_in < kLeastFanIn || spec.fan_in % kClassSize != 0 || spec.fan_in > spec.neurons) {
    fail("a RadiX-Net's fan-in must be a multiple of 16 from 32 to its {} neurons, not {}",
         spec.neurons, spec.fan_in);
  }
  std::vector<int> strides;
  for (int stride = 1; std::int64_t{stride} * spec.fan_in <= spec.neurons;
       stride *= spec.fan_in / kClassSize) {
    strides.push_back(stride);
  }
  const auto steps = static_cast<int>(strides.size());
  std::vector<std::vector<std::int32_t>> block_roles(ceil_div(spec.layers, steps));
  parallel_for(std::ssize(block_roles), [&](std::int64_t block) {
    block_roles[block] = roles(spec.neurons, static_cast<int>(block), spec.seed);
  });
  const Arrays common{std::make_shared<std::vector<std::int64_t>>(),
                      std::make_shared<std::vector<float>>(std::int64_t{spec.neurons} * spec.fan_in,
                                                           1.0F / kClassSize)};
  for (std::int64_t row = 0; row <= spec.neurons; ++row)
    common.offsets->push_back(row * spec.fan_in);
  const float bias = spec.form == Form::unsaturated ? 0 : radix_bias(spec.neurons);

  std::vector<Layer> layers(spec.layers);
  parallel_for(spec.layers, [&](std::int64_t i) {
    const auto layer = static_cast<int>(i);
    const auto arrays = std::make_shared<Arrays>(common);
    arrays->indices = topology(spec, layer, strides[layer % steps], block_roles[layer / steps]);
    if (spec.form != Form::challenge) {
      arrays->values =
          std::make_shared<std::vector<float>>(draw_weights(spec, layer, arrays->indices));
    }
    layers[layer] = challenge_layer(SparseMatrix::view(spec.neurons, *arrays->offsets,
                                                       arrays->indices, *arrays->values, arrays),
                                    bias);
  });
  return Network(std::move(layers));
}

SparseMatrix shuffle_input(const SparseMatrix& input, std::uint64_t seed) {
  const auto number = renumbering(input.columns(), 0, seed);
  const auto source = renumbering(input.rows(), -1, seed);
  return build_rows(input.rows(), input.columns(), [&](std::int64_t row, RowBuilder& builder) {
    const auto indices = input.indices(source[row]);
    const auto values = input.values(source[row]);
    // Sorting by way of a dense row is fastest at the challenge's density.
    std::vector<float> dense(input.columns());
    for (std::size_t i = 0; i < indices.size(); ++i) dense[number[indices[i]]] = values[i];
    for (std::int32_t column = 0; column < input.columns(); ++column) {
      builder.add(column, dense[column]);
    }
  });
}

SparseMatrix random_weights(int inputs, int outputs, double density, std::uint64_t seed) {
  const double reach = std::sqrt(6 / std::max(1.0, density * inputs));
  return build_rows(inputs, outputs, [&](std::int64_t row, RowBuilder& builder) {
    Random random(seed, Purpose::weights, row);
    random.sample(outputs, density,
                  [&](std::int32_t column) { builder.add(column, random.between(-reach, reach)); });
  });
}

Network random_network(int neurons, int layers, double density, std::uint64_t seed) {
  std::vector<Layer> all(layers);
  parallel_for(layers, [&](std::int64_t i) {
    all[i] = challenge_layer(random_weights(neurons, neurons, density, splitmix64(seed) + i), 0);
  });
  return Network(std::move(all));
}

}  // namespace sparseline::generate
