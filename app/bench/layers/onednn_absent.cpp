#include "bench/layers/arena.hpp"
#include "core/fail.hpp"

namespace sparseline::bench {

std::vector<Way> onednn_ways(const LayerProblem& /*problem*/) {
  fail<SystemError>("this Sparseline was built without the headers of oneDNN 2");
}

}  // namespace sparseline::bench
