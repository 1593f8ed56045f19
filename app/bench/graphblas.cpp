// SuiteSparse:GraphBLAS as a baseline. A layer of the challenge is a product, a bias on its
// entries, and a selection that drops what ReLU zeroes, and with it the dead rows.

// The header is C that also declares C++ types, so those come first.
#include <complex>
extern "C" {
#include <GraphBLAS.h>
}

#include <algorithm>
#include <memory>

#include "bench/baseline.hpp"
#include "bench/layers/arena.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"
#include "core/parallel.hpp"
#include "device/processor.hpp"
#include "device/shared_library.hpp"
#include "measure/timer.hpp"

#define GRAPHBLAS(symbol) (*SPARSELINE_FIND(graphblas(), symbol))

namespace sparseline::bench {
namespace {

void check_info(GrB_Info info) {
  if (info == GrB_OUT_OF_MEMORY) fail<SystemError>("it does not fit in memory");
  if (info != GrB_SUCCESS) {
    fail<SystemError>("GraphBLAS failed with code {}", static_cast<int>(info));
  }
}

const device::SharedLibrary& graphblas() {
  static const device::SharedLibrary library = [] {
    device::SharedLibrary loaded({fmt::format("libgraphblas.so.{}", GxB_IMPLEMENTATION_MAJOR)});
    check_info(SPARSELINE_FIND(loaded, GrB_init)(GrB_NONBLOCKING));
    return loaded;
  }();
  return library;
}

using Matrix = std::shared_ptr<std::remove_pointer_t<GrB_Matrix>>;

Matrix new_matrix(std::int64_t rows, std::int64_t columns) {
  GrB_Matrix matrix = nullptr;
  check_info(GRAPHBLAS(GrB_Matrix_new)(&matrix, GRAPHBLAS(GrB_FP32), rows, columns));
  return {matrix, [](GrB_Matrix done) { GRAPHBLAS(GrB_Matrix_free)(&done); }};
}

Matrix to_graphblas(const SparseMatrix& from) {
  std::vector<GrB_Index> rows;
  for (std::int64_t row = 0; row < from.rows(); ++row) rows.resize(from.offsets()[row + 1], row);
  const std::vector<GrB_Index> columns(from.indices().begin(), from.indices().end());
  Matrix matrix = new_matrix(from.rows(), from.columns());
  if (rows.empty()) return matrix;
  check_info(GRAPHBLAS(GrB_Matrix_build_FP32)(matrix.get(), rows.data(), columns.data(),
                                              from.values().data(), rows.size(),
                                              GRAPHBLAS(GrB_PLUS_FP32)));
  check_info(GRAPHBLAS(GrB_Matrix_wait)(matrix.get(), GrB_MATERIALIZE));
  return matrix;
}

Matrix apply_sparse_layer(const Matrix& in, std::int64_t rows, const Matrix& weights,
                          const Layer& layer) {
  Matrix out = new_matrix(rows, layer.weights.columns());
  GrB_Matrix y = out.get();
  const auto apply = GRAPHBLAS(GrB_Matrix_apply_BinaryOp2nd_FP32);
  const float bias = bias_of(layer, 0);
  check_info(GRAPHBLAS(GrB_mxm)(y, nullptr, nullptr, GRAPHBLAS(GrB_PLUS_TIMES_SEMIRING_FP32),
                                in.get(), weights.get(), nullptr));
  // Selecting first leaves fewer entries for the other two passes.
  check_info(GRAPHBLAS(GrB_Matrix_select_FP32)(y, nullptr, nullptr, GRAPHBLAS(GrB_VALUEGT_FP32), y,
                                               -bias, nullptr));
  check_info(apply(y, nullptr, nullptr, GRAPHBLAS(GrB_PLUS_FP32), y, bias, nullptr));
  check_info(apply(y, nullptr, nullptr, GRAPHBLAS(GrB_MIN_FP32), y, layer.clamp.high, nullptr));
  return out;
}

/// A layer with any bias and clamp. The bias is the product of a column of ones and a row.
struct FullLayer {
  Matrix ones;
  Matrix bias;
  Matrix weights;
  GrB_Descriptor turn;  ///< Transposes weights that are stored by output.
  std::int64_t rows;
  std::int64_t columns;
  Clamp clamp;

