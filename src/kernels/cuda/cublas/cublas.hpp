#pragma once

// Every weight, zeros too, by cuBLAS.

#include <bit>

#include "kernels/cuda/kernel.hpp"

namespace sparseline::cuda::cublas {

/// Rounds to the 11 bits that a tensor core reads of an fp32 number.
constexpr float nearest_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & 0xFFFFE000U);
}

struct Dense final : Kernel {
  std::int32_t inputs = 0;  ///< In slots.
  std::int32_t outputs = 0;

  /// Each fp32 number is split in two TF32 parts. A row of inputs becomes [lower, upper, upper] and
  /// an output's weights are [upper, lower, upper], so that the small products are summed first.
  bool tf32x3 = false;

  /// Tensor cores are faster on [output][input], and FMA on the transpose.
  bool by_output = false;

  Epilogue epilogue{};
  bool bare = false;  ///< There is no bias and no clamp.
  Offset<float> bias{};
  Offset<std::byte> weights{};  ///< In the target's type.

  void launch(const Call& call) const override;
  void prepare() const override;
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override;
  [[nodiscard]] Cost cost(std::int64_t rows) const override;
  [[nodiscard]] Description describe(std::int64_t rows) const override;
};

/// What the library gets of the workspace. Its manual asks for this much on Hopper.
inline constexpr std::size_t kLibraryBytes = std::size_t{32} << 20U;

/// Of the plain product that a framework would ask for.
double plain_seconds(const Problem& problem);

void enqueue(const Dense& dense, const Call& call);
void start_library();
bool is_installed();

/// Writes the TF32 parts of the inputs.
void split_rows(const Queue& queue, const Operands& operands);

/// Turns fp32 sums into outputs, in place or not.
void finish_rows(const Queue& queue, const Operands& operands, const float* bias,
                 const Epilogue& epilogue);

}  // namespace sparseline::cuda::cublas
