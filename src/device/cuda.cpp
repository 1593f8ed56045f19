#include "device/cuda.hpp"

#include "core/fail.hpp"

namespace sparseline::device {

int current_gpu() {
  int gpu = 0;
  check(cudaGetDevice(&gpu));
  return gpu;
}

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::optional<int> gpu_holding(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address));
  // A thread that has no context yet is given no device pointer, even for a GPU's own memory.
  if (attributes.type != cudaMemoryTypeDevice && attributes.devicePointer == nullptr) {
    return std::nullopt;
  }
  return attributes.device;
}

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

void require_gpu() {
  if (const auto cause = why_no_gpu()) fail<SystemError>("CUDA is not available: {}", *cause);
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
  const cudaError_t status = cudaMallocHost(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail<SystemError>("the host is out of pinned memory: {} MB more are needed", bytes / 1'000'000);
  }
  check(status);
  return {memory, cudaFreeHost};
}

std::shared_ptr<void> pin(std::span<const std::byte> memory) {
  // A smaller array may share a page with another, which could then not be copied in one piece.
  constexpr std::size_t kLeast = std::size_t{64} << 20U;
  void* const start = const_cast<std::byte*>(memory.data());
  if (memory.size() < kLeast) return nullptr;
  if (cudaHostRegister(start, memory.size(), cudaHostRegisterPortable) == cudaSuccess) {
    return {start, cudaHostUnregister};
  }
  cudaGetLastError();
  return nullptr;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
}

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()));
}

Event::Event(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming));
  event_.reset(event);
}

double Event::seconds_since(const Event& start) const {
  float milliseconds = 0;
  check(cudaEventSynchronize(event_.get()));
  check(cudaEventElapsedTime(&milliseconds, start.event_.get(), event_.get()));
  return 1e-3 * milliseconds;
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue) {
  cudaGraph_t captured = nullptr;
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal));
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(stream.get(), &captured) == cudaSuccess) cudaGraphDestroy(captured);
    throw;
  }
  check(cudaStreamEndCapture(stream.get(), &captured));
  cudaGraphExec_t graph = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&graph, captured);
  cudaGraphDestroy(captured);
  check(status);
  graph_.reset(graph);
}

}  // namespace sparseline::device
