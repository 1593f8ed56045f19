#include "io/models/chain.hpp"

#include "core/layer_checks.hpp"
#include "io/fields.hpp"

namespace sparseline::io {

void set_activation(Layer& layer, std::string_view name) {
  const std::string word = lower_case(trimmed(name));
  if (word == "relu") {
    layer.clamp = {.low = 0};
  } else {
    layer.activation = Activation::named(word);
  }
}

void Chain::add(const std::string& name, Layer layer) {
  check_layer(layer, name);
  if (!empty()) check_link(last(), last_name_, layer, name);
  layers_.push_back(std::move(layer));
  last_name_ = name;
}

}  // namespace sparseline::io
