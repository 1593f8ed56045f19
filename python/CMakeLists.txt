find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core core.cpp linear.cpp)
target_link_libraries(_core PRIVATE sparseline_internals)
# PyTorch and CuPy bring CUDA runtimes of their own, which must not meet this one's symbols.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _core LIBRARY DESTINATION sparseline)
install(TARGETS sparseline_command RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
