find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sparseline_tests ${sources} fuzz/targets.cpp)
target_include_directories(sparseline_tests PRIVATE .)
string(JOIN " " architectures ${CMAKE_CUDA_ARCHITECTURES})
target_compile_definitions(sparseline_tests PRIVATE
  SPARSELINE_TESTS="${CMAKE_CURRENT_SOURCE_DIR}" SPARSELINE_CUDA_ARCHITECTURES="${architectures}")
target_compile_options(sparseline_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(sparseline_tests PRIVATE sparseline_bench sparseline_lab hwy::hwy GTest::gmock GTest::gtest_main)
sparseline_as_one_unit(sparseline_tests)
gtest_discover_tests(sparseline_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# For a cross build, which has no use for the rest. It leaves out the slowest tests.
if(CMAKE_CROSSCOMPILING)
  add_executable(kernel_tests EXCLUDE_FROM_ALL
    allocations.cpp backend_test.cpp bound.cpp cpu_linear_test.cpp int8_test.cpp support.cpp
    ../app/lab/probes/cpu_kernels.cpp)
  target_include_directories(kernel_tests PRIVATE . ../app)
  target_link_libraries(kernel_tests PRIVATE sparseline_internals hwy::hwy GTest::gmock GTest::gtest_main)
  sparseline_as_one_unit(kernel_tests)
  add_custom_target(run_kernel_tests USES_TERMINAL
    COMMAND kernel_tests --gtest_brief=1 "--gtest_filter=-*FullSize*:*/reference:*/cpu_blas" VERBATIM)
endif()

# tools/fuzz builds this with Clang.
add_executable(sparseline_fuzz EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/targets.cpp)
target_include_directories(sparseline_fuzz PRIVATE .)
target_link_libraries(sparseline_fuzz PRIVATE sparseline_lab -fsanitize=fuzzer)
sparseline_as_one_unit(sparseline_fuzz)

file(GLOB programs CONFIGURE_DEPENDS compatibility/*.cpp)
foreach(source IN LISTS programs)
  get_filename_component(program "${source}" NAME_WE)
  add_executable(${program} "${source}")
  target_link_libraries(${program} PRIVATE sparseline::sparseline)
  add_test(NAME Compatibility.${program} COMMAND ${program} "${CMAKE_CURRENT_SOURCE_DIR}/compatibility")
endforeach()

# The command is tested from outside, with NumPy and SciPy as independent readers and writers.
set(SPARSELINE_TEST_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with pytest and SciPy")
function(add_command_tests name file)
  add_test(NAME ${name} COMMAND "${SPARSELINE_TEST_PYTHON}" -B -m pytest -q -rs -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/command/${file}")
  # The cost makes these long tests start first.
  set_tests_properties(${name} PROPERTIES COST 1
    ENVIRONMENT "SPARSELINE=$<TARGET_FILE:sparseline_command>;SPARSELINE_DATA=${SPARSELINE_SHARED_DATA}")
endfunction()
add_command_tests(Command.Run test_run.py)
add_command_tests(Command.Pruned test_pruned.py)
add_command_tests(Command.LabFiles test_lab_files.py)
add_command_tests(Command.LabCharts test_lab_charts.py)
add_command_tests(Command.LabMeasure test_lab_measure.py)
add_command_tests(Command.LabOffload test_lab_offload.py)
add_command_tests(Command.LabLogs test_lab_logs.py)
add_command_tests(Command.FullSizeLab test_lab_profile.py)
add_command_tests(Command.Tune test_tune.py)
add_command_tests(Command.Report test_report.py)
add_command_tests(Command.Ranks test_ranks.py)
add_command_tests(Command.FullSizeBench test_bench.py)
add_command_tests(Command.BenchPlot test_bench_plot.py)
add_command_tests(Command.Tools test_tools.py)
add_command_tests(Command.Compatibility test_compatibility.py)
add_command_tests(Command.Faults test_faults.py)
add_command_tests(Command.Misreads test_misreads.py)
add_command_tests(Command.FullSizeProcess test_process.py)
add_command_tests(Command.FullSizeLimits test_limits.py)
add_command_tests(Command.FullSizeInstall test_install.py)
if(SPARSELINE_HAS_CURL)
  add_command_tests(Command.Fetch test_fetch.py)
  add_command_tests(Command.FullSizeWalkthrough test_walkthrough.py)
endif()
add_command_tests(Command.FullSizeChallenge test_challenge.py)
if(NOT EXISTS "${SPARSELINE_SHARED_DATA}/challenge")
  set_tests_properties(Command.FullSizeChallenge PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endif()
