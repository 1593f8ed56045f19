#include "device/cuda.hpp"
#include "kernels/cuda/compact/layer.hpp"
#include "kernels/cuda/copy.hpp"
#include "kernels/cuda/cublas/cublas.hpp"
#include "kernels/cuda/records.hpp"
#include "linear/state.hpp"

namespace sparseline {
namespace {

using cuda::Activations;

static_assert(Linear::State::kAlignment % cuda::kWorkspaceAlignment == 0);

template <class Data>
Activations activations_of(const BasicTensorView<Data>& view) {
  return {const_cast<void*>(static_cast<const void*>(view.data)),
          static_cast<std::int32_t>(view.columns), 0, static_cast<std::int32_t>(view.row_stride)};
}

cuda::Target target_for(const auto& source, ElementType type) {
  const cuda::Limits limits = cuda::Limits::here();
  return {source.portable ? limits.portable() : limits, type, source.options.strict_fp32};
}

/// A kernel with its image on the current GPU.
class CudaLinear : public Linear::State {
 public:
  void launch(const ConstTensorView& x, const TensorView& y, std::byte* workspace,
              const RunContext& context) const final {
    const device::OnGpu there(gpu_);
    const auto is_here = [&](const void* data) { return device::gpu_holding(data) == gpu_; };
    if (!is_here(x.data) || !is_here(y.data) || (workspace != nullptr && !is_here(workspace))) {
      fail("x, y and the workspace must lie in the memory of GPU {}", gpu_);
    }
    enqueue({static_cast<cudaStream_t>(context.stream),
             image_.get(),
             workspace,
             {activations_of(x), activations_of(y), {static_cast<std::int32_t>(x.rows)}}});
  }

  [[nodiscard]] std::string describe(std::int64_t rows) const final {
    return kernel_->describe(rows).text;
  }

 protected:
  void upload(const cuda::Packed& packed) {
    kernel_ = packed.kernel;
    device = Device::cuda;
    bytes = packed.image.size();
    image_.reserve(bytes);
    const device::Stream stream;
    for (const auto& piece : packed.image.pieces()) {
      stream.copy(image_.get() + piece.offset, piece.bytes.data(), piece.bytes.size());
    }
    kernel_->prepare();
    stream.wait();
  }

  [[nodiscard]] const cuda::Kernel& kernel() const { return *kernel_; }

  [[nodiscard]] std::vector<std::byte> download_image() const {
    const device::OnGpu there(gpu_);
    return device::Stream().download(image_.get(), bytes);
  }

 private:
  /// With row-major operands.
  virtual void enqueue(const cuda::Call& call) const { kernel_->launch(call); }

  int gpu_ = device::current_gpu();
  std::shared_ptr<const cuda::Kernel> kernel_;
  device::Buffer<std::byte> image_;
};

class CudaFp32Linear final : public CudaLinear {
 public:
  explicit CudaFp32Linear(const LinearSource& source) : weight_(source.weight) {
    const auto [problem, choice, layer, numbering] =
        plan_linear(source, target_for(source, type), cuda::kTilingRules);
    problem_ = problem;
    cuda::Packed packed = choice.family->pack(problem, layer);
    if (packed.kernel->layout == Layout::blocked) {
      input_slots_ = layer.inputs;
      output_slots_ = layer.outputs;
      input_in_slot_ = packed.image.add(Numbering::identity(source.weight.columns()).neurons());
      slot_of_output_ = packed.image.add(numbering.slot_of);
    }
    upload(packed);
  }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override {
    return blocks_bytes(rows, input_slots_) + blocks_bytes(rows, output_slots_) +
           kernel().workspace_bytes(rows);
  }

  void unpack(const TensorView& weight) const override {
    const std::vector in_order = Numbering::identity(outputs).slot_of;
    write_rows(weight_.select(std::span(in_order).first(outputs)), in_order, weight);
  }

  [[nodiscard]] double expected_speedup(std::int64_t rows, ElementType /*dense*/) const override {
    cuda::Problem call = problem_;
    call.rows = rows;
    return cuda::cublas::plain_seconds(call) / kernel().cost(rows).seconds;
  }

