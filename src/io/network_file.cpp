#include <cmath>

#include "core/fail.hpp"
#include "io/layer_files.hpp"
#include "io/packed.hpp"
#include "io/safetensors.hpp"
#include "sparseline/io.hpp"

namespace sparseline {
namespace {

Network with_overrides(const std::filesystem::path& path, std::vector<Layer> layers, Ending ending,
                       const ReadOptions& options) {
  for (Layer& layer : layers) {
    const bool clamps = std::isfinite(layer.clamp.low) || std::isfinite(layer.clamp.high);
    if (options.bias) layer.bias = {*options.bias};
    if (options.cap && clamps) layer.clamp.high = *options.cap;
  }
  return within(path.string(), [&] { return Network(std::move(layers), ending); });
}

}  // namespace

Network read_network(const std::filesystem::path& path, const ReadOptions& options) {
  if (options.layers && *options.layers < 1) fail("at least one layer must be read");
  if (!io::has_packed_extension(path) && !io::is_safetensors(path)) {
    return with_overrides(path, io::read_layer_files(path, options), Ending::none, options);
  }
  Network packed = io::read_packed(path, options.layers);
  if (!options.bias && !options.cap) return packed;
  return with_overrides(path, {packed.layers().begin(), packed.layers().end()}, packed.ending(),
                        options);
}

}  // namespace sparseline
