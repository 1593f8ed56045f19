file(GLOB sources CONFIGURE_DEPENDS
  core/*.cpp io/*.cpp generate/*.cpp plan/*.cpp plan/gpu/*.cpp measure/*.cpp engine/*.cpp
  backends/reference/*.cpp backends/cpu/*.cpp)
add_library(sparseline STATIC ${sources} device/blas.cpp device/processor.cpp device/shared_library.cpp)
add_library(sparseline::sparseline ALIAS sparseline)
set_target_properties(sparseline PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(sparseline PUBLIC cxx_std_20)
target_include_directories(sparseline PUBLIC "${PROJECT_SOURCE_DIR}/include" PRIVATE .)
target_link_libraries(sparseline PRIVATE
  OpenMP::OpenMP_CXX hwy::hwy fmt::fmt nlohmann_json::nlohmann_json LibArchive::LibArchive
  ZLIB::ZLIB ${CMAKE_DL_LIBS})

# What the command, the tests and the tools see beyond the public API.
add_library(sparseline_internals INTERFACE)
target_include_directories(sparseline_internals INTERFACE .)
target_link_libraries(sparseline_internals INTERFACE
  sparseline fmt::fmt nlohmann_json::nlohmann_json)

if(SPARSELINE_HAS_CUDA)
  file(GLOB kernels CONFIGURE_DEPENDS backends/cuda/kernels/*.cu)
  target_sources(sparseline PRIVATE ${kernels} device/cuda.cpp device/cublas.cpp
    backends/cuda/backend.cpp backends/cuda/batch.cpp backends/cuda/live_rows.cpp)
  # The static runtime looks for the driver only when it is called.
  target_link_libraries(sparseline PRIVATE CUDA::cudart_static)
  target_link_libraries(sparseline_internals INTERFACE CUDA::cudart_static)
  target_compile_definitions(sparseline_internals INTERFACE SPARSELINE_HAS_CUDA)
else()
  target_sources(sparseline PRIVATE backends/cuda/absent.cpp)
endif()
sparseline_group_by_folder(sparseline)
