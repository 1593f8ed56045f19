#pragma once

// NVIDIA's library for 2:4 patterns. It does not come with the CUDA toolkit, but with PyTorch.

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "device/cuda.hpp"
#include "sparseline/tensor.hpp"

namespace sparseline::bench::cusparselt {

/// x and y must have room for a whole number of this many rows.
inline constexpr int kRowMultiple = 8;

/// Why it cannot multiply by this 16-bit weight on the host, if it cannot.
std::optional<std::string> obstacle(const ConstTensorView& weight);

struct Product {
  std::function<void(std::size_t copy)> multiply;
  std::size_t bytes;  ///< Of one copy of the weight.
};

/// y = x weight^T on the GPU, by the kernel that the library's own search finds the fastest.
Product plan(const ConstTensorView& weight, std::size_t copies, const void* x, void* y, int rows,
             const device::Stream& stream);

}  // namespace sparseline::bench::cusparselt
