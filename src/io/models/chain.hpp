#pragma once

#include <string>
#include <vector>

#include "sparseline/network.hpp"

namespace sparseline::io {

/// Gives the layer "relu", or the Activation of that name, in any letter case.
void set_activation(Layer& layer, std::string_view name);

/// The layers of a model so far. Its errors call them what the model's owner does.
class Chain {
 public:
  /// Throws if the layer does not follow the last, or has a value that is not finite.
  void add(const std::string& name, Layer layer);

  [[nodiscard]] bool empty() const { return layers_.empty(); }
  Layer& last() { return layers_.back(); }

  Network finish(Ending ending) { return Network(std::move(layers_), ending); }

 private:
  std::vector<Layer> layers_;
  std::string last_name_;
};

}  // namespace sparseline::io
