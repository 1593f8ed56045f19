add_library(sparseline_bench STATIC
  bench/absent.cpp bench/baseline.cpp bench/blocks.cpp bench/cases.cpp bench/ceilings.cpp
  bench/reorder.cpp bench/verify.cpp bench/layers/cases.cpp bench/layers/cold.cpp bench/layers/contest.cpp
  bench/layers/cpu_arena.cpp bench/layers/typed.cpp)
target_include_directories(sparseline_bench PUBLIC .)
target_link_libraries(sparseline_bench PUBLIC sparseline_internals)

# The baselines' libraries are loaded on first use, so only their headers are needed here.
find_path(GRAPHBLAS_INCLUDE_DIR GraphBLAS.h PATH_SUFFIXES suitesparse)
if(GRAPHBLAS_INCLUDE_DIR)
  target_sources(sparseline_bench PRIVATE bench/graphblas.cpp)
  target_include_directories(sparseline_bench SYSTEM PRIVATE "${GRAPHBLAS_INCLUDE_DIR}")
  target_compile_definitions(sparseline_bench PRIVATE SPARSELINE_HAS_GRAPHBLAS)
endif()
# oneDNN 3 has another interface.
find_path(ONEDNN_INCLUDE_DIR dnnl.h)
if(ONEDNN_INCLUDE_DIR)
  file(STRINGS "${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h" is_onednn_2 REGEX "VERSION_MAJOR +2$")
endif()
if(is_onednn_2)
  target_sources(sparseline_bench PRIVATE bench/layers/onednn_ways.cpp)
  target_include_directories(sparseline_bench SYSTEM PRIVATE "${ONEDNN_INCLUDE_DIR}")
else()
  target_sources(sparseline_bench PRIVATE bench/layers/onednn_absent.cpp)
endif()
if(SPARSELINE_HAS_CUDA)
  target_sources(sparseline_bench PRIVATE bench/cublas.cpp bench/cusparse.cpp bench/cusparse_api.cpp
    bench/vendor_loop.cu bench/vendor_trial.cpp bench/layers/conversions.cu bench/layers/cublas_ways.cpp
    bench/layers/cusparse_ways.cpp bench/layers/gpu_arena.cpp bench/layers/compact_contest.cpp
    bench/layers/cusparselt.cpp)
endif()
sparseline_as_one_unit(sparseline_bench)

file(GLOB sources CONFIGURE_DEPENDS lab/*/*.cpp output/*.cpp tune/*.cpp report/*.cpp cluster/*.cpp)
list(FILTER sources EXCLUDE REGEX "mpi\\.cpp$")
list(FILTER sources EXCLUDE REGEX "/(cuda|opencl)_(probe|side)\\.cpp$")
# The benchmark of whole networks is here because it runs on ranks and shares the lab's doubts.
add_library(sparseline_lab STATIC ${sources} bench/benchmark.cpp)
target_include_directories(sparseline_lab PUBLIC .)
find_library(NETTLE_LIBRARY nettle REQUIRED)
target_link_libraries(sparseline_lab PUBLIC sparseline_bench PRIVATE hwy::hwy "${NETTLE_LIBRARY}")
# Its kernels and their checks must round alike. Only the kernels need to be fast.
target_compile_options(sparseline_lab PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;$<$<CONFIG:Release>:-O1>>")
set_source_files_properties(lab/probes/cpu_kernels.cpp lab/probes/cpu_probe.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_UNITY_BUILD_INCLUSION ON)
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(SPARSELINE_OPENCL AND OPENCL_INCLUDE_DIR)
  target_sources(sparseline_lab PRIVATE lab/probes/opencl_probe.cpp)
  target_include_directories(sparseline_lab SYSTEM PRIVATE "${OPENCL_INCLUDE_DIR}")
  target_compile_definitions(sparseline_lab PRIVATE SPARSELINE_HAS_OPENCL)
endif()
if(SPARSELINE_HAS_CUDA)
  target_sources(sparseline_lab PRIVATE lab/probes/cuda_probe.cpp lab/probes/cuda_kernels.cu
    lab/offload/cuda_side.cpp)
endif()
if(SPARSELINE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()
if(SPARSELINE_MPI AND MPI_FOUND)
  target_sources(sparseline_lab PRIVATE cluster/mpi.cpp)
  target_link_libraries(sparseline_lab PRIVATE MPI::MPI_CXX)
else()
  target_sources(sparseline_lab PRIVATE cluster/no_mpi.cpp)
endif()
sparseline_as_one_unit(sparseline_lab)

add_library(sparseline_fetch STATIC fetch/data_sets.cpp fetch/disk.cpp fetch/download.cpp
  fetch/layer_archive.cpp fetch/partial_file.cpp fetch/store.cpp)
target_include_directories(sparseline_fetch PUBLIC .)
target_link_libraries(sparseline_fetch PUBLIC sparseline_internals)
target_compile_options(sparseline_fetch PRIVATE $<$<CONFIG:Release>:-O1>)
# libcurl is loaded on first use too.
find_package(CURL 7.85)
if(CURL_FOUND)
  target_sources(sparseline_fetch PRIVATE fetch/http_curl.cpp)
  target_include_directories(sparseline_fetch SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
else()
  target_sources(sparseline_fetch PRIVATE fetch/http_absent.cpp)
endif()
set(SPARSELINE_HAS_CURL ${CURL_FOUND} PARENT_SCOPE)
sparseline_as_one_unit(sparseline_fetch)

find_package(CLI11 REQUIRED)
file(GLOB commands CONFIGURE_DEPENDS cli/*.cpp)
add_executable(sparseline_command ${commands})
set_target_properties(sparseline_command PROPERTIES OUTPUT_NAME sparseline)
sparseline_as_one_unit(sparseline_command)
target_compile_options(sparseline_command PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(sparseline_command PRIVATE
  sparseline_bench sparseline_fetch sparseline_lab CLI11::CLI11)
