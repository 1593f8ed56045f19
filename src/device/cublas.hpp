#pragma once

#include <cuda_runtime_api.h>

#include <memory>

struct cublasContext;

namespace sparseline::device {

/// A cuBLAS handle. The library is loaded by the first; SystemError says if it is absent.
class Cublas {
 public:
  Cublas();

  /// Enqueues c[m][n] = a[m][k] x b[k][n] in fp32, each matrix row after row.
  void multiply(int m, int n, int k, const float* a, const float* b, float* c,
                cudaStream_t stream) const;

 private:
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace sparseline::device
