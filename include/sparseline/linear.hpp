#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "sparseline/engine.hpp"
#include "sparseline/tensor.hpp"

namespace sparseline {

enum class Quantize : std::uint8_t {
  none,
  int8,  ///< On the CPU: weights with a scale for each output, and inputs quantized in each call.
};

struct LinearOptions {
  Device device = Device::automatic;  ///< Automatic is where the weight lies.
  std::int64_t rows = 0;     ///< The usual rows per call, if known. It only picks the packing.
  int threads = 0;           ///< The most that a call on the CPU uses. 0 is OpenMP's number.
  Clamp clamp{};             ///< The activation.
  bool strict_fp32 = false;  ///< As in EngineOptions.
  bool keep_dense = false;   ///< For 16 bits on a GPU: hold the dense weight too, for many rows.
  Quantize quantize = Quantize::none;
  /// For int8: all rows of a call share a scale, as in ONNX's DynamicQuantizeLinear. Otherwise each
  /// row has its own.
  bool one_input_scale = false;
};

/// Stands for (values - zero point) x scale. Values that equal their zero point are left out.
struct QuantizedWeight {
  ConstTensorView values;                       ///< [outputs][inputs], int8 or uint8, on the CPU.
  std::span<const float> scales;                ///< One, or one for each output.
  std::span<const std::int32_t> zero_points{};  ///< The same, or none for 0.
  ElementType type = ElementType::fp32;         ///< The layer's: that of x and y.
};

/// Calls task(i) for each i below `count`, on any threads, and returns when all are done.
using ParallelFor =
    std::function<void(std::int64_t count, const std::function<void(std::int64_t)>& task)>;

/// What the caller lends to one call.
struct RunContext {
  /// On the layer's device. Its contents do not matter, so layers that run in turn can share one.
  std::span<std::byte> workspace{};
  void* stream = nullptr;      ///< On the GPU: a cudaStream_t.
  ParallelFor parallel_for{};  ///< On the CPU. Without it, the threads are OpenMP's.
  int threads = 0;  ///< The most of those, if fewer than the layer's. 0 is the layer's number.
};

/// y = clamp(x weight^T + bias), with the weight packed for one device.
///
/// It is immutable, so threads may share it. Copies share the packed weight.
class Linear {
 public:
  /// `weight` is [outputs][inputs], and its zeros are left out. Its type is the layer's.
  /// `bias` is empty or has a number for each output. Neither is needed afterwards.
  explicit Linear(const ConstTensorView& weight, std::span<const float> bias = {},
                  const LinearOptions& options = {});
  explicit Linear(const SparseMatrix& weight, std::span<const float> bias = {},
                  const LinearOptions& options = {});

  /// A layer in int8, on the CPU.
  static Linear from_quantized(const QuantizedWeight& weight, std::span<const float> bias = {},
                               const LinearOptions& options = {});

  /// Enough for any call with up to this many rows. It may be 0.
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const;

  /// `x` is [rows][inputs] and `y` [rows][outputs], both of the layer's type and on its device.
  /// A call allocates nothing. On the GPU it only enqueues its work, so a graph can capture it.
  /// Throws InputError, before any work, if an argument does not fit.
  void run(const ConstTensorView& x, const TensorView& y, const RunContext& context = {}) const;

  /// The same for a layer in int8 and an int8 or uint8 `x`, which means (x - zero_point) x scale.
  void run_quantized(const ConstTensorView& x, float scale, std::int32_t zero_point,
                     const TensorView& y, const RunContext& context = {}) const;

  /// Writes the weight to [outputs][inputs] of the layer's type on the CPU. It is exact, except
  /// that no zero is negative. A layer in int8 writes its integers times their scales or, to a view
  /// of int8, just the integers, less their zero points. That throws InputError if one does not
  /// fit.
  void unpack(const TensorView& weight) const;

  /// One for each output if the layer is in int8, and otherwise none.
  [[nodiscard]] std::span<const float> scales() const;

  /// An estimate, for a call with this many rows, against a tuned library's dense layer with
  /// weights of the type `dense`. Below 1, that is likely to be faster. On a GPU, `dense` must be
  /// type().
  [[nodiscard]] double expected_speedup(std::int64_t rows, ElementType dense) const;

  [[nodiscard]] std::int64_t inputs() const;
  [[nodiscard]] std::int64_t outputs() const;
  [[nodiscard]] ElementType type() const;

  /// Never Device::automatic.
  [[nodiscard]] Device device() const;

  /// What the packed weight takes on the device.
  [[nodiscard]] std::size_t bytes() const;

  /// For people: the kernel that a call with this many rows runs.
  [[nodiscard]] std::string describe(std::int64_t rows) const;

  class State;

 private:
  explicit Linear(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace sparseline
