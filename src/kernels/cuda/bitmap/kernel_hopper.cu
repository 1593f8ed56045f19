#include "kernels/cuda/bitmap/reader.cuh"
#include "kernels/cuda/compact/wide.cuh"

namespace sparseline::cuda::bitmap {

void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace) {
  compact::multiply_wide_with<Reader<1, 8>>(queue, product, schedule, workspace);
}

}  // namespace sparseline::cuda::bitmap
