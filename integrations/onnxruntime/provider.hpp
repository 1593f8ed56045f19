#pragma once

#include "summary.hpp"

namespace sparseline::ort {

/// The execution provider of one session.
///
/// ONNX Runtime shows it each graph after folding the constants, innermost first, and has it
/// compile what it claimed before showing the next. Only then does it fuse what is left. Before and
/// after it expands functions, such as operators that it lacks in fp16, it shows the model again.
class Provider : public OrtEp {
 public:
  Provider(const Settings& settings, const OrtLogger* logger);

 private:
  struct Claim {
    Linear layer;
    Operands operands;
  };

  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  std::vector<std::vector<Node>> pack_products(Ort::ConstGraph graph);
  void compile(std::span<const OrtNode*> fused_nodes, OrtNodeComputeInfo** kernels);

  Settings settings_;
  Ort::Logger logger_;
  Summary summary_;
  bool has_seen_the_model_ = false;      ///< The last graph shown was the outermost.
  std::map<std::string, Claim> claims_;  ///< Of the current graph, by the name of the result.
};

/// Of the session that the calling thread made last with this provider.
const std::string& last_summary();

}  // namespace sparseline::ort
