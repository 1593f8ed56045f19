// The C++ API as it is. python/sparseline turns people's objects into its arguments.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <mutex>
#include <utility>

#include "binding.hpp"

using namespace sparseline;
using namespace sparseline::python;

namespace {

template <class T>
std::vector<T> copy_of(const Array<const T, 1>& array) {
  return {array.data(), array.data() + array.size()};
}

/// A NumPy array with a copy of the values.
template <class T>
nb::object array_of(std::span<const T> values) {
  return nb::ndarray<nb::numpy, const T>(values.data(), {values.size()}).cast(nb::rv_policy::copy);
}

/// A message may quote bytes that are not UTF-8, which nanobind's own translator cannot decode.
template <class Kind>
void bind_error(nb::module_& module, const char* name, nb::handle base) {
  const nb::exception<Kind> type(module, name, base);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind& error) {
          PyErr_Format(static_cast<PyObject*>(raised), "%s", error.what());
        }
      },
      type.ptr());
}

/// Python code may call one engine from several threads. They take turns.
class SharedEngine {
 public:
  SharedEngine(const Network& network, const EngineOptions& options)
      : engine_(network, options), inputs_(network.inputs()), outputs_(network.outputs()) {}

  [[nodiscard]] Device device() const { return engine_.device(); }
  [[nodiscard]] std::string device_reason() const { return engine_.device_reason(); }
  [[nodiscard]] std::string device_name() const { return engine_.device_name(); }

  void run_dense(const Array<const float, 2>& input, const Array<float, 2>& output) {
    const Caller caller(*this);
    const Unattended unattended;
    const auto turn = wait_for_turn();
    engine_.run(values_of(input), values_of(output));
  }

  /// Only the rows that are not all zero are written.
  void run_sparse(const SparseMatrix& input, const Array<float, 2>& output) {
    check_output(input.rows(), output.size());
    const Caller caller(*this);
    const Unattended unattended;
    const auto turn = wait_for_turn();
    const Result result = engine_.run(input);
    for (std::size_t i = 0; i < result.categories.size(); ++i) {
      std::copy_n(&result.values[i * outputs_], outputs_,
                  output.data() + result.categories[i] * outputs_);
    }
  }

  void enqueue(const nb::ndarray<const float, nb::device::cuda>& input,
               const nb::ndarray<float, nb::device::cuda>& output, std::uintptr_t stream) {
    if (!is_contiguous(input) || !is_contiguous(output)) {
      throw InputError("the input and out must be contiguous");
    }
    const auto rows = static_cast<std::int64_t>(input.size()) / inputs_;
    check_output(rows, output.size());
    const Caller caller(*this);
    const Unattended unattended;
    const auto turn = wait_for_turn();
    engine_.enqueue(input.data(), output.data(), rows, std::bit_cast<void*>(stream));
  }

 private:
  /// Counts a call from before it releases the GIL, which a fork holds too.
  class Caller {
   public:
    explicit Caller(SharedEngine& engine) : callers_(engine.callers_) {
      const pid_t process = getpid();
      if (callers_ > 0 && engine.process_ != process) {
        throw SystemError(
            "another thread was using this engine when the process forked; make a new Engine");
      }
      engine.process_ = process;
      ++callers_;
    }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { --callers_; }

   private:
    int& callers_;
  };

  void check_output(std::int64_t rows, std::size_t size) const {
    if (std::cmp_not_equal(size, rows * outputs_))
      throw InputError("the output has the wrong shape");
  }

  std::unique_lock<std::timed_mutex> wait_for_turn() {
    std::unique_lock turn(mutex_, std::try_to_lock);
    while (!turn && !turn.try_lock_for(std::chrono::milliseconds(50))) raise_pending_signal();
    return turn;
  }

  Engine engine_;
  std::int64_t inputs_;
  std::int64_t outputs_;
  std::timed_mutex mutex_;
  int callers_ = 0;
  pid_t process_ = 0;  ///< Of those callers.
};

void bind_enums(nb::module_& module) {
  nb::enum_<Device>(module, "Device")
      .value("auto", Device::automatic)
      .value("cpu", Device::cpu)
      .value("cuda", Device::cuda)
      .value("reference", Device::reference);
  nb::enum_<Precision>(module, "Precision")
      .value("fp32", Precision::fp32)
      .value("fp16", Precision::fp16);
  nb::enum_<BiasRule>(module, "BiasRule")
      .value("always", BiasRule::always)
      .value("where_nonzero", BiasRule::where_nonzero);
  nb::enum_<Flattening>(module, "Flattening")
      .value("none", Flattening::none)
      .value("each_row", Flattening::each_row)
      .value("the_rows", Flattening::the_rows);
  nb::enum_<Ending>(module, "Ending")
      .value("none", Ending::none)
      .value("sigmoid", Ending::sigmoid)
      .value("softmax", Ending::softmax)
      .value("log_softmax", Ending::log_softmax);
}

