#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/layer_files.hpp"
#include "io/models/models.hpp"
#include "io/packed.hpp"
#include "io/triples.hpp"
#include "sparseline/io.hpp"

namespace sparseline {
namespace {

Network with_overrides(const Network& network, const ReadOptions& options) {
  const auto all = network.layers();
  const auto count = options.layers.value_or(static_cast<int>(all.size()));
  if (count > std::ssize(all)) fail("has {} layers, but {} were asked for", all.size(), count);
  const bool whole = count == std::ssize(all);
  if (whole && !options.bias && !options.cap) return network;
  std::vector<Layer> layers(all.begin(), all.begin() + count);
  for (Layer& layer : layers) {
    const bool clamps = std::isfinite(layer.clamp.low) || std::isfinite(layer.clamp.high);
    if (options.bias) layer.bias = {*options.bias};
    if (options.cap && clamps) layer.clamp.high = *options.cap;
  }
  return Network(std::move(layers), whole ? network.ending() : Ending::none);
}

/// Nothing, if the path is not a model's file.
std::optional<Network> read_model(const std::filesystem::path& path, const ReadOptions& options) {
  constexpr std::array kPickles{".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin"};
  if (std::error_code ignored; is_directory(path, ignored)) return std::nullopt;
  const std::string extension = io::lower_case(path.extension().string());
  if (extension == ".onnx") return io::read_onnx(path);
  if (extension == ".json") return io::read_manifest(path, options.index_base);
  if (io::has_packed_extension(path) || io::is_safetensors(path)) {
    io::Safetensors file = io::map_safetensors(path);
    return io::is_packed(file) ? io::read_packed(std::move(file), options.layers)
                               : io::read_state_dict(file);
  }
  if (std::ranges::count(kPickles, extension) > 0) {
    fail(
        "such files are pickles, which can run code and are never opened; save the model with "
        "safetensors.torch.save_file or torch.onnx.export");
  }
  return std::nullopt;
}

}  // namespace

Network read_network(const std::filesystem::path& path, const ReadOptions& options) {
  if (options.layers && *options.layers < 1) fail("at least one layer must be read");
  io::check_index_base(options.index_base);
  auto network = within(path.string(), [&] { return read_model(path, options); });
  auto layers = network ? std::vector<Layer>() : io::read_layer_files(path, options);
  return within(path.string(), [&] {
    if (!network) network = Network(std::move(layers));
    return with_overrides(*network, options);
  });
}

}  // namespace sparseline
