// oneDNN's dense layers in int8 and 16 bits, as a baseline.

#include <dnnl.h>
#include <omp.h>

#include <cstring>
#include <optional>

#include "bench/layers/cold.hpp"
#include "bench/layers/typed.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "device/shared_library.hpp"
#include "kernels/cpu/int8/quantize.hpp"
#include "linear/integers.hpp"

#define ONEDNN(symbol) (*SPARSELINE_FIND(onednn(), symbol))

namespace sparseline::bench {
namespace {

const device::SharedLibrary& onednn() {
  static const device::SharedLibrary library({fmt::format("libdnnl.so.{}", DNNL_VERSION_MAJOR)});
  return library;
}

void check_onednn(dnnl_status_t status) {
  if (status != dnnl_success)
    fail<SystemError>("oneDNN failed with code {}", static_cast<int>(status));
}

/// Calls create(&handle, arguments...), and owns the handle.
template <class Object>
std::shared_ptr<Object> created(dnnl_status_t (&destroy)(Object*), auto& create,
                                auto... arguments) {
  Object* object = nullptr;
  check_onednn(create(&object, arguments...));
  return {object, &destroy};
}

using DnnlMemory = std::shared_ptr<dnnl_memory>;
using DnnlChoice = std::shared_ptr<dnnl_primitive_desc>;

dnnl_memory_desc_t dnnl_matrix(std::int64_t rows, std::int64_t columns, ElementType type,
                               dnnl_format_tag_t layout) {
  constexpr std::array kTypes{dnnl_f32, dnnl_f16, dnnl_bf16, dnnl_s8, dnnl_u8};
  dnnl_memory_desc_t matrix;
  check_onednn(ONEDNN(dnnl_memory_desc_init_by_tag)(&matrix, 2, std::array{rows, columns}.data(),
                                                    kTypes[static_cast<int>(type)], layout));
  return matrix;
}

/// One layer's operands, which all of oneDNN's ways share.
class DnnlLayer {
 public:
  explicit DnnlLayer(const LayerProblem& problem)
      : problem_(problem),
        rows_(problem),
        weights_(problem.weights.rows() * problem.weights.columns() * size_of(problem.type)) {
    SparseMatrix by_output = transposed(problem.weights);
    if (problem.type == ElementType::int8) {
      IntegerWeight weight = quantized(by_output, ElementType::fp32);
      by_output = weight.integers;
      for (float& scale : weight.scales) scale /= kInputSteps;
      check_onednn(ONEDNN(dnnl_primitive_attr_set_output_scales)(
          attributes_.get(), problem.outputs(), 1 << 1, weight.scales.data()));
      quantized_.resize(std::int64_t{problem.rows} * problem.inputs());
    }
    write_dense(by_output, {weights_.data(), problem.outputs(), problem.inputs(), problem.type});
  }

  /// Nothing if oneDNN has only its reference loops for that, or not even those.
  [[nodiscard]] static std::optional<Way> way(const std::shared_ptr<DnnlLayer>& layer,
                                              bool as_matmul, bool packed) {
    const DnnlChoice choice = layer->choose(as_matmul, packed);
    if (!choice) return std::nullopt;
    const char* kernel = nullptr;
    check_onednn(ONEDNN(dnnl_primitive_desc_query)(choice.get(), dnnl_query_impl_info_str, 0,
                                                   static_cast<void*>(&kernel)));
    if (std::string_view(kernel).starts_with("ref")) return std::nullopt;
    const auto primitive =
        created(ONEDNN(dnnl_primitive_destroy), ONEDNN(dnnl_primitive_create), choice.get());
    const std::string name = fmt::format("{}{} {}", as_matmul ? "matmul" : "inner product",
                                         packed ? ", packed," : "", kernel);
    std::vector<Way> copies;
    for (const DnnlMemory& weights : layer->copies_of_weights(choice, as_matmul)) {
      copies.push_back({name, [=] { layer->multiply(primitive.get(), weights.get()); },
                        [=] { layer->rows_.deliver(); }});
    }
    return in_turn(std::move(copies));
  }

 private:
  [[nodiscard]] bool is_int8() const { return problem_.type == ElementType::int8; }

  [[nodiscard]] dnnl_memory_desc_t x_matrix() const {
    return dnnl_matrix(problem_.rows, problem_.inputs(),
                       is_int8() ? ElementType::uint8 : problem_.type, dnnl_ab);
  }
  [[nodiscard]] dnnl_memory_desc_t y_matrix() const {
    return dnnl_matrix(problem_.rows, problem_.outputs(), rows_.y.type, dnnl_ab);
  }

  /// [outputs][inputs] in memory, unless the library may pack them.
  [[nodiscard]] dnnl_memory_desc_t weight_matrix(bool as_matmul, bool packed) const {
    return as_matmul ? dnnl_matrix(problem_.inputs(), problem_.outputs(), problem_.type,
                                   packed ? dnnl_format_tag_any : dnnl_ba)
                     : dnnl_matrix(problem_.outputs(), problem_.inputs(), problem_.type,
                                   packed ? dnnl_format_tag_any : dnnl_ab);
  }

  [[nodiscard]] DnnlMemory memory(const dnnl_memory_desc_t& matrix, const void* data) const {
    return created(ONEDNN(dnnl_memory_destroy), ONEDNN(dnnl_memory_create), &matrix, engine_.get(),
                   const_cast<void*>(data));
  }

