#pragma once

namespace sparseline::bench {

/// OpenBLAS's SGEMM on the current number of threads, in FLOPs a second.
double sgemm_rate();

/// A large copy within the GPU's memory, in bytes read plus written a second.
double gpu_copy_rate();

}  // namespace sparseline::bench
