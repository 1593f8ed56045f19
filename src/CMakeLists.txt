file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp *.cu)
if(SPARSELINE_HAS_CUDA)
  list(REMOVE_ITEM sources without_cuda.cpp)
  # Only the target 90a has wgmma, and its code runs on no other card.
  set(for_hopper ${sources})
  list(FILTER for_hopper INCLUDE REGEX "_hopper\\.cu$")
  list(REMOVE_ITEM sources ${for_hopper})
  add_library(sparseline_hopper OBJECT ${for_hopper})
  set_target_properties(sparseline_hopper PROPERTIES CUDA_ARCHITECTURES OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_options(sparseline_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_compile_definitions(sparseline_hopper PRIVATE SPARSELINE_HAS_CUDA)
  target_include_directories(sparseline_hopper PRIVATE . ../include)
else()
  # What needs the toolkit. The GPU's packing and estimates do not.
  list(FILTER sources EXCLUDE REGEX
    "\\.cu$|_gpu\\.cpp$|^chain/cuda/run/|^device/(cuda|.*cublas)|^measure/gpu")
endif()
add_library(sparseline STATIC ${sources})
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
  target_compile_definitions(sparseline PRIVATE SPARSELINE_HAS_CUDA)
  target_sources(sparseline PRIVATE $<TARGET_OBJECTS:sparseline_hopper>)
  # The static runtime looks for the driver only when it is called.
  target_link_libraries(sparseline PRIVATE CUDA::cudart_static)
  target_link_libraries(sparseline_internals INTERFACE CUDA::cudart_static)
  target_compile_definitions(sparseline_internals INTERFACE SPARSELINE_HAS_CUDA)
endif()
if(SPARSELINE_ONE_UNIT)
  sparseline_as_one_unit(sparseline)
else()
  sparseline_unit_per_folder(sparseline)
endif()
# Unoptimized, the kernels would take most of the time of the sanitized tests.
list(FILTER sources INCLUDE REGEX "_simd\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Sanitize>:-O1>)