 private:
  void enqueue(const cuda::Call& call) const override {
    if (kernel().layout == Layout::row_major) {
      kernel().launch(call);
      return;
    }
    const cuda::Queue queue{call.stream, kernel().target};
    const auto& [x, y, rows] = call.operands;
    std::byte* workspace = call.workspace;
    const auto take_blocks = [&](std::int32_t slots) {
      const int shift = std::countr_zero<unsigned>(block_rows_for(rows.bound, queue.target));
      return Activations{std::exchange(workspace, workspace + blocks_bytes(rows.bound, slots)),
                         slots, shift};
    };
    const Activations in = take_blocks(input_slots_);
    const Activations out = take_blocks(output_slots_);
    import_rows(queue, {x, in, rows}, input_in_slot_.in(call.image));
    kernel().launch({call.stream, call.image, workspace, {in, out, rows}});
    export_rows(queue, {out, y, rows}, slot_of_output_.in(call.image));
  }

  [[nodiscard]] std::size_t blocks_bytes(std::int64_t rows, std::int32_t slots) const {
    return round_up(rows, block_rows_for(rows, kernel().target)) * slots * size_of(type);
  }

  /// On the host. Some kernels split or round their copy, so it cannot give the weight back.
  ByOutput weight_;
  cuda::Problem problem_{};

  // For a blocked kernel, whose rows are copied to the workspace and back.
  std::int32_t input_slots_ = 0;
  std::int32_t output_slots_ = 0;
  cuda::Offset<std::int32_t> input_in_slot_;
  cuda::Offset<std::int32_t> slot_of_output_;
};

class CudaCompactLinear final : public CudaLinear {
 public:
  explicit CudaCompactLinear(const CompactSource& source) {
    const ConstTensorView& weight = source.weight;
    type = weight.type;
    upload(cuda::compact::pack_layer(
        compact_families(),
        {.tiling = {static_cast<int>(weight.rows), static_cast<int>(weight.columns)},
         .weights = {static_cast<const cuda::compact::Bits*>(weight.data), weight.row_stride},
         .bias = source.bias,
         .epilogue = {source.options.clamp.low, source.options.clamp.high, true},
         .rows = source.options.rows,
         .keep_dense = source.options.keep_dense,
         .target = target_for(source, type),
         .settings = source.settings}));
  }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override {
    return kernel().workspace_bytes(rows);
  }

  void unpack(const TensorView& weight) const override {
    layer().packing->unpack(download_image().data(),
                            {static_cast<cuda::compact::Bits*>(weight.data), weight.row_stride});
  }

  [[nodiscard]] double expected_speedup(std::int64_t rows, ElementType /*dense*/) const override {
    return layer().dense_seconds(rows) / layer().cost(rows).seconds;
  }

 private:
  [[nodiscard]] const cuda::compact::Layer& layer() const {
    return dynamic_cast<const cuda::compact::Layer&>(kernel());
  }
};

}  // namespace

std::shared_ptr<Linear::State> make_cuda_linear(const LinearSource& source) {
  device::require_gpu();
  return std::make_shared<CudaFp32Linear>(source);
}

std::shared_ptr<Linear::State> make_cuda_linear(const CompactSource& source) {
  device::require_gpu();
  return std::make_shared<CudaCompactLinear>(source);
}

Downloaded download(const ConstTensorView& matrix) {
  device::require_gpu();
  if (matrix.rows == 0) return {};
  const auto gpu = device::gpu_holding(matrix.data);
  if (!gpu) fail("the weight is said to be on the device cuda, but lies in no GPU's memory");
  const std::size_t row_bytes = matrix.columns * size_of(matrix.type);
  Downloaded copy{std::vector<std::byte>(matrix.rows * row_bytes),
                  std::make_shared<device::OnGpu>(*gpu)};
  // Any stream may still be writing it.
  device::check(cudaDeviceSynchronize());
  device::check(cudaMemcpy2D(copy.bytes.data(), row_bytes, matrix.data,
                             matrix.row_stride * size_of(matrix.type), row_bytes, matrix.rows,
                             cudaMemcpyDeviceToHost));
  return copy;
}

}  // namespace sparseline
