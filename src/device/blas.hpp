#pragma once

#include <string>

namespace sparseline::device {

/// c[m][n] = a[m][k] x b[k][n] by OpenBLAS on `threads` threads, each matrix row after row.
/// The library is loaded on first use; SystemError says if it is absent.
void blas_multiply(int m, int n, int k, const float* a, const float* b, float* c, int threads);

/// The processor that OpenBLAS chose its kernels for.
std::string blas_kernels();

}  // namespace sparseline::device
