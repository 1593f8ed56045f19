#include "device/blas.hpp"

#include "device/shared_library.hpp"

namespace sparseline::device {
namespace {

const SharedLibrary& openblas() {
  static const SharedLibrary library{"libopenblas.so.0"};
  return library;
}

}  // namespace

void blas_multiply(int m, int n, int k, const float* a, const float* b, float* c, int threads) {
  // CBLAS fixes this signature and these constants, so its header is not needed to build.
  using Sgemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                     float, float*, int);
  constexpr int kRowMajor = 101;
  constexpr int kAsItIs = 111;
  static auto* const sgemm = openblas().find<Sgemm>("cblas_sgemm");
  static auto* const set_threads = openblas().find<void(int)>("openblas_set_num_threads");
  set_threads(threads);
  sgemm(kRowMajor, kAsItIs, kAsItIs, m, n, k, 1, a, k, b, n, 0, c, n);
}

std::string blas_kernels() { return openblas().find<const char*()>("openblas_get_corename")(); }

}  // namespace sparseline::device
