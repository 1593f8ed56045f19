# Sets SPARSELINE_HAS_CUDA, and enables the language if a recent enough toolkit is installed.
set(SPARSELINE_HAS_CUDA OFF)
if(SPARSELINE_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(NOT SPARSELINE_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Building without CUDA (it needs a toolkit of version 12.8 or later)")
  return()
endif()

set(SPARSELINE_HAS_CUDA ON)
set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
# `native` would fail on a machine with no GPU. Later cards compile the virtual one on first use.
if(NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "")
endif()
enable_language(CUDA)
# Before 3.25.2, CMake does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
