#pragma once

#include "chain/backend.hpp"
#include "chain/cuda/run/model.hpp"
#include "device/cuda_staging.hpp"

namespace sparseline::cuda {

/// The caller's side of a batch: its stream, and its dense rows wherever they lie.
class Caller {
 public:
  explicit Caller(const Model& model) : model_(model) {}

  /// Starts a call on sparse rows, on the batch's own stream.
  void begin();

  /// Starts a dense call. Rows on the host are sent to the GPU.
  void begin(const DenseCall& call);

  /// Ends a dense call whose output() has been written. Rows for the host are waited for.
  void end();

  /// To the host, and waits for it.
  void download(const device::Staging::Copy& copy);

  [[nodiscard]] const device::Stream& stream() const { return stream_; }
  [[nodiscard]] bool is_dense() const { return dense_; }
  [[nodiscard]] const DenseCall& call() const { return call_; }
  [[nodiscard]] const Activations& input() const { return input_; }
  [[nodiscard]] const Activations& output() const { return output_; }

 private:
  void use_stream(std::optional<cudaStream_t> other);

  const Model& model_;
  device::Stream stream_;
  device::Event last_call_{false};
  bool must_wait_ = false;  ///< For that call, before the next on this stream.
  bool is_captured_ = false;
  bool dense_ = false;
  DenseCall call_{};
  Activations input_;
  Activations output_;
  /// Its buffers serve many calls, so they are as large as lets two stay in a core's L2.
  device::Staging staging_{std::size_t{1} << 20U};
  device::Buffer<float> input_copy_;
  device::Buffer<float> output_copy_;
};

}  // namespace sparseline::cuda
