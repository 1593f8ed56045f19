#pragma once

#include <span>
#include <vector>

#include "device/cuda.hpp"

namespace sparseline::device {

/// Stream::copy between the current GPU and the host. The driver takes pageable memory through
/// its own pinned buffer on one thread, at a fraction of what the bus carries. This has buffers
/// for each thread, from the first copy that is large enough to gain by them.
class Staging {
 public:
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  /// Larger buffers take longer to pin, but need fewer calls of the driver, for which threads
  /// queue.
  explicit Staging(std::size_t buffer_bytes = std::size_t{1} << 19U)
      : buffer_bytes_(buffer_bytes) {}

  void upload(const Stream& stream, std::span<const Copy> copies) { run(stream, copies, true); }
  void upload(const Stream& stream, const Copy& copy) { run(stream, {&copy, 1}, true); }
  void download(const Stream& stream, const Copy& copy) { run(stream, {&copy, 1}, false); }

 private:
  void run(const Stream& stream, std::span<const Copy> copies, bool uploads);

  std::size_t buffer_bytes_;
  std::vector<Copy> pieces_;  ///< Kept, so that a warm call allocates nothing.
  std::vector<Stream> streams_;
  Memory buffers_{nullptr, cudaFreeHost};
};

}  // namespace sparseline::device
