#include "io/packed.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "io/fields.hpp"
#include "io/json.hpp"

namespace sparseline {

NLOHMANN_JSON_SERIALIZE_ENUM(BiasRule, {{BiasRule::always, "always"},
                                        {BiasRule::where_nonzero, "where_nonzero"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Ending, {{Ending::none, "none"},
                                      {Ending::sigmoid, "sigmoid"},
                                      {Ending::softmax, "softmax"},
                                      {Ending::log_softmax, "log_softmax"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Flattening, {{Flattening::none, "none"},
                                          {Flattening::each_row, "each_row"},
                                          {Flattening::the_rows, "the_rows"}})

namespace io {
namespace {

using nlohmann::json;

constexpr const char* kFormat = "sparseline-network";

/// A reader of version 1 would pass over an activation, and give other answers.
const char* oldest_version_for(const Network& network) {
  const bool activates = std::ranges::any_of(
      network.layers(), [](const Layer& layer) { return static_cast<bool>(layer.activation); });
  return activates || network.ending() == Ending::log_softmax ? "2" : "1";
}

template <class T>
std::string type_name() {
  return fmt::format("{}{}", std::is_floating_point_v<T> ? 'F' : 'I', 8 * sizeof(T));
}

/// XXH3 of each array in turn, seeded with the hash so far.
template <class... Spans>
std::string checksum(Spans... arrays) {
  std::uint64_t hash = 0;
  ((hash = hash_of(arrays, hash)), ...);
  return fmt::format("{:016x}", hash);
}

std::string tensor_name(std::int64_t layer, std::string_view part) {
  return fmt::format("layers.{}.{}", layer, part);
}

template <class T>
Tensor as_tensor(std::span<const T> values) {
  return {type_name<T>(), {std::ssize(values)}, std::as_bytes(values)};
}

template <class T>
std::span<const T> find_array(const Safetensors& file, const std::string& name) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) fail("tensor {} is missing", name);
  const auto& [type, shape, place] = found->second;
  const auto bytes = file.source.read(place);
  const std::span values(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  if (type != type_name<T>() || shape != std::vector<std::int64_t>{std::ssize(values)} ||
      values.size_bytes() != bytes.size() ||
      reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(T) != 0) {
    fail("tensor {} is not an aligned vector of {}", name, type_name<T>());
  }
  return values;
}

/// The library would take an unknown word for the first of the list.
template <class Enum>
Enum known(const json& word) {
  const auto value = word.get<Enum>();
  if (json(value) != word) fail("{} is not a word of this format", word.dump());
  return value;
}

Layer read_layer(const Safetensors& file, std::int64_t number, const json& description) {
  const auto offsets = find_array<std::int64_t>(file, tensor_name(number, "offsets"));
  const auto indices = find_array<std::int32_t>(file, tensor_name(number, "indices"));
  const auto values = find_array<float>(file, tensor_name(number, "values"));
  const auto bias = find_array<float>(file, tensor_name(number, "bias"));
  if (!kFuzzing && description.at("checksum") != checksum(offsets, indices, values, bias)) {
    fail("layer {} is damaged: its checksum does not match", number + 1);
  }
  const Clamp open;
  return {
      SparseMatrix::view(description.at("outputs"), offsets, indices, values, file.source.owner()),
      {bias.begin(), bias.end()},
      known<BiasRule>(description.at("bias_rule")),
      {description.value("low", open.low), description.value("high", open.high)},
      Activation::named(description.value("activation", "none"))};
}

json describe(const Layer& layer) {
  const SparseMatrix& weights = layer.weights;
  json description{{"outputs", weights.columns()},
                   {"bias_rule", layer.bias_rule},
                   {"checksum", checksum(weights.offsets(), weights.indices(), weights.values(),
                                         std::span(layer.bias))}};
  if (std::isfinite(layer.clamp.low)) description["low"] = layer.clamp.low;
  if (std::isfinite(layer.clamp.high)) description["high"] = layer.clamp.high;
  if (layer.activation) description["activation"] = layer.activation.name();
  return description;
}

}  // namespace

bool has_packed_extension(const std::filesystem::path& path) {
  return lower_case(path.extension().string()) == ".safetensors";
}

bool is_packed(const Safetensors& file) {
  const auto format = file.metadata.find("format");
  return format != file.metadata.end() && format->second == kFormat;
}

Model read_packed(Safetensors file, std::optional<int> wanted) {
  if (const std::string& version = file.metadata["version"]; version != "1" && version != "2") {
    fail("has format version {}, and this Sparseline reads only versions 1 and 2", shown(version));
  }
  const std::string& text = file.metadata["network"];
  if (!kFuzzing && file.metadata["checksum"] != checksum(std::span(text))) {
    fail("the header is damaged: its checksum does not match");
  }
  try {
    const json description = parse_json(text);
    const json& all = description.at("layers");
    const auto count = static_cast<int>(all.size());
    std::vector<Layer> layers(std::min(count, wanted.value_or(count)));
    parallel_for(std::ssize(layers),
                 [&](std::int64_t i) { layers[i] = read_layer(file, i, all.at(i)); });
    const bool whole = std::ssize(layers) == count;
    return {
        Network(std::move(layers), whole ? known<Ending>(description.at("ending")) : Ending::none),
        known<Flattening>(description.value("flattening", json("none")))};
  } catch (const json::exception&) {
    fail("the description of the layers is damaged");
  }
}

void write_packed(const std::filesystem::path& path, const Network& network,
                  Flattening flattening) {
  OutputFile file(path);
  const auto layers = network.layers();
  std::vector<json> descriptions(layers.size());
  parallel_for(std::ssize(layers), [&](std::int64_t i) { descriptions[i] = describe(layers[i]); });
  json description{{"layers", descriptions}, {"ending", network.ending()}};
  if (flattening != Flattening::none) description["flattening"] = flattening;
  const std::string text = description.dump();
  Safetensors contents;
  contents.metadata = {{"format", kFormat},
                       {"version", oldest_version_for(network)},
                       {"network", text},
                       {"checksum", checksum(std::span(text))}};
  for (std::int64_t i = 0; i < std::ssize(layers); ++i) {
    const SparseMatrix& weights = layers[i].weights;
    contents.tensors[tensor_name(i, "offsets")] = as_tensor(weights.offsets());
    contents.tensors[tensor_name(i, "indices")] = as_tensor(weights.indices());
    contents.tensors[tensor_name(i, "values")] = as_tensor(weights.values());
    contents.tensors[tensor_name(i, "bias")] = as_tensor<float>(layers[i].bias);
  }
  write_safetensors(file, contents);
  file.commit();
}

}  // namespace io
}  // namespace sparseline
