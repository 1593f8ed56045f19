#pragma once

// What a family for bf16 and fp16 weights supplies.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/cuda/compact/product.hpp"
#include "kernels/cuda/kernel.hpp"

namespace sparseline::cuda::compact {

/// Weights of the target's type, on the host.
struct Source {
  Tiling tiling;
  Rows<const Bits> weights;
  std::span<const float> bias;  ///< May be empty.
  Epilogue epilogue;
  std::int64_t rows;  ///< The usual number.
  bool keep_dense;
  Target target;

  /// `compact.direct_rows` is the most rows that run on the packed weights, `compact.part_strips`
  /// the size of a part for cuBLAS, and `compact.overlap=0` keeps a call from starting while the
  /// one before it ends. The families read theirs too.
  Settings settings{};
};

/// Where a call finds its memory on the GPU.
struct Place {
  Queue queue;
  const std::byte* image;
  std::byte* workspace;
};

/// A matrix in one family's format. Its arrays are in an Image.
class Packing {
 public:
  virtual ~Packing() = default;

  virtual void multiply(const Place& place, const Batch& batch) const = 0;

  /// Writes out the weights of some strips, with their zeros. Rows are padded to whole tiles.
  virtual void expand(const Place& place, int first_strip, int strips, Rows<Bits> dense) const = 0;

  /// From an image on the host. Gives back the bits that were packed, but +0 for -0.
  virtual void unpack(const std::byte* image, Rows<Bits> dense) const = 0;

  /// With weights that come from the device's memory, as a model's do.
  [[nodiscard]] virtual double seconds(std::int64_t rows) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes(std::int64_t /*rows*/) const { return 0; }
  [[nodiscard]] virtual Description describe(std::int64_t rows) const = 0;
};

struct Family {
  std::string_view name;

  /// Seconds for some rows, from a sample of the weights. Nothing if the format cannot hold them.
  std::function<std::optional<double>(const Source&, std::int64_t rows)> estimate;

  /// Null if the format cannot hold the weights after all.
  std::function<std::unique_ptr<Packing>(const Source&, Image&)> pack;
};

}  // namespace sparseline::cuda::compact
