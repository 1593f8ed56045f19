#pragma once

#include "kernels/cuda/compact/decode.cuh"
#include "kernels/cuda/scattered/format.hpp"

namespace sparseline::cuda::scattered {

using compact::Bits;
using compact::store_shared;

/// Calls visit(i, cursor) for the weights of an octet.
__device__ void follow(Code code, const auto& visit) {
  Cursor cursor(code);
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (i > 0) cursor.advance(code, i);
    visit(i, cursor);
  }
}

__device__ inline Bits value_at(uint4 octet, int i) {
  return static_cast<Bits>(std::array{octet.x, octet.y, octet.z, octet.w}[i / 2] >> i % 2 * 16);
}

__device__ inline void clear(uint4* copy) {
#pragma unroll
  for (int i = 0; i < kCopyBytes / 16; i += kWarp) copy[i + lane_id()] = {};
}

class Decoder {
 public:
  static constexpr int kScratchBytes = scattered::kScratchBytes;

  __device__ explicit Decoder(uint4* scratch) : copy_(scratch) { clear(copy_); }

  __device__ static void prepare(uint4* /*record*/, unsigned /*vectors*/) {}

  /// Each lane takes a run of octets.
  __device__ void open(const uint4* record, unsigned vectors) {
    octets_ = octets_in(vectors);
    const unsigned run = ceil_div(octets_, kWarp);
    const unsigned end = min(octets_, run * lane_id() + run);
    const auto* const codes = reinterpret_cast<const Code*>(record + octets_);
#pragma unroll 1
    for (unsigned i = run * lane_id(); i < end; ++i) scatter(record[i], codes[i]);
    __syncwarp();
  }

  [[nodiscard]] __device__ uint4 fragment(int step, int half) const {
    return compact::load_matrices(shared_address(copy_ + lane_id() / 16 * 32 + lane_id() % 16) +
                                  16 * (64 * step + 16 * half));
  }

  /// One octet a lane is quicker to take back than the copy is to clear.
  __device__ void close() const {
    __syncwarp();
    if (octets_ > kWarp) {
      clear(copy_);
    } else if (lane_id() < static_cast<int>(octets_)) {
#pragma unroll
      for (const Word address : written_) store_shared(address, 0);
    }
  }

 private:
  __device__ void scatter(uint4 octet, Code code) {
    follow(code, [&](int i, Cursor cursor) {
      written_[i] = shared_address(copy_) + 2 * cursor.place();
      store_shared(written_[i], value_at(octet, i));
    });
  }

  uint4* copy_;
  unsigned octets_ = 0;
  std::array<Word, kOctet> written_{};
};

template <int kStrips, int /*kGroups*/>
using Reader = compact::DecodingReader<Decoder, kStrips>;

}  // namespace sparseline::cuda::scattered
