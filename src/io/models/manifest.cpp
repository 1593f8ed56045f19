// A JSON list of layer files. docs/formats.md describes it.

#include <algorithm>

#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/matrix_tools.hpp"
#include "io/fields.hpp"
#include "io/json.hpp"
#include "io/matrix_file.hpp"
#include "io/models/chain.hpp"
#include "io/models/models.hpp"
#include "io/snapshot.hpp"

namespace sparseline::io {
namespace {

using nlohmann::json;

constexpr int kManifestVersion = 1;

/// A path written on Windows serves too.
std::filesystem::path beside(const std::filesystem::path& folder, std::string name) {
  std::ranges::replace(name, '\\', '/');
  return folder / name;
}

/// One layer's settings, with the manifest's defaults under them.
class Settings {
 public:
  /// Keys may be in any letter case.
  void add(const json& object, std::initializer_list<std::string_view> other_keys) {
    static constexpr std::array kKeys{"weights",     "bias",   "activation",
                                      "orientation", "inputs", "outputs",
                                      "index_base",  "layout", "bias_rule"};
    if (!object.is_object())
      fail("expected an object in braces, but found {}", shown(object.dump()));
    for (const auto& [written, value] : object.items()) {
      const std::string key = lower_case(written);
      if (std::ranges::count(kKeys, key) + std::ranges::count(other_keys, key) == 0) {
        fail("the key {} is not one of {}", shown(written), fmt::join(kKeys, ", "));
      }
      values_[key] = &value;
    }
  }

  /// Null if it is absent.
  const json& operator[](const std::string& key) const {
    static const json absent;
    const auto found = values_.find(key);
    return found == values_.end() ? absent : *found->second;
  }

  /// The place of the key's word among `words`. The first is the default.
  [[nodiscard]] std::size_t choice(const std::string& key,
                                   std::initializer_list<std::string_view> words) const {
    const json& value = (*this)[key];
    if (value.is_null()) return 0;
    const auto* const found = std::ranges::find(
        words, value.is_string() ? lower_case(trimmed(value.get_ref<const std::string&>())) : "");
    if (found == words.end()) reject(key, fmt::format("one of {}", fmt::join(words, ", ")));
    return found - words.begin();
  }

  [[nodiscard]] std::int64_t whole(const std::string& key, std::int64_t usual, std::int64_t least,
                                   std::int64_t most) const {
    const json& value = (*this)[key];
    if (value.is_null()) return usual;
    const double number = number_in(value).value_or(NAN);
    if (number != std::floor(number) || number < static_cast<double>(least) ||
        number > static_cast<double>(most)) {
      reject(key, fmt::format("a whole number from {} to {}", least, most));
    }
    return static_cast<std::int64_t>(number);
  }

  [[noreturn]] void reject(const std::string& key, std::string_view wanted) const {
    const json& value = (*this)[key];
    if (value.is_null()) fail("\"{}\" is missing", key);
    fail("\"{}\" must be {}, not {}", key, wanted,
         shown(value.is_string() ? value.get<std::string>() : value.dump()));
  }

 private:
  std::map<std::string, const json*> values_;
};

class ManifestReader {
 public:
  ManifestReader(std::filesystem::path folder, int index_base)
      : folder_(std::move(folder)), index_base_(index_base) {}

  void add_layer(const Settings& settings, std::size_t number) {
    Layer layer;
    within(fmt::format("layer {}", number), [&] {
      if (ending_ != Ending::none) fail("it follows a softmax, which must come last");
      layer.bias = read_bias(settings);
      layer.bias_rule =
          static_cast<BiasRule>(settings.choice("bias_rule", {"always", "where_nonzero"}));
      read_activation(settings, layer);
      layer.weights = read_weights(settings, std::ssize(layer.bias));
    });
    chain_.add(fmt::format("{} ({})", number, shown(settings["weights"].get<std::string>())),
               std::move(layer));
  }

  Network finish() {
    if (chain_.last().activation.function != Activation::sigmoid) return chain_.finish(ending_);
    chain_.last().activation = {};
    return chain_.finish(Ending::sigmoid);
  }

 private:
  [[nodiscard]] std::filesystem::path file(const std::string& name) const {
    return beside(folder_, name);
  }

  [[nodiscard]] std::vector<float> read_bias(const Settings& settings) const {
    const json& bias = settings["bias"];
    if (bias.is_null()) return {};
    const auto listed = bias.is_array() ? bias.get<json::array_t>() : json::array_t{bias};
    std::vector<float> numbers;
    for (const json& one : listed) {
      if (const auto number = number_in(one)) numbers.push_back(static_cast<float>(*number));
    }
    if (numbers.size() == listed.size()) return numbers;
    if (!bias.is_string()) settings.reject("bias", "a file, a number or a list of numbers");
    auto values = read_values(file(bias));
    if (values.empty()) fail("{}: holds no numbers", file(bias).string());
    return values;
  }

