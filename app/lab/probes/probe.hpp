#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/product.hpp"
#include "lab/probes/work.hpp"
#include "sparseline/engine.hpp"

namespace sparseline::lab {

struct Cache {
  std::string name;
  double bytes;  ///< Of all its copies that the kernels use.
};

enum class Reading : std::uint8_t { cached, past_l1 };

struct Facts {
  std::string kind;  ///< "cpu", "cuda" or "opencl".
  std::string name;
  double free_bytes;
  std::vector<Cache> caches;  ///< Nearest first.
  std::int64_t granule;       ///< The bytes of a sweep's working set are a multiple of this.
  std::string copy_function;  ///< The system's own way to copy.
  std::vector<Reading> readings{};
  int most_trials = 1 << 24;
  bool has_fma = true;
};

/// One device, with one stretch of its memory and the lab's kernels. Each kernel returns the
/// seconds that the device took.
class Probe {
 public:
  virtual ~Probe() = default;

  [[nodiscard]] virtual Facts facts() const = 0;

  /// Replaces the memory with `arrays` arrays of `bytes` each, which is a multiple of 256.
  virtual void allocate(int arrays, std::int64_t bytes) = 0;

  // Both wait until they are done.
  virtual void write(std::int64_t at, std::span<const std::byte> bytes) = 0;
  virtual void read(std::int64_t at, std::span<std::byte> bytes) = 0;

  /// Host memory that the device reaches directly. It must not outlive the probe.
  virtual std::shared_ptr<std::byte> pin(std::int64_t bytes) = 0;

  /// In one launch, copies `floats` from each array of the first half to its twin in the second.
  virtual double copy(std::int64_t floats, int launches) = 0;

  /// Copies the first half of the memory to the second, by Facts::copy_function.
  virtual double system_copy(int launches) = 0;

  /// On three arrays of doubles: a, b and c.
  virtual double stream(StreamKernel kernel) = 0;

  /// A square of floats, from the first array to the second. `side` is a multiple of 32.
  virtual double transpose(int side, bool tiled) = 0;

  /// Adds up the first `bytes` as 32-bit words, `trials` times over.
  virtual double sum(std::int64_t bytes, int trials, Reading reading, std::uint32_t& total) = 0;

  virtual double update(const Update& work) = 0;

  /// By the vendor's BLAS, on squares: the third array is the first times the second's transpose.
  virtual double multiply(int side, device::Arithmetic arithmetic) = 0;
};

/// On as many threads as parallel_for has.
std::unique_ptr<Probe> make_cpu_probe();

// These throw SystemError, naming the library or the device that is missing.
std::unique_ptr<Probe> make_cuda_probe();
std::unique_ptr<Probe> make_opencl_probe(int platform, int device);

inline std::unique_ptr<Probe> make_probe(Device device) {
  return device == Device::cuda ? make_cuda_probe() : make_cpu_probe();
}

struct OpenclDevice {
  int platform;
  int device;
  std::string platform_name;
  std::string name;
  bool is_gpu;
};

std::vector<OpenclDevice> list_opencl_devices();

}  // namespace sparseline::lab
