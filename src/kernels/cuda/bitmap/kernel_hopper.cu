#include "kernels/cuda/bitmap/reader.cuh"
#include "kernels/cuda/compact/wide.cuh"

namespace sparseline::cuda::bitmap {

template <int kHalves>
using WideReader = compact::DecodingWideReader<Decoder<4, false, kHalves>, kHalves>;

void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace) {
  compact::multiply_wide_with<WideReader>(queue, product, schedule, workspace);
}

}  // namespace sparseline::cuda::bitmap
