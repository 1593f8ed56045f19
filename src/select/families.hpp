#pragma once

#include <span>

#include "kernels/cpu/int8/family.hpp"
#include "kernels/cpu/kernel.hpp"
#include "kernels/cuda/compact/packing.hpp"
#include "kernels/cuda/kernel.hpp"

namespace sparseline {

/// Those of the target's device.
std::span<const cpu::Family> families_for(const cpu::Target& target);
std::span<const cuda::Family> families_for(const cuda::Target& target);

/// Those for int8 weights on the CPU, which only a Linear has.
std::span<const cpu::int8::Family> int8_families();

/// Those for bf16 and fp16 weights on a GPU, which only a Linear has.
std::span<const cuda::compact::Family> compact_families();

}  // namespace sparseline
