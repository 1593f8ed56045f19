# The execution provider. It needs ONNX Runtime's headers, but links to none of its libraries.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  HINTS "${PROJECT_SOURCE_DIR}/build/onnxruntime/include"
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder of ONNX Runtime's headers, of 1.24 or later")
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "Building without the provider for ONNX Runtime (it needs its headers)")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sparseline_onnxruntime SHARED ${sources})
target_include_directories(sparseline_onnxruntime SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}")
target_compile_definitions(sparseline_onnxruntime PRIVATE SPARSELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparseline_onnxruntime PRIVATE sparseline fmt::fmt Threads::Threads)
# Its host has other copies of CUDA and the like, which must not meet these. It stays loaded,
# because OpenMP's threads may still be ending when ONNX Runtime lets go of it.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(sparseline_onnxruntime PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(sparseline_onnxruntime PROPERTIES
  LINK_DEPENDS "${exports}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
sparseline_as_one_unit(sparseline_onnxruntime)

if(SPARSELINE_PYTHON)
  install(TARGETS sparseline_onnxruntime LIBRARY DESTINATION sparseline/onnx)
else()
  install(TARGETS sparseline_onnxruntime)
endif()
