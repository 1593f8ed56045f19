#include <algorithm>
#include <array>
#include <fstream>

#include "core/fail.hpp"
#include "core/meaning.hpp"
#include "io/fields.hpp"
#include "io/json.hpp"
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
    if (options.bias) layer.bias = {*options.bias};
    if (options.cap && clamps(layer)) layer.clamp.high = *options.cap;
  }
  return Network(std::move(layers), whole ? network.ending() : Ending::none);
}

/// Nothing, if the path is not a model's file.
std::optional<Model> read_model_file(const std::filesystem::path& path,
                                     const ReadOptions& options) {
  constexpr std::array kPickles{".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin"};
  std::error_code ignored;
  const bool is_folder = is_directory(path, ignored);
  const std::string extension = is_folder ? "" : io::lower_case(path.extension().string());
  std::optional<io::Safetensors> tensors;
  if (extension == ".safetensors" || io::is_safetensors(path)) tensors = io::open_safetensors(path);
  if (tensors && !io::is_packed(*tensors)) return Model{io::read_state_dict(*tensors, options)};
  if (!options.order.empty() || !options.activation.empty())
    fail("only a state dict takes an order or an activation");
  if (tensors) return io::read_packed(std::move(*tensors), options.layers);
  if (extension == ".onnx") return io::read_onnx(path);
  if (extension == ".json") return Model{io::read_manifest(path, options.index_base)};
  if (std::ranges::count(kPickles, extension) > 0) {
    fail(
        "such files are pickles, which can run code and are never opened; save the model with "
        "safetensors.torch.save_file or torch.onnx.export");
  }
  return std::nullopt;
}

/// Whether it is a folder that save_pretrained wrote, or the settings in one.
bool is_of_hugging_face(const std::filesystem::path& path) {
  const auto settings = path.filename() == "config.json" ? path : path / "config.json";
  std::error_code absent;
  if (!is_regular_file(settings, absent)) return false;
  return nlohmann::json::parse(std::ifstream(settings), nullptr, false).contains("model_type");
}

}  // namespace

Model read_model(const std::filesystem::path& path, const ReadOptions& options) try {
  if (options.layers && *options.layers < 1) fail("at least one layer must be read");
  io::check_index_base(options.index_base);
  auto model = within(path.string(), [&] { return read_model_file(path, options); });
  auto layers = model ? std::vector<Layer>() : io::read_layer_files(path, options);
  return within(path.string(), [&] {
    if (!model) model = Model{Network(std::move(layers))};
    return Model{with_overrides(model->network, options), model->flattening};
  });
} catch (const InputError&) {
  if (!is_of_hugging_face(path)) throw;
  fail(
      "{}: is a Hugging Face model, which is not a chain of layers; load it with transformers and "
      "call sparseline.torch.accelerate(model), or run its ONNX export with "
      "sparseline.onnx.session(path)",
      path.string());
}

void write_model(const std::filesystem::path& path, const Model& model) {
  if (!io::has_packed_extension(path))
    fail("{}: a packed network's name must end in .safetensors", path.string());
  io::write_packed(path, model.network, model.flattening);
}

Network read_network(const std::filesystem::path& path, const ReadOptions& options) {
  return read_model(path, options).network;
}

}  // namespace sparseline
