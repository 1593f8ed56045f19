#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "measure/timer.hpp"
#include "sparseline/tensor.hpp"

namespace sparseline::bench {

/// As frameworks allocate their tensors.
template <class T>
struct CacheAlignedAllocator : std::allocator<T> {
  static constexpr std::align_val_t kLine{64};
  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kLine));
  }
  void deallocate(T* data, std::size_t /*count*/) { ::operator delete(data, kLine); }
};
template <class T>
using CacheAligned = std::vector<T, CacheAlignedAllocator<T>>;

/// Y = X W, with X and Y dense, a row per input, in the memory of the device.
struct LayerProblem {
  const SparseMatrix& weights;
  int rows;
  const float* input;
  float* output;
  void* stream;  ///< On the GPU.

  // Only on the CPU.
  ElementType type = ElementType::fp32;  ///< In which the weights and the input are exact.
  bool cold = false;

  [[nodiscard]] int inputs() const { return static_cast<int>(weights.rows()); }
  [[nodiscard]] int outputs() const { return static_cast<int>(weights.columns()); }
};

/// One way in which a library can compute the product.
struct Way {
  std::string name;
  std::function<void()> multiply;
  std::function<void()> deliver = [] {};  ///< Untimed: writes a result kept in the library's form.
  int blas_threads = 0;                   ///< Set while it runs, unless 0.
  bool tf32 = false;                      ///< Whether it takes three TF32 products for one in fp32.
};

struct Library {
  std::string name;

  /// Throws SystemError if the library is absent or the problem is too large for it.
  std::vector<Way> (*ways)(const LayerProblem&);

  bool bf16 = false;  ///< Whether it rounds the weights, the input and the output to that.
};

/// One input and its output on one device, and the means to time what computes one from the other.
class Arena {
 public:
  virtual ~Arena() = default;

  [[nodiscard]] virtual const LayerProblem& problem() const = 0;
  [[nodiscard]] virtual std::vector<Library> libraries() const = 0;
  [[nodiscard]] virtual measure::Timing time(const Way& way,
                                             const measure::Budget& budget) const = 0;

  /// Runs it once, on an output of NaN.
  virtual std::vector<float> output_of(const Way& way) = 0;
};

std::unique_ptr<Arena> make_cpu_arena(const SparseMatrix& weights, std::span<const float> input);
std::unique_ptr<Arena> make_cpu_arena_in(ElementType type, const SparseMatrix& weights,
                                         std::span<const float> input);
std::unique_ptr<Arena> make_gpu_arena(const SparseMatrix& weights, std::span<const float> input);

std::vector<Way> graphblas_ways(const LayerProblem& problem);
std::vector<Way> onednn_ways(const LayerProblem& problem);
std::vector<Way> cublas_ways(const LayerProblem& p);
std::vector<Way> cublas_bf16_ways(const LayerProblem& p);
std::vector<Way> cusparse_ways(const LayerProblem& problem);

}  // namespace sparseline::bench
