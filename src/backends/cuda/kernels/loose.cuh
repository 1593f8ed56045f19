#pragma once

// A lane's sums for one loose output: 16 bytes of rows, with one FMA per edge in the order of the
// inputs. Every loose kernel sums in that order, so they all give the same bits.

#include "backends/cuda/kernels/precision.cuh"

namespace sparseline::cuda {

/// The lanes that cover one line of 128 bytes.
inline constexpr int kLineLanes = 8;

template <class Math>
class LooseSums {
 public:
  static constexpr int kRows = 4 * Math::kRowsPerWord;

  __device__ void add(float weight, const uint4& input) {
    const std::array<Word, 4> words{input.x, input.y, input.z, input.w};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float& sum = sums_[i / Math::kRowsPerWord][i % Math::kRowsPerWord];
      sum = fmaf(weight, Math::unpack(words[i / Math::kRowsPerWord])[i % Math::kRowsPerWord], sum);
    }
  }

  /// Stores the outputs, and returns a bit for each row that is not zero.
  __device__ Word store(Words<4>* to, float bias, const plan::Activation& activation) {
    Words<4> words;
    Word live = 0;
#pragma unroll
    for (int w = 0; w < 4; ++w) {
#pragma unroll
      for (float& value : sums_[w]) value = activate(value, bias, activation);
      words[w] = Math::pack(sums_[w]);
#pragma unroll
      for (int i = 0; i < Math::kRowsPerWord; ++i) {
        if (Math::is_nonzero(words[w], i)) live |= 1U << (w * Math::kRowsPerWord + i);
      }
    }
    *to = words;
    return live;
  }

 private:
  std::array<std::array<float, Math::kRowsPerWord>, 4> sums_{};
};

/// What all loose kernels know of their layer.
struct LooseLayer {
  const float* bias;
  int first_slot;
  int outputs;
  plan::Activation activation;
  int layer;

  explicit LooseLayer(const LayerCall& call)
      : bias(call.step.loose_bias.in(call.image)),
        first_slot(call.step.first_loose),
        outputs(call.step.loose_outputs),
        activation(call.step.activation),
        layer(call.layer) {}

  __device__ void mark_live(std::int32_t* reach, Word rows, int first_row, int count) const {
    for (int row = first_row; rows != 0 && row < count; ++row, rows >>= 1U) {
      if ((rows & 1U) != 0 && reach[row] != layer + 1) reach[row] = layer + 1;
    }
  }
};

}  // namespace sparseline::cuda