  /// Adding to a full matrix takes the fastest kernels, so the zeros stay.
  Matrix operator()(const Matrix& in) const {
    Matrix out = new_matrix(rows, columns);
    GrB_Matrix y = out.get();
    check_info(GRAPHBLAS(GrB_Matrix_assign_FP32)(y, nullptr, nullptr, 0, GRAPHBLAS(GrB_ALL), rows,
                                                 GRAPHBLAS(GrB_ALL), columns, nullptr));
    const auto add_product = [y](const Matrix& left, const Matrix& right, GrB_Descriptor how) {
      check_info(GRAPHBLAS(GrB_mxm)(y, nullptr, GRAPHBLAS(GrB_PLUS_FP32),
                                    GRAPHBLAS(GrB_PLUS_TIMES_SEMIRING_FP32), left.get(),
                                    right.get(), how));
    };
    add_product(ones, bias, nullptr);
    add_product(in, weights, turn);
    for (const auto& [bound, limit] : {std::pair(clamp.low, GRAPHBLAS(GrB_MAX_FP32)),
                                       std::pair(clamp.high, GRAPHBLAS(GrB_MIN_FP32))}) {
      if (std::isinf(bound)) continue;
      check_info(GRAPHBLAS(GrB_Matrix_apply_BinaryOp2nd_FP32)(y, nullptr, nullptr, limit, y, bound,
                                                              nullptr));
    }
    return out;
  }
};

using Step = std::function<Matrix(const Matrix&)>;

Step step_of(const Layer& layer, const Matrix& ones, std::int64_t rows, bool by_output) {
  if (layer.activation) fail<SystemError>("it has no {}", layer.activation.name());
  if (is_like_the_challenge(layer)) {
    return [rows, layer, weights = to_graphblas(layer.weights)](const Matrix& in) {
      return apply_sparse_layer(in, rows, weights, layer);
    };
  }
  if (layer.bias_rule != BiasRule::always && !layer.bias.empty()) {
    fail<SystemError>(
        "it takes the challenge's bias rule only with a ReLU and one bias of at most 0");
  }
  std::vector<float> bias(layer.weights.columns());
  for (std::int64_t i = 0; i < std::ssize(bias); ++i) bias[i] = bias_of(layer, i);
  return FullLayer{ones,
                   to_graphblas(SparseMatrix::from_dense(1, std::ssize(bias), bias)),
                   to_graphblas(by_output ? transposed(layer.weights) : layer.weights),
                   by_output ? GRAPHBLAS(GrB_DESC_T1) : nullptr,
                   rows,
                   std::ssize(bias),
                   layer.clamp};
}

Matrix without_zeros(const Matrix& matrix) {
  check_info(GRAPHBLAS(GrB_Matrix_select_FP32)(
      matrix.get(), nullptr, nullptr, GRAPHBLAS(GrB_VALUENE_FP32), matrix.get(), 0, nullptr));
  return matrix;
}

Result to_result(const Matrix& last, std::int64_t rows, std::int64_t columns, bool with_values) {
  GrB_Vector peaks = nullptr;
  check_info(GRAPHBLAS(GrB_Vector_new)(&peaks, GRAPHBLAS(GrB_FP32), rows));
  const std::unique_ptr<GrB_Vector, GrB_Info (*)(GrB_Vector*)> owner(&peaks,
                                                                     GRAPHBLAS(GrB_Vector_free));
  check_info(GRAPHBLAS(GrB_Matrix_reduce_Monoid)(
      peaks, nullptr, nullptr, GRAPHBLAS(GrB_MAX_MONOID_FP32), last.get(), nullptr));
  GrB_Index count = rows;
  std::vector<GrB_Index> live(count);
  check_info(GRAPHBLAS(GrB_Vector_extractTuples_FP32)(live.data(), nullptr, &count, peaks));
  live.resize(count);
  std::ranges::sort(live);
  Result result{{live.begin(), live.end()}, {}};
  if (!with_values) return result;

  check_info(GRAPHBLAS(GrB_Matrix_nvals)(&count, last.get()));
  std::vector<GrB_Index> row(count);
  std::vector<GrB_Index> column(count);
  std::vector<float> value(count);
  check_info(GRAPHBLAS(GrB_Matrix_extractTuples_FP32)(row.data(), column.data(), value.data(),
                                                      &count, last.get()));
  result.values.resize(live.size() * columns);
  for (GrB_Index i = 0; i < count; ++i) {
    result.values[(std::ranges::lower_bound(live, row[i]) - live.begin()) * columns + column[i]] =
        value[i];
  }
  return result;
}

Inference inference_of(const Network& network, const Matrix& input, std::int64_t rows,
                       bool by_output) {
  const Matrix ones = to_graphblas(SparseMatrix::from_dense(rows, 1, std::vector(rows, 1.0F)));
  std::vector<Step> steps;
  for (const Layer& layer : network.layers())
    steps.push_back(step_of(layer, ones, rows, by_output));
  if (!is_like_the_challenge(network.layers().back())) steps.emplace_back(without_zeros);
  return [steps, input, rows, outputs = network.outputs()](bool with_values) {
    Matrix y = input;
    for (const Step& step : steps) y = step(y);
    return to_result(y, rows, outputs, with_values);
  };
}

}  // namespace

Prepared prepare_graphblas(const Task& task) {
  const Network& network = task.network;
  const SparseMatrix& input = task.input;
  // Where the kernel overcommits, running out of memory would kill the process, not fail a call.
  // A product can be dense, at 12 bytes an entry, and is alive beside its input and its selection.
  std::int64_t widest = network.inputs();
  for (const Layer& layer : network.layers()) widest = std::max(widest, layer.weights.columns());
  const double needed = 24.0 * static_cast<double>(input.rows() * widest) +
                        12.0 * static_cast<double>(network.edges());
  if (needed > device::available_memory()) {
    fail<SystemError>("it may need {:.0f} GB of memory", needed / 1e9);
  }
  check_info(GRAPHBLAS(GxB_Global_Option_set)(GxB_GLOBAL_NTHREADS, thread_count()));
  const Matrix first = to_graphblas(input);
  const Inference by_input = inference_of(network, first, input.rows(), false);
  if (std::ranges::all_of(network.layers(), is_like_the_challenge)) return {by_input};
  const Inference by_output = inference_of(network, first, input.rows(), true);
  const auto seconds_of = [](const Inference& infer) {
    return measure::seconds([&] { infer(false); });
  };
  const std::vector<Trial> trials{{"[in][out]", seconds_of(by_input)},
                                  {"[out][in]", seconds_of(by_output)}};
  return trials[0].seconds <= trials[1].seconds ? Prepared{by_input, trials[0].way, trials}
                                                : Prepared{by_output, trials[1].way, trials};
}

/// Adding to a full matrix takes its fastest kernels. The result stays in its own form.
std::vector<Way> graphblas_ways(const LayerProblem& p) {
  constexpr double kMostProducts = 3e9;
  if (static_cast<double>(p.weights.nonzeros()) * p.rows > kMostProducts) {
    fail<SystemError>("it would take minutes");
  }
  check_info(GRAPHBLAS(GxB_Global_Option_set)(GxB_GLOBAL_NTHREADS, thread_count()));
  const Matrix input = to_graphblas(SparseMatrix::from_dense(
      p.rows, p.inputs(), std::span(p.input, std::size_t{1} * p.rows * p.inputs())));
  std::vector<Way> ways;
  for (const bool by_output : {false, true}) {
    const Matrix weights = to_graphblas(by_output ? transposed(p.weights) : p.weights);
    const Matrix output = new_matrix(p.rows, p.outputs());
    const auto multiply = [=, assign = GRAPHBLAS(GrB_Matrix_assign_FP32), all = GRAPHBLAS(GrB_ALL),
                           mxm = GRAPHBLAS(GrB_mxm), plus = GRAPHBLAS(GrB_PLUS_FP32),
                           semiring = GRAPHBLAS(GrB_PLUS_TIMES_SEMIRING_FP32),
                           turn = by_output ? GRAPHBLAS(GrB_DESC_T1) : nullptr] {
      check_info(assign(output.get(), nullptr, nullptr, 0, all, p.rows, all, p.outputs(), nullptr));
      check_info(mxm(output.get(), nullptr, plus, semiring, input.get(), weights.get(), turn));
    };
    ways.push_back({by_output ? "[out][in]" : "[in][out]", multiply, [=] {
                      std::ranges::copy(to_result(output, p.rows, p.outputs(), true).values,
                                        p.output);
                    }});
  }
  return ways;
}

}  // namespace sparseline::bench
