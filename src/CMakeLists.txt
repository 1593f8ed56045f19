file(GLOB sources CONFIGURE_DEPENDS
  core/*.cpp io/*.cpp io/models/*.cpp generate/*.cpp plan/*.cpp plan/*/*.cpp measure/timer.cpp engine/*.cpp
  backends/reference/*.cpp backends/cpu/*.cpp)
add_library(sparseline STATIC ${sources} device/blas.cpp device/processor.cpp device/shared_library.cpp)
add_library(sparseline::sparseline ALIAS sparseline)
set_target_properties(sparseline PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(sparseline PRIVATE SPARSELINE_VERSION="${PROJECT_VERSION}")
target_compile_features(sparseline PUBLIC cxx_std_20)
target_include_directories(sparseline PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE .)
target_include_directories(sparseline SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
target_link_libraries(sparseline PRIVATE
  OpenMP::OpenMP_CXX Threads::Threads hwy::hwy fmt::fmt LibArchive::LibArchive ZLIB::ZLIB
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})

# What the command, the tests and the tools see beyond the public API.
add_library(sparseline_internals INTERFACE)
target_include_directories(sparseline_internals INTERFACE .)
target_compile_definitions(sparseline_internals INTERFACE SPARSELINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparseline_internals INTERFACE
  sparseline fmt::fmt nlohmann_json::nlohmann_json)

if(SPARSELINE_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS backends/cuda/*.cpp backends/cuda/kernels/*.cu)
  list(FILTER sources EXCLUDE REGEX "absent\\.cpp$")
  target_sources(sparseline PRIVATE ${sources} device/cuda.cpp device/cublas.cpp
    measure/gpu_timer.cpp)
  # The static runtime looks for the driver only when it is called.
  target_link_libraries(sparseline PRIVATE CUDA::cudart_static)
  target_link_libraries(sparseline_internals INTERFACE CUDA::cudart_static)
  target_compile_definitions(sparseline_internals INTERFACE SPARSELINE_HAS_CUDA)
else()
  target_sources(sparseline PRIVATE backends/cuda/absent.cpp)
endif()
sparseline_as_one_unit(sparseline)
# Unoptimized, the kernels would take most of the time of the sanitized tests.
set_source_files_properties(backends/cpu/kernels.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Sanitize>:-O1>)
