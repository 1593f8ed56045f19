#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sparseline/matrix.hpp"
#include "sparseline/network.hpp"

namespace sparseline {

enum class Device : std::uint8_t { automatic, cpu, cuda, reference };

enum class Precision : std::uint8_t {
  fp32,
  fp16,  ///< Half-precision activations with fp32 sums. CUDA only.
};

struct EngineOptions {
  Device device = Device::automatic;
  Precision precision = Precision::fp32;
  int threads = 0;           ///< 0 leaves the number to OpenMP.
  std::int64_t rows = 1024;  ///< The usual rows per call. It affects speed, and limits nothing.
  bool merge_duplicates = false;  ///< Compute bit-identical rows once. The result is the same.
  /// The bytes of the device for the plan and the rows in flight. 0 is what the device has free.
  /// What does not fit goes in slices, and the result is the same.
  std::int64_t memory = 0;
  /// Multiply with fp32 FMA alone. Otherwise a GPU may make each product of three on its tensor
  /// cores, which is faster and keeps the same error bound.
  bool strict_fp32 = false;
};

struct Result {
  /// The input rows whose output is not all zero: from 0, ascending.
  std::vector<std::int64_t> categories;
  /// Their outputs, one row after another.
  std::vector<float> values;
};

/// A network, planned and loaded on one device. Use an engine from one thread at a time.
class Engine {
 public:
  explicit Engine(const Network& network, const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  Result run(const SparseMatrix& input);

  /// Dense rows, one after another, in the host's memory. `output` gets every row and must not
  /// overlap `input`. Nothing is allocated unless the call has more rows or survivors than any
  /// before. Duplicates are not merged.
  void run(std::span<const float> input, std::span<float> output);

  /// The same for rows in the GPU's memory. The work goes on `stream`, a cudaStream_t, and may not
  /// be done when this returns.
  void enqueue(const float* input, float* output, std::int64_t rows, void* stream);

  /// Never Device::automatic.
  [[nodiscard]] Device device() const;

  /// One line on why Device::automatic chose that device. Empty if it was asked for.
  [[nodiscard]] std::string device_reason() const;

  /// A description for people, such as "NVIDIA H100 80GB HBM3".
  [[nodiscard]] std::string device_name() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sparseline
