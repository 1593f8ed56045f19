add_executable(kernel_sweep kernel_sweep.cpp)
target_link_libraries(kernel_sweep PRIVATE sparseline_lab hwy::hwy)
