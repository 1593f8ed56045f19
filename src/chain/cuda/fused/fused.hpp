#pragma once

// Consecutive resident layers in one launch, from the same packing and with the same bits. A block
// keeps its rows in shared memory and a layer's outputs in registers, until no input is needed.

#include <array>

#include "kernels/cuda/resident/resident.hpp"
#include "select/candidate.hpp"

namespace sparseline::cuda {

inline constexpr std::array<int, 3> kFusedRows{4, 8, 16};  ///< For a block, as compiled.
inline constexpr int kFusedWarps = 16;

/// The outputs that a thread has registers for.
constexpr int held_outputs(int rows) { return 64 / rows; }

/// The settings that pack a resident layer for this, if that should beat `seconds` for it alone.
std::optional<Candidate> way_to_fuse(const Problem& problem, double seconds);

// Of a kernel that was packed with them, among others.
Cost fused_cost(const Kernel& kernel, std::int64_t rows);
int fused_rows(const Kernel& kernel);

/// An unsplit resident layer.
struct FusedLayer {
  const std::int32_t* first_packs;
  const resident::Task* tasks;
  const resident::PackWeights* weights;
  const resident::PackInputs* inputs;
  const float* bias;
  Epilogue epilogue;
  int outputs;
  int round_threads;
  int task_warps;  ///< In all rounds together.
};

/// Collects the layers of one launch.
class FusedLayers {
 public:
  static constexpr int kMost = 32;  ///< They are passed as the kernel's arguments.

  /// Returns false if a layer that is packed for this cannot follow the others.
  bool add(const Kernel& layer, const std::byte* image);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int block_rows() const { return block_rows_; }
  [[nodiscard]] int inputs() const { return inputs_; }
  [[nodiscard]] const std::array<FusedLayer, kMost>& layers() const { return layers_; }

 private:
  int count_ = 0;
  int block_rows_ = 0;
  int inputs_ = 0;
  std::array<FusedLayer, kMost> layers_{};
};

/// Reads and writes row-major rows. A row's mark is the last layer, from 1, that left it non-zero.
void run_fused(const Queue& queue, const FusedLayers& fused, int first_layer,
               const Operands& operands);

}  // namespace sparseline::cuda
