// cuSPARSE's SpMM, with the layout and the algorithm that its manual recommends for speed.

#include <cusparse.h>

#include "bench/vendor_loop.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "device/shared_library.hpp"

// Each use looks its symbol up once.
#define CUSPARSE(symbol)                                            \
  ([] {                                                             \
    static auto* const found = SPARSELINE_FIND(cusparse(), symbol); \
    return found;                                                   \
  }())

namespace sparseline::bench {
namespace {

const device::SharedLibrary& cusparse() {
  static const device::SharedLibrary library(
      {fmt::format("libcusparse.so.{}", CUSPARSE_VER_MAJOR)});
  return library;
}

void check_status(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) {
    fail<SystemError>("cuSPARSE failed: {}", CUSPARSE(cusparseGetErrorString)(status));
  }
}

class SparseProducts {
 public:
  explicit SparseProducts(const Network& network)
      : neurons_(network.inputs()), weights_(network.layers().size()) {
    cusparseHandle_t handle = nullptr;
    check_status(CUSPARSE(cusparseCreate)(&handle));
    handle_.reset(handle, CUSPARSE(cusparseDestroy));
    parallel_for(std::ssize(weights_), [&](std::int64_t i) {
      upload(transposed(network.layers()[i].weights), weights_[i]);
    });
  }

  void multiply(std::size_t layer, const Operands& operands, cudaStream_t stream) {
    const float one = 1;
    const float zero = 0;
    const auto in = dense(const_cast<float*>(operands.in), operands);
    const auto out = dense(operands.out, operands);
    const auto call = [&](auto function, auto last) {
      check_status(function(handle_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE,
                            CUSPARSE_OPERATION_NON_TRANSPOSE, &one, weights_[layer].matrix.get(),
                            in.get(), &zero, out.get(), CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2, last));
    };
    check_status(CUSPARSE(cusparseSetStream)(handle_.get(), stream));
    std::size_t bytes = 0;
    call(CUSPARSE(cusparseSpMM_bufferSize), &bytes);
    call(CUSPARSE(cusparseSpMM), workspace_.reserve(bytes));
  }

 private:
  struct Weights {
    device::Buffer<std::int32_t> offsets;
    device::Buffer<std::int32_t> indices;
    device::Buffer<float> values;
    std::shared_ptr<cusparseSpMatDescr> matrix;
  };

  static void upload(const SparseMatrix& from, Weights& to) {
    const device::Stream stream;
    stream.upload(to.offsets,
                  std::vector<std::int32_t>(from.offsets().begin(), from.offsets().end()));
    stream.upload(to.indices, from.indices());
    stream.upload(to.values, from.values());
    stream.wait();
    cusparseSpMatDescr_t matrix = nullptr;
    check_status(CUSPARSE(cusparseCreateCsr)(&matrix, from.rows(), from.columns(), from.nonzeros(),
                                             to.offsets.get(), to.indices.get(), to.values.get(),
                                             CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                                             CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    to.matrix.reset(matrix, CUSPARSE(cusparseDestroySpMat));
  }

  /// The padding is multiplied too: whole vectors of rows take the library's fastest kernels.
  std::shared_ptr<cusparseDnMatDescr> dense(float* values, const Operands& operands) const {
    cusparseDnMatDescr_t matrix = nullptr;
    check_status(CUSPARSE(cusparseCreateDnMat)(&matrix, neurons_, operands.pitch, operands.pitch,
                                               values, CUDA_R_32F, CUSPARSE_ORDER_ROW));
    return {matrix, CUSPARSE(cusparseDestroyDnMat)};
  }

  std::int64_t neurons_;
  std::shared_ptr<cusparseContext> handle_;
  std::vector<Weights> weights_;
  device::Buffer<std::byte> workspace_;
};

}  // namespace

Inference prepare_cusparse(const Network& network, const SparseMatrix& input) {
  require_room(8 * static_cast<double>(network.edges()), network, input);
  return vendor_loop(
      network, input,
      std::bind_front(&SparseProducts::multiply, std::make_shared<SparseProducts>(network)));
}

}  // namespace sparseline::bench
