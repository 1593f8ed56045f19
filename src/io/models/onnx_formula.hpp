#pragma once

#include "io/models/onnx_constants.hpp"
#include "sparseline/network.hpp"

namespace sparseline::io::onnx {

/// Nodes that compute a function of each value, as exporters spell out GELU and SiLU, each in its
/// own order. The function is told by its values at many points, which is sound for smooth ones.
class Formula {
 public:
  explicit Formula(std::string_view argument);

  /// Returns false unless the node is smooth arithmetic on earlier results and single numbers.
  bool add(const Node& node, const Constants& constants);

  /// factor * activation(x) + term
  struct Match {
    Activation activation;
    double factor;
    double term;
  };

  [[nodiscard]] std::optional<Match> match(std::string_view result) const;

 private:
  std::map<std::string_view, Values> results_;
};

}  // namespace sparseline::io::onnx
