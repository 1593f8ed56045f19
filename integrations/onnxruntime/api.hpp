#pragma once

// ONNX Runtime hands over its functions when it loads this library, which so links to none of it.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>

namespace sparseline::ort {

/// The oldest release that is served: 1.24. Newer headers do not raise it.
inline constexpr std::uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion, "the headers of ONNX Runtime must be 1.24 or later");

inline constexpr const char* kProviderName = "SparselineExecutionProvider";

/// Runs `action` for a caller in C, which takes a status where C++ would throw.
OrtStatus* as_status(const auto& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace sparseline::ort
