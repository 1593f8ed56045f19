#include "kernels/cuda/compact/wide.cuh"
#include "kernels/cuda/two_of_four/reader.cuh"

namespace sparseline::cuda::two_of_four {
namespace {

template <int kHalves>
class WideReader {
 public:
  struct Operands {
    std::array<uint4, kHalves> pairs;
    Word metadata;
  };

  __device__ static void arrange(auto& inputs) { Reader<1, 1>::arrange(inputs); }
  __device__ static void prepare(uint4* /*record*/, unsigned /*vectors*/) {}

  __device__ WideReader(uint4* /*scratch*/, int first_half) : first_half_(first_half) {}

  __device__ void open(const uint4* record, unsigned /*vectors*/) {
    record_ = reinterpret_cast<const Record*>(record);
  }

  /// The lower half's metadata is two lanes away from where the first selector looks for it.
  __device__ Operands decode(int batch) const {
    const auto* const pairs = reinterpret_cast<const uint4*>(record_->pairs.data()) + lane_id();
    Operands operands{{}, record_->metadata[(lane_id() ^ 2 * first_half_) * 2 + batch]};
#pragma unroll
    for (int i = 0; i < kHalves; ++i)
      operands.pairs[i] = pairs[(2 * batch + first_half_ + i) * kWarp];
    return operands;
  }

  template <bool kBf16, std::size_t kChunks>
  __device__ static void multiply(const Operands& operands, compact::SharedInputs inputs,
                                  compact::WideSums<kHalves, kChunks>& sums) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const std::uint64_t x = inputs.descriptor(compact::kChunkRows * chunk, 0);
      compact::wgmma<kBf16, 0>(sums[0][chunk], operands.pairs[0], x, operands.metadata);
      if constexpr (kHalves == 2)
        compact::wgmma<kBf16, 1>(sums[1][chunk], operands.pairs[1], x, operands.metadata);
    }
  }

  __device__ static void close() {}

 private:
  const Record* record_ = nullptr;
  int first_half_;
};

}  // namespace

void multiply_wide(const Queue& queue, const compact::Product& product,
                   const compact::WideSchedule& schedule, std::byte* workspace) {
  compact::multiply_wide_with<WideReader>(queue, product, schedule, workspace);
}

}  // namespace sparseline::cuda::two_of_four
