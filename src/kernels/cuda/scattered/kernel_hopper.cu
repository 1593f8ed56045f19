#include "kernels/cuda/compact/wide.cuh"
#include "kernels/cuda/scattered/reader.cuh"

namespace sparseline::cuda::scattered {

template <int kHalves>
using WideReader = compact::DecodingWideReader<Decoder, kHalves>;

void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace) {
  compact::multiply_wide_with<WideReader>(queue, product, schedule, workspace);
}

}  // namespace sparseline::cuda::scattered