  DnnlChoice choose(bool as_matmul, bool packed) {
    const auto [x, weights, y] =
        std::array{x_matrix(), weight_matrix(as_matmul, packed), y_matrix()};
    x_ = memory(x, is_int8() ? quantized_.data() : rows_.x.data);
    y_ = memory(y, rows_.y.data);
    dnnl_matmul_desc_t matmul;
    dnnl_inner_product_desc_t inner;
    dnnl_status_t status = as_matmul
                               ? ONEDNN(dnnl_matmul_desc_init)(&matmul, &x, &weights, nullptr, &y)
                               : ONEDNN(dnnl_inner_product_forward_desc_init)(
                                     &inner, dnnl_forward_inference, &x, &weights, nullptr, &y);
    dnnl_primitive_desc_t choice = nullptr;
    if (status == dnnl_success) {
      status = ONEDNN(dnnl_primitive_desc_create)(&choice,
                                                  as_matmul ? static_cast<void*>(&matmul) : &inner,
                                                  attributes_.get(), engine_.get(), nullptr);
    }
    if (status == dnnl_unimplemented) return nullptr;
    check_onednn(status);
    return {choice, &ONEDNN(dnnl_primitive_desc_destroy)};
  }

  [[nodiscard]] std::vector<DnnlMemory> copies_of_weights(const DnnlChoice& choice,
                                                          bool as_matmul) const {
    const dnnl_memory_desc_t plain = weight_matrix(as_matmul, false);
    const auto* const wanted =
        ONEDNN(dnnl_primitive_desc_query_md)(choice.get(), dnnl_query_weights_md, 0);
    const auto reorder = created(
        ONEDNN(dnnl_primitive_destroy), ONEDNN(dnnl_primitive_create),
        created(ONEDNN(dnnl_primitive_desc_destroy), ONEDNN(dnnl_reorder_primitive_desc_create),
                &plain, engine_.get(), wanted, engine_.get(), nullptr)
            .get());
    const DnnlMemory source = memory(plain, weights_.data());
    std::vector<DnnlMemory> copies(copies_for(problem_, real(std::ssize(weights_))));
    for (DnnlMemory& copy : copies) {
      copy = memory(*wanted, DNNL_MEMORY_ALLOCATE);  // NOLINT(performance-no-int-to-ptr)
      execute(reorder.get(), {{DNNL_ARG_FROM, source.get()}, {DNNL_ARG_TO, copy.get()}});
    }
    return copies;
  }

  void execute(dnnl_primitive_t primitive, std::initializer_list<dnnl_exec_arg_t> arguments) const {
    check_onednn(
        execute_(primitive, stream_.get(), static_cast<int>(arguments.size()), arguments.begin()));
  }

  /// In int8 it too must find each row's range and quantize it. It is spared the zero point.
  void multiply(dnnl_primitive_t primitive, dnnl_memory_t weights) {
    constexpr std::int64_t kRowsAtOnce = 16;
    const std::int64_t rows = is_int8() ? problem_.rows : 0;
    parallel_shares(ceil_div(rows, kRowsAtOnce), [&](std::int64_t block) {
      std::vector<std::uint8_t> own(round_up(problem_.inputs(), 64));
      for (auto row = block * kRowsAtOnce; row < std::min(rows, (block + 1) * kRowsAtOnce); ++row) {
        cpu::int8::quantize(rows_.x, row, {cpu::int8::range_of(rows_.x, row).high / kInputSteps, 0},
                            own.data());
        std::memcpy(&quantized_[row * problem_.inputs()], own.data(), problem_.inputs());
      }
    });
    execute(primitive,
            {{DNNL_ARG_SRC, x_.get()}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, y_.get()}});
  }

  LayerProblem problem_;
  TypedRows rows_;
  std::vector<std::byte> weights_;
  CacheAligned<std::uint8_t> quantized_;
  decltype(dnnl_primitive_execute)* execute_ = &ONEDNN(dnnl_primitive_execute);
  std::shared_ptr<dnnl_engine> engine_ =
      created(ONEDNN(dnnl_engine_destroy), ONEDNN(dnnl_engine_create), dnnl_cpu, 0);
  std::shared_ptr<dnnl_stream> stream_ =
      created(ONEDNN(dnnl_stream_destroy), ONEDNN(dnnl_stream_create), engine_.get(),
              dnnl_stream_default_flags);
  std::shared_ptr<dnnl_primitive_attr> attributes_ =
      created(ONEDNN(dnnl_primitive_attr_destroy), ONEDNN(dnnl_primitive_attr_create));
  DnnlMemory x_;
  DnnlMemory y_;
};

}  // namespace

std::vector<Way> onednn_ways(const LayerProblem& problem) {
  omp_set_num_threads(thread_count());  // oneDNN has no setting of its own.
  const auto layer = std::make_shared<DnnlLayer>(problem);
  std::vector<Way> ways;
  for (const bool as_matmul : {true, false}) {
    for (const bool packed : {true, false}) {
      if (auto way = DnnlLayer::way(layer, as_matmul, packed)) ways.push_back(std::move(*way));
    }
  }
  if (ways.empty())
    fail<SystemError>("it has no {} kernel for this processor", name_of(problem.type));
  return ways;
}

}  // namespace sparseline::bench
