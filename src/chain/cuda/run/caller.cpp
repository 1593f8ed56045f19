#include "chain/cuda/run/caller.hpp"

#include <utility>

#include "core/fail.hpp"

namespace sparseline::cuda {

/// Calls share the workspace, so one on another stream waits for the last.
void Caller::use_stream(std::optional<cudaStream_t> other) {
  if (const int current = device::current_gpu(); current != model_.gpu) {
    fail("the engine is on GPU {}, but this thread's current GPU is {}", model_.gpu, current);
  }
  auto* const before = stream_.get();
  stream_.borrow(other);
  // That one handle names another stream in each thread.
  must_wait_ = must_wait_ || stream_.get() != before || before == cudaStreamPerThread;
  // A graph cannot wait for an event from outside it, and nothing outside for one of its own.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (other) device::check(cudaStreamIsCapturing(*other, &capture));
  is_captured_ = capture != cudaStreamCaptureStatusNone;
  if (!is_captured_ && std::exchange(must_wait_, false)) last_call_.hold(stream_);
}

void Caller::begin() {
  use_stream(std::nullopt);
  dense_ = false;
}

void Caller::begin(const DenseCall& call) {
  dense_ = true;
  call_ = call;
  input_ = {const_cast<float*>(call.input), model_.inputs.neurons, 0};
  output_ = {call.output, model_.outputs.neurons, 0};
  if (call.stream) {
    if (device::gpu_holding(call.input) != model_.gpu ||
        device::gpu_holding(call.output) != model_.gpu) {
      fail("the input and the output must lie in the memory of GPU {}", model_.gpu);
    }
    use_stream(static_cast<cudaStream_t>(*call.stream));
    return;
  }
  use_stream(std::nullopt);
  input_.data = input_copy_.reserve(call.rows * input_.width);
  staging_.upload(stream_, {input_.data, call.input, call.rows * input_.width * sizeof(float)});
  output_.data = output_copy_.reserve(call.rows * output_.width);
}

void Caller::download(const device::Staging::Copy& copy) {
  staging_.download(stream_, copy);
  stream_.wait();
}

void Caller::end() {
  if (!call_.stream) {
    download({call_.output, output_.data, call_.rows * output_.width * sizeof(float)});
    return;
  }
  const bool shares_nothing = model_.steps.size() == 1 && model_.workspace_bytes(call_.rows) == 0 &&
                              model_.inputs.in_place && model_.outputs.in_place;
  if (!shares_nothing && !is_captured_) last_call_.record(stream_);
}

}  // namespace sparseline::cuda
