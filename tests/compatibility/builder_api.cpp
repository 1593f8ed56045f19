// Uses the activations, the builder and write_model. Later versions must build and pass this
// unchanged.

#include <unistd.h>

#include <cmath>
#include <iostream>
#include <sparseline/sparseline.hpp>

namespace {

using namespace sparseline;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("wrong: " + what);
}

Network build() {
  NetworkBuilder builder;
  builder.shift(std::vector{-1.0});
  builder.multiply(SparseMatrix::from_dense(1, 2, std::vector<float>{1, -1}));
  builder.scale(std::vector{2.0, 4.0});
  builder.clamp({.high = 3});
  builder.activate({.function = Activation::leaky_relu, .alpha = 0.25});
  builder.end(Ending::log_softmax);
  return builder.finish();
}

}  // namespace

int main() try {
  for (const auto function : {Activation::none, Activation::tanh, Activation::sigmoid,
                              Activation::gelu, Activation::gelu_tanh, Activation::silu}) {
    require(Activation::named(Activation{function}.name()) == Activation{function}, "a name");
  }
  require(Activation::named("elu").function == Activation::elu && !Activation{}, "elu");

  const auto path = std::filesystem::temp_directory_path() /
                    ("builder-api-" + std::to_string(getpid()) + ".safetensors");
  write_model(path, {build(), Flattening::each_row});
  const Model model = read_model(path);
  std::filesystem::remove(path);
  require(model.flattening == Flattening::each_row, "flattening");
  require(model.network.layers()[0].activation.name() == "leaky_relu:0.25", "activation");

  std::vector<float> output(2);
  Engine(model.network).run(std::vector<float>{3}, output);
  require(std::abs(output[1] + std::log(1 + std::exp(5.0))) < 1e-5, "output");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
