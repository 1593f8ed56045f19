#include "device/cublas.hpp"

#include <cublas_v2.h>

#include "core/fail.hpp"
#include "device/shared_library.hpp"

namespace sparseline::device {
namespace {

struct CublasApi {
  SharedLibrary library{fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR)};
  decltype(&cublasCreate_v2) create = SPARSELINE_FIND(library, cublasCreate_v2);
  decltype(&cublasDestroy_v2) destroy = SPARSELINE_FIND(library, cublasDestroy_v2);
  decltype(&cublasSetStream_v2) set_stream = SPARSELINE_FIND(library, cublasSetStream_v2);
  decltype(&cublasSgemm_v2) sgemm = SPARSELINE_FIND(library, cublasSgemm_v2);
  decltype(&cublasGetStatusString) describe = SPARSELINE_FIND(library, cublasGetStatusString);
};

const CublasApi& cublas() {
  static const CublasApi api;
  return api;
}

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail<SystemError>("cuBLAS failed: {}", cublas().describe(status));
  }
}

}  // namespace

Cublas::Cublas() {
  cublasHandle_t handle = nullptr;
  check_cublas(cublas().create(&handle));
  handle_.reset(handle, cublas().destroy);
}

void Cublas::multiply(int m, int n, int k, const float* a, const float* b, float* c,
                      cudaStream_t stream) const {
  const float one = 1;
  const float zero = 0;
  check_cublas(cublas().set_stream(handle_.get(), stream));
  // cuBLAS sees each matrix transposed, so the operands change places.
  check_cublas(cublas().sgemm(handle_.get(), CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b, n, a, k,
                              &zero, c, n));
}

}  // namespace sparseline::device
