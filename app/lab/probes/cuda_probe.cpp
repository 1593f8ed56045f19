#include "core/fail.hpp"
#include "device/cublas.hpp"
#include "lab/probes/cuda_kernels.hpp"
#include "lab/probes/probe.hpp"
#include "measure/gpu_timer.hpp"

namespace sparseline::lab {
namespace {

class CudaProbe final : public Probe {
 public:
  [[nodiscard]] Facts facts() const override {
    using device::gpu_attribute;
    const std::int64_t processors = gpu_attribute(cudaDevAttrMultiProcessorCount);
    // L1 is the same memory as the shared one, and a little larger.
    const std::int64_t l1 = processors * gpu_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    return {.kind = "cuda",
            .name = device::gpu_name(),
            .free_bytes = static_cast<double>(device::free_gpu_bytes() + arrays_ * bytes_),
            .caches = {{"L1", static_cast<double>(l1)},
                       {"L2", static_cast<double>(gpu_attribute(cudaDevAttrL2CacheSize))}},
            .granule = processors * 256 * 32,
            .copy_function = "cudaMemcpy",
            .readings = {Reading::cached, Reading::past_l1}};
  }

  void allocate(int arrays, std::int64_t bytes) override {
    memory_ = {};
    stream_.clear(memory_.reserve(arrays * bytes), arrays * bytes);
    arrays_ = arrays;
    bytes_ = bytes;
  }

  void write(std::int64_t at, std::span<const std::byte> bytes) override {
    stream_.copy(memory_.get() + at, bytes.data(), bytes.size());
    stream_.wait();
  }

  void read(std::int64_t at, std::span<std::byte> bytes) override {
    stream_.copy(bytes.data(), memory_.get() + at, bytes.size());
    stream_.wait();
  }

  std::shared_ptr<std::byte> pin(std::int64_t bytes) override {
    return std::static_pointer_cast<std::byte>(
        std::shared_ptr<void>(device::allocate_pinned(bytes)));
  }

  double copy(std::int64_t floats, int launches) override {
    return timed(launches, [&] {
      gpu::copy(array<float>(0), array<float>(arrays_ / 2), floats, arrays_ / 2, bytes_ / 4,
                stream_.get());
    });
  }

  double system_copy(int launches) override {
    return timed(launches, [&] {
      stream_.copy(array<void>(arrays_ / 2), array<void>(0), arrays_ / 2 * bytes_);
    });
  }

  double stream(StreamKernel kernel) override {
    return timed(1, [&] { gpu::stream(kernel, array<double>(0), bytes_ / 8, stream_.get()); });
  }

  double transpose(int side, bool tiled) override {
    return timed(
        1, [&] { gpu::transpose(array<float>(0), array<float>(1), side, tiled, stream_.get()); });
  }

  double sum(std::int64_t bytes, int trials, Reading reading, std::uint32_t& total) override {
    stream_.clear(total_.get(), 1);
    const double seconds = timed(1, [&] {
      gpu::sum(memory_.get(), bytes, trials, reading == Reading::past_l1, total_.get(),
               stream_.get());
    });
    total = stream_.download(total_.get(), 1)[0];
    return seconds;
  }

  double update(const Update& work) override {
    return timed(1, [&] { gpu::update(memory_.get() + work.first_byte, work, stream_.get()); });
  }

  double multiply(int side, device::Arithmetic arithmetic) override {
    if (!blas_) blas_ = std::make_unique<device::Cublas>();
    return timed(1, [&] {
      blas_->multiply({side,
                       side,
                       side,
                       {array<void>(0), side},
                       {array<void>(1), side, true},
                       array<void>(2),
                       side,
                       arithmetic},
                      stream_.get());
    });
  }

 private:
  template <class T>
  [[nodiscard]] T* array(int number) const {
    return reinterpret_cast<T*>(memory_.get() + number * bytes_);
  }

  double timed(int launches, const std::function<void()>& enqueue) const {
    return measure::gpu_seconds(stream_, [&] {
      for (int i = 0; i < launches; ++i) enqueue();
      device::check(cudaGetLastError());
    });
  }

  device::Stream stream_;
  device::Buffer<std::byte> memory_;
  device::Buffer<std::uint32_t> total_{1};
  std::unique_ptr<device::Cublas> blas_;
  int arrays_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Probe> make_cuda_probe() {
  device::require_gpu();
  return std::make_unique<CudaProbe>();
}

}  // namespace sparseline::lab
