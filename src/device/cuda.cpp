#include "device/cuda.hpp"

#include "core/fail.hpp"

namespace sparseline::device {
namespace {

int current_gpu() {
  int gpu = 0;
  check(cudaGetDevice(&gpu));
  return gpu;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears an error that need not fail later calls.
  fail<SystemError>("CUDA failed: {}", cudaGetErrorString(status));
}

std::optional<std::string> why_no_gpu() {
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version == 0) return "no NVIDIA driver is installed";
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    return cudaGetErrorString(status);
  }
  if (gpu_attribute(cudaDevAttrComputeCapabilityMajor) < 8) {
    return fmt::format("the {} is below compute capability 8.0", gpu_name());
  }
  return std::nullopt;
}

std::string gpu_name() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current_gpu()));
  return properties.name;
}

int gpu_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, current_gpu()));
  return value;
}

std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

Memory allocate(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail<SystemError>("the GPU is out of memory: {} MB more are needed and {} MB are free",
                      bytes / 1'000'000, free_gpu_bytes() / 1'000'000);
  }
  check(status);
  return {memory, cudaFree};
}

Memory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  return {memory, cudaFreeHost};
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
}

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()));
}

}  // namespace sparseline::device
