#pragma once

// A layer in a compact format. It runs on the packed weights, unless there are so many rows that it
// is quicker to write out a part of the weights at a time for cuBLAS.

#include <optional>

#include "kernels/cuda/compact/packing.hpp"

namespace sparseline::cuda::compact {

struct Layer final : Kernel {
  std::string_view family;
  std::unique_ptr<const Packing> packing;
  Tiling tiling{};
  std::size_t packed_bytes = 0;
  std::int64_t direct_rows = 0;
  int part_strips = 0;
  Epilogue epilogue{};

  std::optional<Offset<float>> bias{};
  std::optional<Offset<Bits>> dense{};  ///< With padded_inputs() in a row.

  void launch(const Call& call) const override;
  void prepare() const override;
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override;
  [[nodiscard]] Cost cost(std::int64_t rows) const override;
  [[nodiscard]] Description describe(std::int64_t rows) const override;

  [[nodiscard]] int padded_inputs() const { return round_up(tiling.inputs, kVectorValues); }

  /// Of cuBLAS on dense weights.
  [[nodiscard]] double dense_seconds(std::int64_t rows) const;

  /// Whether cuBLAS can write the outputs itself.
  [[nodiscard]] bool is_bare() const;

  /// Offsets in the workspace, which starts with room for an aligned copy of x. The packing
  /// has all after that while cuBLAS is not used.
  struct Workspace {
    std::size_t library;
    std::size_t part;
    std::size_t sums;
    std::size_t end;
  };
  [[nodiscard]] Workspace workspace(std::int64_t rows) const;
};

/// The most rows whose fp32 sums are in the workspace at once.
inline constexpr int kSumRows = 4096;

/// Packs the weights in the format that should be the fastest, of those that the settings allow.
Packed pack_layer(std::span<const Family> families, const Source& source);

void enqueue(const Layer& layer, const Call& call);

/// Copies rows to aligned vectors, and pads them with zeros.
void align_rows(const Queue& queue, Rows<const Bits> from, Rows<Bits> to, int rows, int columns);

/// Turns fp32 sums into outputs. The bias may be null.
void finish_sums(const Queue& queue, Rows<const float> sums, Rows<Bits> y, int rows, int columns,
                 const float* bias, const Epilogue& epilogue);

}  // namespace sparseline::cuda::compact