void bind_network(nb::module_& module) {
  const nb::class_<SparseMatrix> matrix(module, "Matrix");
  module.def("from_csr",
             [](std::int64_t columns, const Array<const std::int64_t, 1>& offsets,
                const Array<const std::int32_t, 1>& indices, const Array<const float, 1>& values) {
               const Unattended unattended;
               return SparseMatrix(columns, copy_of(offsets), copy_of(indices), copy_of(values));
             });
  module.def("from_dense", [](const Array<const float, 2>& values) {
    const Unattended unattended;
    return SparseMatrix::from_dense(values.shape(0), values.shape(1), values_of(values));
  });
  nb::class_<Layer>(module, "Layer")
      .def("__init__", [](Layer* self, const SparseMatrix& weights,
                          const Array<const float, 1>& bias, BiasRule rule, float low, float high,
                          std::string_view activation) {
        new (self) Layer{weights, copy_of(bias), rule, {low, high}, Activation::named(activation)};
      });
  nb::class_<NetworkBuilder>(module, "Builder")
      .def(nb::init<>())
      .def("multiply", &NetworkBuilder::multiply)
      .def("scale",
           [](NetworkBuilder& builder, const Array<const double, 1>& factors) {
             builder.scale(values_of(factors));
           })
      .def("shift", [](NetworkBuilder& builder,
                       const Array<const double, 1>& terms) { builder.shift(values_of(terms)); })
      .def("clamp",
           [](NetworkBuilder& builder, float low, float high) { builder.clamp({low, high}); })
      .def("activate", [](NetworkBuilder& builder,
                          std::string_view name) { builder.activate(Activation::named(name)); })
      .def("end", &NetworkBuilder::end)
      .def("finish", &NetworkBuilder::finish);
  nb::class_<Network>(module, "Network")
      .def(nb::init<std::vector<Layer>, Ending>())
      .def_prop_ro("inputs", &Network::inputs)
      .def_prop_ro("outputs", &Network::outputs)
      .def_prop_ro("edges", &Network::edges)
      .def_prop_ro("layers", [](const Network& network) { return network.layers().size(); })
      .def_prop_ro("ending", &Network::ending)
      .def("parts_of_layers", [](const Network& network) {
        nb::list parts;
        for (const auto& [weights, bias, rule, clamp, activation] : network.layers()) {
          parts.append(nb::make_tuple(
              nb::make_tuple(weights.columns(), array_of(weights.offsets()),
                             array_of(weights.indices()), array_of(weights.values())),
              array_of<float>(bias), nb::cast(rule).attr("name"), clamp.low, clamp.high,
              activation.name()));
        }
        return parts;
      });
  module.def("write_model",
             [](const std::filesystem::path& path, const Network& network, Flattening flattening) {
               const Unattended unattended;
               write_model(path, {network, flattening});
             });
  module.def(
      "read_model",
      [](const std::filesystem::path& path, std::optional<int> layers, std::optional<float> bias,
         std::optional<float> cap, int index_base, const std::vector<std::string>& order,
         const std::string& activation) {
        const Unattended unattended;
        const Model model = read_model(path, {.layers = layers,
                                              .bias = bias,
                                              .cap = cap,
                                              .index_base = index_base,
                                              .order = order,
                                              .activation = activation});
        return std::pair(model.network, model.flattening);
      },
      nb::arg("path"), nb::arg("layers").none(), nb::arg("bias").none(), nb::arg("cap").none(),
      nb::arg("index_base"), nb::arg("order"), nb::arg("activation"));
}

void bind_engine(nb::module_& module) {
  // An output that had to be converted would be a copy, and the result would be lost with it.
  const auto output = nb::arg("output").noconvert();
  nb::class_<SharedEngine>(module, "Engine")
      .def("__init__",
           [](SharedEngine* self, const Network& network, Device device, Precision precision,
              int threads, std::int64_t rows, bool merge_duplicates, std::int64_t memory,
              bool strict_fp32) {
             const Unattended unattended;
             new (self) SharedEngine(network, {device, precision, threads, rows, merge_duplicates,
                                               memory, strict_fp32});
           })
      .def_prop_ro("device", &SharedEngine::device)
      .def_prop_ro("device_reason", &SharedEngine::device_reason)
      .def_prop_ro("device_name", &SharedEngine::device_name)
      .def("run_dense", &SharedEngine::run_dense, nb::arg("input"), output)
      .def("run_sparse", &SharedEngine::run_sparse, nb::arg("input"), output)
      .def("enqueue", &SharedEngine::enqueue, nb::arg("input").noconvert(), output,
           nb::arg("stream"));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-anonymous-namespace): the macro declares static functions.
NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // torch.compile keeps its models until after Python has ended.
  bind_error<InputError>(module, "InputError", PyExc_ValueError);
  bind_error<SystemError>(module, "DeviceError", PyExc_RuntimeError);
  main_thread = nb::cast<std::uint64_t>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  bind_enums(module);
  bind_network(module);
  bind_engine(module);
  bind_linear(module);
}
