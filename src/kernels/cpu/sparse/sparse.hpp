#pragma once

// The tiles that the planner found, and the loose outputs in bundles of four.

#include <array>
#include <variant>

#include "core/element.hpp"
#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu::sparse {

/// Loose outputs are summed this many at a time, which hides the latency of FMA.
inline constexpr int kBundle = 4;

/// Bundles are dealt out to this many streams of edges. A core's prefetcher follows each, and
/// together they come from memory sooner than one would.
inline constexpr int kStreams = 4;

/// The next edge of each output in a bundle. A shorter list is padded with weights of zero.
template <ElementType kType>
struct EdgeBundle {
  std::array<std::conditional_t<kType == ElementType::fp32, float, std::uint16_t>, kBundle> weights;
  std::array<std::uint16_t, kBundle> inputs;  ///< From the bundle's first_input.

  [[nodiscard]] float weight(int member) const {
    if constexpr (kType == ElementType::fp32) {
      return weights[member];
    } else {
      return from_bits(weights[member], kType);
    }
  }
};

template <ElementType kType>
using Edges = std::vector<EdgeBundle<kType>>;

/// Outputs with about as many edges as each other within one pass over the inputs.
struct Bundle {
  std::array<std::int32_t, kBundle> slots;
  std::int32_t first_input;
  std::int32_t length;
};

/// The loose outputs of one part.
struct Bundles {
  std::vector<Bundle> bundles;  ///< Pass after pass, and in each the longest first.
  std::variant<Edges<ElementType::fp32>, Edges<ElementType::fp16>, Edges<ElementType::bf16>> edges;
  std::array<std::size_t, kStreams> stream_starts{};  ///< Among the edges.

  [[nodiscard]] std::size_t bytes() const;
};

/// A pass takes `pass_lines` inputs. The weights must be exact in the type.
Bundles bundle_outputs(const LayerPlan& layer, const Part& part, int pass_lines, ElementType type);

struct Packed;
using Function = std::uint64_t(const Packed&, std::size_t part, const Operands&);

/// For the best instruction set that this processor has.
Function* best_function(ElementType type);

struct Packed final : Kernel {
  LayerPlan layer;               ///< Its loose edges have moved to the bundles.
  std::vector<Bundles> bundles;  ///< For each part.
  bool in_passes = false;        ///< The inputs are taken a stretch at a time, which stays in L1.
  Function* function = nullptr;

  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t launch(std::size_t part, const Operands& operands) const override {
    return function(*this, part, operands);
  }

  [[nodiscard]] SparseMatrix unpack() const override;
};

}  // namespace sparseline::cpu::sparse
