#pragma once

#include "kernels/cpu/target.hpp"

namespace sparseline::cpu {

/// An estimate for a tuned library's dense layer, whose weights have this type and come from
/// memory.
double dense_library_seconds(ElementType type, std::int64_t rows, std::int64_t inputs,
                             std::int64_t outputs, const Target& target);

}  // namespace sparseline::cpu
