#include "kernels/cuda/compact/wide.cuh"
#include "kernels/cuda/two_of_four/reader.cuh"

namespace sparseline::cuda::two_of_four {

void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace) {
  compact::multiply_wide_with<Reader<1, 8>>(queue, product, schedule, workspace);
}

}  // namespace sparseline::cuda::two_of_four
