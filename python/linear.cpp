#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "binding.hpp"
#include "linear/state.hpp"

namespace sparseline::python {
namespace {

ElementType type_of(nb::dlpack::dtype type, const std::string& name) {
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return type.code == static_cast<int>(code) && type.bits == bits;
  };
  if (is(nb::dlpack::dtype_code::Float, 32)) return ElementType::fp32;
  if (is(nb::dlpack::dtype_code::Float, 16)) return ElementType::fp16;
  if (is(nb::dlpack::dtype_code::Bfloat, 16)) return ElementType::bf16;
  if (is(nb::dlpack::dtype_code::Int, 8)) return ElementType::int8;
  throw InputError(name + " must be float32, float16 or bfloat16");
}

/// Its last dimension holds the columns, and all the others count rows.
template <class Data>
BasicTensorView<Data> view_of(const auto& array, const std::string& name) {
  if (array.ndim() == 0 || !is_contiguous(array))
    throw InputError(name + " must be contiguous rows");
  const auto columns = static_cast<std::int64_t>(array.shape(array.ndim() - 1));
  return {array.data(), columns == 0 ? 0 : static_cast<std::int64_t>(array.size()) / columns,
          columns, type_of(array.dtype(), name),
          array.device_type() == nb::device::cuda::value ? Device::cuda : Device::cpu};
}

void run_linear(const Linear& layer, const nb::ndarray<nb::ro>& x, const nb::ndarray<>& out,
                const std::optional<nb::ndarray<>>& workspace, std::uintptr_t stream) {
  RunContext context{.stream = std::bit_cast<void*>(stream)};
  if (workspace) {
    if (!is_contiguous(*workspace)) throw InputError("the workspace must be contiguous");
    context.workspace = {static_cast<std::byte*>(workspace->data()), workspace->nbytes()};
  }
  const Unattended unattended;
  layer.run(view_of<const void>(x, "x"), view_of<void>(out, "out"), context);
}

/// For sparseline.torch, which has checked its tensors and has no time for DLPack. On the CPU the
/// workspace is the calling thread's, since new memory would fault in on every call.
void run_at(const Linear& layer, std::uintptr_t x, std::uintptr_t y, std::int64_t rows,
            std::uintptr_t workspace, std::size_t size, std::uintptr_t stream, int threads,
            std::uintptr_t bias) {
  const nb::gil_scoped_release released;
  RunContext context{.workspace = {std::bit_cast<std::byte*>(workspace), size},
                     .stream = std::bit_cast<void*>(stream),
                     .threads = threads};
  if (layer.device() == Device::cpu) {
    thread_local std::vector<std::byte> memory;
    memory.resize(std::max(memory.size(), layer.workspace_bytes(rows)));
    context.workspace = memory;
  }
  const ConstTensorView in{std::bit_cast<const void*>(x), rows, layer.inputs(), layer.type(),
                           layer.device()};
  const TensorView out{std::bit_cast<void*>(y), rows, layer.outputs(), layer.type(),
                       layer.device()};
  if (bias == 0) {
    layer.run(in, out, context);
  } else {
    Linear::State::run_adding(layer, in, std::bit_cast<const float*>(bias), out, context);
  }
}

void unpack(const Linear& layer, const nb::ndarray<nb::device::cpu>& out) {
  const Unattended unattended;
  layer.unpack(view_of<void>(out, "out"));
}

Linear from_int8(const Array<const std::int8_t, 2>& values, const Array<const float, 1>& scales,
                 ElementType type, std::int64_t rows, int threads) {
  const Unattended unattended;
  return Linear::from_quantized(
      {view_of<const void>(values, "the weight"), values_of(scales), {}, type}, {},
      {.rows = rows, .threads = threads});
}

SparseMatrix as_weight(const SparseMatrix& matrix) { return matrix; }

ConstTensorView as_weight(const nb::ndarray<nb::ro>& array) {
  return view_of<const void>(array, "the weight");
}

template <class Weight>
void construct(Linear* self, const Weight& weight, const Array<const float, 1>& bias, Device device,
               std::int64_t rows, int threads, bool strict_fp32, bool keep_dense, bool int8) {
  const Unattended unattended;
  new (self) Linear(
      as_weight(weight), values_of(bias),
      {device, rows, threads, {}, strict_fp32, keep_dense, int8 ? Quantize::int8 : Quantize::none});
}

}  // namespace

void bind_linear(nb::module_& module) {
  nb::enum_<ElementType>(module, "ElementType")
      .value("fp32", ElementType::fp32)
      .value("fp16", ElementType::fp16)
      .value("bf16", ElementType::bf16);
  nb::class_<Linear>(module, "Linear")
      .def("__init__", construct<SparseMatrix>)
      .def("__init__", construct<nb::ndarray<nb::ro>>)
      .def_prop_ro("inputs", &Linear::inputs)
      .def_prop_ro("outputs", &Linear::outputs)
      .def_prop_ro("type", &Linear::type)
      .def_prop_ro("device", &Linear::device)
      .def_prop_ro("bytes", &Linear::bytes)
      .def_prop_ro("scales",
                   [](const Linear& layer) {
                     return std::vector(layer.scales().begin(), layer.scales().end());
                   })
      .def_static("from_int8", from_int8)
      .def("speedup", [](const Linear& layer,
                         std::int64_t rows) { return layer.expected_speedup(rows, layer.type()); })
      .def("unpack", unpack, nb::arg("out").noconvert())
      .def("run_at", run_at)
      .def("workspace_bytes", &Linear::workspace_bytes)
      .def("describe", &Linear::describe)
      .def("run", run_linear, nb::arg("x").noconvert(), nb::arg("out").noconvert(),
           nb::arg("workspace").noconvert().none(), nb::arg("stream"));
}

}  // namespace sparseline::python
