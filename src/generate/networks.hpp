#pragma once

#include <cstdint>

#include "sparseline/network.hpp"

namespace sparseline::generate {

/// The forms share one topology. The last two show whether speed depends on the challenge's values.
enum class Form : std::uint8_t {
  challenge,    ///< Every weight is 1/16.
  shuffled,     ///< Weights from U(0.5, 1.5)/16, and the neurons of every layer renumbered.
  unsaturated,  ///< Each output's positive weights sum to 1, with no bias: no row dies or
                ///< saturates.
};

struct RadixNet {
  int neurons = 1024;  ///< A multiple of 16, from 32.
  int layers = 120;
  std::uint64_t seed = 0;
  Form form = Form::challenge;
  int fan_in = 32;  ///< A multiple of 16, up to the neurons.
};

Network radix_net(const RadixNet& spec);

/// The challenge's bias, continued to other widths along the same line in log(neurons).
float radix_bias(int neurons);

/// Moves the columns of an input to where the shuffled form expects them, and shuffles its rows.
SparseMatrix shuffle_input(const SparseMatrix& input, std::uint64_t seed);

/// Each weight is present with probability `density`, and scaled so that ReLU keeps the variance.
SparseMatrix random_weights(int inputs, int outputs, double density, std::uint64_t seed);

/// Square layers of such weights, with the challenge's activation and no bias.
Network random_network(int neurons, int layers, double density, std::uint64_t seed);

}  // namespace sparseline::generate
