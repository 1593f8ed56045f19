#include "sparseline/linear.hpp"

#include <limits>

#include "core/layer_checks.hpp"
#include "core/limits.hpp"
#include "core/matrix_tools.hpp"
#include "kernels/cpu/convert.hpp"
#include "linear/state.hpp"

namespace sparseline {
namespace {

std::string_view name_of(Device device) {
  return std::array{"auto", "cpu", "cuda", "reference"}[static_cast<int>(device)];
}

template <class Data>
void check_view(const BasicTensorView<Data>& view, std::string_view name) {
  within(name, [&] { check_shape(view.rows, view.columns); });
  if (view.device != Device::cpu && view.device != Device::cuda) {
    fail("{} must lie on the device cpu or cuda, not {}", name, name_of(view.device));
  }
  if (view.rows == 0) return;
  if (view.row_stride < view.columns || view.row_stride > std::numeric_limits<int>::max()) {
    fail("{} has a row stride of {}; it must be from its {} columns to {}", name, view.row_stride,
         view.columns, std::numeric_limits<int>::max());
  }
  if (view.data == nullptr || std::bit_cast<std::uintptr_t>(view.data) % size_of(view.type) != 0) {
    fail("the data of {} is null, or not aligned to its type", name);
  }
}

template <class Data>
void check_operand(const BasicTensorView<Data>& view, std::string_view name, std::int64_t columns,
                   const Linear& layer, ElementType type) {
  check_view(view, name);
  if (view.type != type) {
    fail("{} is {}, but the layer is {}", name, name_of(view.type), name_of(layer.type()));
  }
  if (view.device != layer.device()) {
    fail("{} is on the device {}, but the layer is on {}", name, name_of(view.device),
         name_of(layer.device()));
  }
  if (view.columns != columns) {
    fail("{} has {} columns, but the layer takes {} inputs to {} outputs", name, view.columns,
         layer.inputs(), layer.outputs());
  }
}

/// From the first element to the last.
template <class Data>
std::span<const std::byte> extent_of(const BasicTensorView<Data>& view) {
  const auto elements = static_cast<std::size_t>((view.rows - 1) * view.row_stride + view.columns);
  return {static_cast<const std::byte*>(view.data), elements * size_of(view.type)};
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return !a.empty() && !b.empty() && std::less{}(a.data(), b.data() + b.size()) &&
         std::less{}(b.data(), a.data() + a.size());
}

/// Checks a call whose `x` must have this type, and returns the aligned start of its workspace.
std::byte* check_call(const Linear& layer, const ConstTensorView& x, ElementType type,
                      const TensorView& y, const RunContext& context) {
  check_operand(x, "x", layer.inputs(), layer, type);
  check_operand(y, "y", layer.outputs(), layer, layer.type());
  if (x.rows != y.rows) fail("x has {} rows, but y has {}", x.rows, y.rows);
  if (context.threads < 0) fail("threads cannot be negative");
  if (x.rows == 0) return nullptr;
  std::size_t room = layer.workspace_bytes(x.rows);
  if (context.workspace.size() < room) {
    fail("the workspace has {} bytes, but {} rows need {}", context.workspace.size(), x.rows, room);
  }
  const auto used = context.workspace.first(room);
  if (overlap(extent_of(x), extent_of(y)) || overlap(used, extent_of(x)) ||
      overlap(used, extent_of(y))) {
    fail("x, y and the workspace must not overlap");
  }
  void* start = used.data();
  std::align(Linear::State::kAlignment, 1, start, room);
  return used.empty() ? nullptr : static_cast<std::byte*>(start);
}

SparseMatrix nonzeros_of(const ConstTensorView& weight) {
  return build_rows(weight.rows, weight.columns, [&](std::int64_t row, RowBuilder& builder) {
    const std::int64_t first = row * weight.row_stride;
    std::vector<float> widened;
    if (weight.type != ElementType::fp32) {
      widened.resize(weight.columns);
      cpu::widen(weight.type,
                 {static_cast<const std::uint16_t*>(weight.data) + first, widened.size()},
                 widened.data());
    }
    const float* const values =
        widened.empty() ? static_cast<const float*>(weight.data) + first : widened.data();
    for (std::int32_t column = 0; column < weight.columns; ++column) {
      builder.add(column, values[column]);
    }
  });
}

void check_source(const SparseMatrix& weight, std::span<const float> bias,
                  const LinearOptions& options) {
  if (options.rows < 0 || options.rows > kMaxRows || options.threads < 0) {
    fail("rows must be from 0 to {}, and threads cannot be negative", kMaxRows);
  }
  if (options.device == Device::reference) fail("a Linear runs on the device cpu or cuda");
  if (options.device == Device::cuda && options.quantize == Quantize::int8) {
    fail("a Linear in int8 runs only on the device cpu");
  }
  if (!bias.empty() && std::ssize(bias) != weight.rows()) {
    fail("the layer has {} outputs but {} biases", weight.rows(), bias.size());
  }
  check_parameters(weight, bias, options.clamp, "the layer");
}

void check_compact_source(const CompactSource& source) {
  const ConstTensorView& weight = source.weight;
  check_source(SparseMatrix(weight.columns, std::vector<std::int64_t>(weight.rows + 1), {}, {}),
               source.bias, source.options);
  const std::uint16_t infinity = weight.type == ElementType::bf16 ? 0x7F80 : 0x7C00;
  parallel_for(weight.rows, [&](std::int64_t row) {
    const std::span values(static_cast<const std::uint16_t*>(weight.data) + row * weight.row_stride,
                           weight.columns);
    std::uint16_t largest = 0;
    for (const std::uint16_t bits : values)
      largest = std::max<std::uint16_t>(largest, bits & 0x7FFFU);
    if (largest >= infinity) fail("the layer has a NaN or infinite weight");
  });
}

/// On a GPU, what is packed for some tens of rows serves few and many well.
LinearOptions with_rows_for_gpu(LinearOptions options) {
  if (options.device == Device::cuda && options.rows == 0) options.rows = 64;
  return options;
}

}  // namespace

void write_row(std::span<const float> values, const TensorView& to, std::int64_t row) {
  const std::int64_t first = row * to.row_stride;
  if (to.type == ElementType::fp32) {
    std::ranges::copy(values, static_cast<float*>(to.data) + first);
  } else if (to.type == ElementType::int8) {
    std::ranges::transform(values, static_cast<std::int8_t*>(to.data) + first, [&](float value) {
      if (value < INT8_MIN || value > INT8_MAX) {
        fail("less its zero point, output {} has the weight {}, which is beyond int8", row, value);
      }
      return static_cast<std::int8_t>(value);
    });
  } else {
    cpu::narrow(to.type, values, static_cast<std::uint16_t*>(to.data) + first);
  }
}

void write_rows(const SparseMatrix& from, std::span<const std::int32_t> row_of,
                const TensorView& to) {
  parallel_ranges(to.rows, kTile, [&](std::int64_t first, std::int64_t end) {
    std::vector<float> values(from.columns());
    for (std::int64_t row = first; row < end; ++row) {
      copy_row(from, row_of[row], values);
      write_row(std::span(values).first(to.columns), to, row);
    }
  });
}

Linear Linear::State::make(const SparseMatrix& weight, std::span<const float> bias,
                           const LinearOptions& options, const Settings& settings, bool portable,
                           ElementType type) {
  check_source(weight, bias, options);
  const ThreadLimit limit(options.threads);
  if (options.quantize == Quantize::int8) {
    return Linear(make_int8_linear({quantized(weight, type), bias, options, settings, portable}));
  }
  const LinearSource source{ByOutput(weight), bias, with_rows_for_gpu(options), settings, portable};
  const auto state =
      options.device == Device::cuda ? make_cuda_linear(source) : make_cpu_linear(source, type);
  state->inputs = weight.columns();
  state->outputs = weight.rows();
  return Linear(state);
}

Linear Linear::State::make(ConstTensorView weight, std::span<const float> bias,
                           LinearOptions options, const Settings& settings, bool portable) {
  check_view(weight, "the weight");
  if (is_integer(weight.type))
    fail("a weight of {} needs its scales: see from_quantized", name_of(weight.type));
  if (options.device == Device::automatic) options.device = weight.device;
  const ThreadLimit limit(options.threads);
  Downloaded copy;
  if (weight.device == Device::cuda) {
    copy = download(weight);
    weight = {copy.bytes.data(), weight.rows, weight.columns, weight.type};
  }
  if (weight.type == ElementType::fp32 || options.device != Device::cuda) {
    return make(nonzeros_of(weight), bias, options, settings, portable, weight.type);
  }
  const CompactSource source{weight, bias, with_rows_for_gpu(options), settings, portable};
  check_compact_source(source);
  const auto state = make_cuda_linear(source);
  state->inputs = weight.columns;
  state->outputs = weight.rows;
  return Linear(state);
}

Linear Linear::State::make_quantized(const QuantizedWeight& weight, std::span<const float> bias,
                                     const LinearOptions& options, const Settings& settings) {
  check_view(weight.values, "the weight");
  const ThreadLimit limit(options.threads);
  Int8Source source{without_zero_points(weight), bias, options, settings, false};
  source.options.quantize = Quantize::int8;
  check_source(source.weight.integers, bias, source.options);
  return Linear(make_int8_linear(source));
}

Linear Linear::from_quantized(const QuantizedWeight& weight, std::span<const float> bias,
                              const LinearOptions& options) {
  return State::make_quantized(weight, bias, options, {});
}

Linear::Linear(const ConstTensorView& weight, std::span<const float> bias,
               const LinearOptions& options)
    : Linear(State::make(weight, bias, options, {})) {}

Linear::Linear(const SparseMatrix& weight, std::span<const float> bias,
               const LinearOptions& options)
    : Linear(State::make(weight, bias, options, {})) {}

std::size_t Linear::workspace_bytes(std::int64_t rows) const {
  check_shape(rows, inputs());
  const std::size_t aligned = rows == 0 ? 0 : state_->workspace_bytes(rows);
  return aligned == 0 ? 0 : aligned + State::kAlignment;
}

void Linear::run(const ConstTensorView& x, const TensorView& y, const RunContext& context) const {
  std::byte* const workspace = check_call(*this, x, type(), y, context);
  if (x.rows > 0) state_->launch(x, y, workspace, context);
}

void Linear::State::run_adding(const Linear& layer, const ConstTensorView& x, const float* bias,
                               const TensorView& y, const RunContext& context) {
  std::byte* const workspace = check_call(layer, x, layer.type(), y, context);
  if (x.rows > 0) layer.state_->launch_adding(x, bias, y, workspace, context);
}

void Linear::run_quantized(const ConstTensorView& x, float scale, std::int32_t zero_point,
                           const TensorView& y, const RunContext& context) const {
  if (scales().empty()) fail("only a layer in int8 takes a quantized x");
  if (!is_integer(x.type)) fail("a quantized x is int8 or uint8, not {}", name_of(x.type));
  check_zero_point(zero_point, x.type);
  std::byte* const workspace = check_call(*this, x, x.type, y, context);
  if (x.rows > 0) state_->launch_quantized(x, {scale, zero_point}, y, workspace, context);
}

void Linear::unpack(const TensorView& weight) const {
  check_view(weight, "the weight");
  if (weight.rows != outputs() || weight.columns != inputs()) {
    fail("the view is {} x {}, but the weight is {} x {}", weight.rows, weight.columns, outputs(),
         inputs());
  }
  if (weight.type != type() && (weight.type != ElementType::int8 || scales().empty())) {
    fail("the view is {}, but the layer is {}", name_of(weight.type), name_of(type()));
  }
  if (weight.device != Device::cpu) fail("a weight is unpacked to the device cpu");
  state_->unpack(weight);
}

std::span<const float> Linear::scales() const { return state_->scales; }

double Linear::expected_speedup(std::int64_t rows, ElementType dense) const {
  check_shape(rows, inputs());
  if (device() == Device::cuda && dense != type()) {
    fail("on a GPU, a layer in {} has no estimate against {}", name_of(type()), name_of(dense));
  }
  return state_->expected_speedup(std::max<std::int64_t>(1, rows), dense);
}

std::int64_t Linear::inputs() const { return state_->inputs; }
std::int64_t Linear::outputs() const { return state_->outputs; }
ElementType Linear::type() const { return state_->type; }
Device Linear::device() const { return state_->device; }
std::size_t Linear::bytes() const { return state_->bytes; }

std::string Linear::describe(std::int64_t rows) const {
  check_shape(rows, inputs());
  return state_->describe(std::max<std::int64_t>(1, rows));
}

}  // namespace sparseline
