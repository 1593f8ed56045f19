#pragma once

#include <memory>
#include <span>

#include "kernels/cpu/kernel.hpp"
#include "sparseline/network.hpp"

namespace sparseline::cpu {

/// In place, on whole tiles. A value's bits do not depend on where it lies.
void apply_activation(Activation activation, std::span<float> values);

/// The kernel, followed by a pass over each part's outputs while they are in the cache.
std::shared_ptr<const Kernel> with_activation(std::shared_ptr<const Kernel> kernel,
                                              Activation activation, const Target& target);

}  // namespace sparseline::cpu
