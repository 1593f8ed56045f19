#include "kernels/cuda/bitmap/reader.cuh"

namespace sparseline::cuda::bitmap {

const compact::Launches& launches() {
  static const compact::Launches all{compact::multiply_with<Reader>, multiply_wide,
                                     compact::expand_with<Decoder<4, false>>};
  return all;
}

}  // namespace sparseline::cuda::bitmap
