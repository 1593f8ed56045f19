#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sparseline::device {

/// Throws SystemError unless `status` is success.
void check(cudaError_t status);

/// Why there is no GPU of compute capability 8.0 or more, if there is none.
std::optional<std::string> why_no_gpu();

/// Throws SystemError with that cause.
void require_gpu();

int current_gpu();

/// 0 if CUDA cannot start.
int gpu_count();

/// Makes a GPU the calling thread's current one while it lives.
class OnGpu {
 public:
  explicit OnGpu(int gpu) { check(cudaSetDevice(gpu)); }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() { cudaSetDevice(previous_); }

 private:
  int previous_ = current_gpu();
};

/// The GPU whose memory that is, if any.
std::optional<int> gpu_holding(const void* address);

std::string gpu_name();
int gpu_attribute(cudaDeviceAttr attribute);
std::size_t free_gpu_bytes();

using Memory = std::unique_ptr<void, cudaError_t (*)(void*)>;

/// Throws SystemError, with the sizes, if the device is short of memory.
Memory allocate(std::size_t bytes);
Memory allocate_pinned(std::size_t bytes);

/// Pins memory that exists, while the result lives. That is null if it cannot be pinned.
std::shared_ptr<void> pin(std::span<const std::byte> memory);

/// An array in the device's memory, which only grows.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t count) { reserve(count); }

  /// Growing loses the contents.
  T* reserve(std::size_t count) {
    if (count > capacity_) {
      capacity_ = 0;
      memory_.reset();
      memory_ = allocate(count * sizeof(T));
      capacity_ = count;
    }
    return get();
  }

  [[nodiscard]] T* get() const { return static_cast<T*>(memory_.get()); }

 private:
  Memory memory_{nullptr, cudaFree};
  std::size_t capacity_ = 0;
};

class Stream {
 public:
  Stream();

  [[nodiscard]] cudaStream_t get() const { return borrowed_.value_or(stream_.get()); }

  /// Stands for someone else's stream from now on, or for its own again.
  void borrow(std::optional<cudaStream_t> other) { borrowed_ = other; }

  void wait() const { check(cudaStreamSynchronize(get())); }

  /// In either direction. Pageable host memory may be reused as soon as this returns.
  void copy(void* to, const void* from, std::size_t bytes) const;

  template <class T>
  void upload(Buffer<T>& to, std::span<const std::type_identity_t<T>> values) const {
    copy(to.reserve(values.size()), values.data(), values.size_bytes());
  }

  template <class T>
  [[nodiscard]] std::vector<T> download(const T* from, std::size_t count) const {
    std::vector<T> values(count);
    copy(values.data(), from, count * sizeof(T));
    wait();
    return values;
  }

  template <class T>
  void clear(T* values, std::size_t count) const {
    if (count > 0) check(cudaMemsetAsync(values, 0, count * sizeof(T), get()));
  }

 private:
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
  std::optional<cudaStream_t> borrowed_;
};

class Event {
 public:
  /// An event that is not timed is cheaper.
  explicit Event(bool timed);

  void record(const Stream& stream) const { check(cudaEventRecord(event_.get(), stream.get())); }

  /// Makes later work on the stream wait for the event.
  void hold(const Stream& stream) const { check(cudaStreamWaitEvent(stream.get(), event_.get())); }

  /// Waits for this event.
  [[nodiscard]] double seconds_since(const Event& start) const;

 private:
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
};

/// Work that is enqueued once and replayed with no help from the host.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& enqueue);

  void launch(const Stream& stream) const { check(cudaGraphLaunch(graph_.get(), stream.get())); }

 private:
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> graph_{nullptr,
                                                                           cudaGraphExecDestroy};
};

}  // namespace sparseline::device