  void read_activation(const Settings& settings, Layer& layer) {
    const json& ends = settings["activation"];
    if (ends.is_array()) {
      const auto is_end = [](const json& end) { return number_in(end) || end.is_null(); };
      if (ends.size() != 2 || !is_end(ends[0]) || !is_end(ends[1])) {
        settings.reject("activation", "[low, high], with null for an open end");
      }
      const Clamp open;
      layer.clamp = {static_cast<float>(number_in(ends[0]).value_or(open.low)),
                     static_cast<float>(number_in(ends[1]).value_or(open.high))};
      return;
    }
    if (ends.is_null()) return;
    if (!ends.is_string()) settings.reject("activation", "a name or [low, high]");
    const std::string name = lower_case(trimmed(ends.get_ref<const std::string&>()));
    if (name == "softmax" || name == "log_softmax") {
      ending_ = name == "softmax" ? Ending::softmax : Ending::log_softmax;
    } else {
      set_activation(layer, name);
    }
  }

  SparseMatrix read_weights(const Settings& settings, std::int64_t biases) {
    if (!settings["weights"].is_string()) settings.reject("weights", "the name of a file");
    const bool by_output = settings.choice("orientation", {"in_out", "out_in"}) == 1;
    const std::int64_t inputs = settings.whole("inputs", 0, 1, kMaxWidth);
    const std::int64_t outputs = settings.whole("outputs", 0, 1, kMaxWidth);
    // The last layer and the bias tell the shape too, for a file that does not.
    const std::int64_t known_inputs =
        inputs > 0 || chain_.empty() ? inputs : chain_.last().weights.columns();
    const std::int64_t known_outputs = outputs > 0 || biases < 2 ? outputs : biases;
    MatrixHints hints{
        .index_base = static_cast<int>(settings.whole("index_base", index_base_, 0, 1)),
        .layout = static_cast<TextLayout>(settings.choice("layout", {"auto", "triples", "dense"})),
        .any_dense = true,
        .by_output = by_output};
    if (known_inputs > 0 && known_outputs > 0) {
      hints.rows = by_output ? known_outputs : known_inputs;
      hints.columns = by_output ? known_inputs : known_outputs;
    }
    SparseMatrix weights = read_matrix(file(settings["weights"]), hints);
    if (by_output) weights = transposed(weights);
    if ((inputs > 0 && weights.rows() != inputs) || (outputs > 0 && weights.columns() != outputs)) {
      fail(
          "the file has {} inputs and {} outputs, which is not what the manifest says; is "
          "\"orientation\" right?",
          weights.rows(), weights.columns());
    }
    return weights;
  }

  std::filesystem::path folder_;
  int index_base_;
  Chain chain_;
  Ending ending_ = Ending::none;
};

/// Calls visit(settings, number) for each layer.
void for_each_layer(const std::filesystem::path& path, const auto& visit) {
  const Snapshot file(path);
  const std::size_t enough = std::min(file.bytes().size(), kMaxJsonBytes + 1);
  const json document = parse_json(file.read_text(file.bytes().first(enough)));
  Settings defaults;
  defaults.add(document, {"version", "layers"});
  if (!defaults["version"].is_null() && number_in(defaults["version"]) != kManifestVersion) {
    fail("has version {}, and this Sparseline reads only version {}", defaults["version"].dump(),
         kManifestVersion);
  }
  const json& layers = defaults["layers"];
  if (!layers.is_array() || layers.empty()) defaults.reject("layers", "a list of layers");
  for (std::size_t i = 0; i < layers.size(); ++i) {
    Settings settings = defaults;
    within(fmt::format("layer {}", i + 1), [&] { settings.add(layers[i], {}); });
    visit(settings, i + 1);
  }
}

}  // namespace

Network read_manifest(const std::filesystem::path& path, int index_base) {
  ManifestReader reader(path.parent_path(), index_base);
  for_each_layer(path, [&](const Settings& settings, std::size_t number) {
    reader.add_layer(settings, number);
  });
  return reader.finish();
}

std::vector<std::filesystem::path> files_in_manifest(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files;
  for_each_layer(path, [&](const Settings& settings, std::size_t /*number*/) {
    for (const char* key : {"weights", "bias"}) {
      if (settings[key].is_string()) files.push_back(beside(path.parent_path(), settings[key]));
    }
  });
  return files;
}

}  // namespace sparseline::io
