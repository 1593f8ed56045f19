#include "bench/layers/cusparselt.hpp"

#include <cusparse.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "device/shared_library.hpp"

namespace sparseline::bench::cusparselt {
namespace {

/// Room for any of the library's objects, in any of its versions.
struct alignas(16) Object : std::array<std::byte, 16384> {};

/// A function that returns a status. The build has no header to take its type from.
template <class... Arguments>
struct Function {
  const char* name;

  void operator()(Arguments... arguments) const {
    static const device::SharedLibrary library{"libcusparseLt.so.0"};
    const cusparseStatus_t status =
        library.find<cusparseStatus_t(Arguments...)>(name)(arguments...);
    if (status != CUSPARSE_STATUS_SUCCESS) {
      fail<SystemError>("{} failed with status {}", name, static_cast<int>(status));
    }
  }
};

using Size = std::int64_t;
using Multiply = Function<Object*, Object*, const float*, const void*, const void*, const float*,
                          const void*, void*, void*, cudaStream_t*, int>;

constexpr Function<int, int*> kGetProperty{"cusparseLtGetProperty"};
constexpr Function<Object*> kInit{"cusparseLtInit"};
constexpr Function<Object*, Object*, Size, Size, Size, unsigned, cudaDataType, cusparseOrder_t>
    kDescribeDense{"cusparseLtDenseDescriptorInit"};
constexpr Function<Object*, Object*, Size, Size, Size, unsigned, cudaDataType, cusparseOrder_t, int>
    kDescribeSparse{"cusparseLtStructuredDescriptorInit"};
constexpr Function<Object*, Object*, cusparseOperation_t, cusparseOperation_t, Object*, Object*,
                   Object*, Object*, int>
    kDescribeProduct{"cusparseLtMatmulDescriptorInit"};
constexpr Function<Object*, Object*, Object*, int> kSelect{"cusparseLtMatmulAlgSelectionInit"};
constexpr Function<Object*, Object*, Object*, Object*> kPlan{"cusparseLtMatmulPlanInit"};
constexpr Function<Object*, Object*, std::size_t*> kWorkspace{"cusparseLtMatmulGetWorkspace"};
constexpr Function<Object*, Object*, std::size_t*, std::size_t*> kCompressedSize{
    "cusparseLtSpMMACompressedSize"};
constexpr Function<Object*, Object*, const void*, void*, void*, cudaStream_t> kCompress{
    "cusparseLtSpMMACompress"};
constexpr Multiply kSearch{"cusparseLtMatmulSearch"};
constexpr Multiply kMultiply{"cusparseLtMatmul"};

/// The objects refer to each other, so they stay in one place.
struct Plan {
  Object handle, weight, x, y, product, selection, plan;
  std::vector<device::Buffer<std::byte>> copies;
  device::Buffer<std::byte> workspace;
};

}  // namespace

std::optional<std::string> obstacle(const ConstTensorView& weight) {
  constexpr int kMultiple = 16;
  if (weight.rows % kMultiple != 0 || weight.columns % kMultiple != 0) {
    return "it takes only sizes that are multiples of 16";
  }
  const std::span values(static_cast<const std::uint16_t*>(weight.data),
                         weight.rows * weight.columns);
  for (std::size_t first = 0; first < values.size(); first += 4) {
    if (std::ranges::count(values.subspan(first, 4), 0) < 2) return "it takes only 2:4 patterns";
  }
  try {
    int version = 0;
    kGetProperty(MINOR_VERSION, &version);
  } catch (const SystemError&) {
    return "libcusparseLt.so.0 is not on the library path";
  }
  return std::nullopt;
}

Product plan(const ConstTensorView& weight, std::size_t copies, const void* x, void* y, int rows,
             const device::Stream& stream) {
  constexpr unsigned kAlignment = 16;
  constexpr int kHalfZeros = 0;
  constexpr int kFp32Sums = 2;
  constexpr int kDefaultKernel = 0;
  const auto own = std::make_shared<Plan>();
  Object* const handle = &own->handle;
  const cudaDataType type = weight.type == ElementType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
  const Size padded = round_up(rows, kRowMultiple);
  kInit(handle);
  kDescribeSparse(handle, &own->weight, weight.rows, weight.columns, weight.columns, kAlignment,
                  type, CUSPARSE_ORDER_ROW, kHalfZeros);
  kDescribeDense(handle, &own->x, padded, weight.columns, weight.columns, kAlignment, type,
                 CUSPARSE_ORDER_ROW);
  kDescribeDense(handle, &own->y, weight.rows, padded, weight.rows, kAlignment, type,
                 CUSPARSE_ORDER_COL);
  kDescribeProduct(handle, &own->product, CUSPARSE_OPERATION_NON_TRANSPOSE,
                   CUSPARSE_OPERATION_TRANSPOSE, &own->weight, &own->x, &own->y, &own->y,
                   kFp32Sums);
  kSelect(handle, &own->selection, &own->product, kDefaultKernel);
  kPlan(handle, &own->plan, &own->product, &own->selection);

  std::size_t bytes = 0;
  std::size_t scratch_bytes = 0;
  kCompressedSize(handle, &own->plan, &bytes, &scratch_bytes);
  const std::size_t dense_bytes = weight.rows * weight.columns * size_of(weight.type);
  device::Buffer<std::byte> dense;
  device::Buffer<std::byte> scratch;
  stream.copy(dense.reserve(dense_bytes), static_cast<const std::byte*>(weight.data), dense_bytes);
  own->copies.resize(copies);
  for (auto& copy : own->copies) {
    kCompress(handle, &own->plan, dense.get(), copy.reserve(bytes), scratch.reserve(scratch_bytes),
              stream.get());
  }

  const auto call = [own, x, y, queue = stream.get()](const Multiply& function, std::size_t copy) {
    const float one = 1;
    const float zero = 0;
    cudaStream_t only = queue;
    function(&own->handle, &own->plan, &one, own->copies[copy].get(), x, &zero, y, y,
             own->workspace.get(), &only, 1);
  };
  const auto make_room = [&] {
    std::size_t room = 0;
    kWorkspace(handle, &own->plan, &room);
    own->workspace.reserve(room);
  };
  make_room();
  call(kSearch, 0);
  stream.wait();
  make_room();
  return {[call](std::size_t copy) { call(kMultiply, copy); }, bytes};
}

}  // namespace sparseline::bench::cusparselt
