#include <algorithm>
#include <cstring>
#include <optional>
#include <set>

#include "core/fail.hpp"
#include "core/layer_checks.hpp"
#include "core/matrix_tools.hpp"
#include "core/warning.hpp"
#include "io/elements.hpp"
#include "io/fields.hpp"
#include "io/models/chain.hpp"
#include "io/models/models.hpp"

namespace sparseline::io {
namespace {

/// "fc2" comes before "fc10".
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

constexpr std::string_view kOtherWays =
    "; give the model itself to Network.from_torch or, if it is not a chain of layers, to "
    "sparseline.torch.accelerate";

struct Array {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

/// The tensors of one module, by the last part of their names.
class Module {
 public:
  Module(std::string prefix, Snapshot source)
      : prefix_(std::move(prefix)), source_(std::move(source)) {}

  void add(const std::string& part, const Tensor& tensor) { tensors_[part] = &tensor; }

  Layer to_layer() {
    auto weight = take_parameter("weight");
    if (weight) apply_own_mask(*weight);
    auto bias = take_parameter("bias");
    if (!tensors_.empty() || !weight) {
      fail("{} is no part of a linear layer{}",
           full_name(tensors_.empty() ? "bias" : tensors_.begin()->first), kOtherWays);
    }
    if (weight->shape.size() != 2) {
      fail("{} has the shape [{}], but a linear layer's is [outputs, inputs]{}",
           full_name("weight"), fmt::join(weight->shape, ", "), kOtherWays);
    }
    if (bias && bias->shape != std::vector{weight->shape[0]}) {
      fail("{} has the shape [{}], but the layer has {} outputs", full_name("bias"),
           fmt::join(bias->shape, ", "), weight->shape[0]);
    }
    return {
        transposed(SparseMatrix::from_dense(weight->shape[0], weight->shape[1], weight->values)),
        bias ? std::move(bias->values) : std::vector<float>()};
  }

 private:
  [[nodiscard]] std::string full_name(const std::string& part) const {
    return "tensor " + shown(prefix_.empty() ? part : prefix_ + "." + part);
  }

  std::optional<Array> take(const std::string& part) {
    static const std::map<std::string, Element> elements{
        {"F64", Element::f64},   {"F32", Element::f32},   {"F16", Element::f16},
        {"BF16", Element::bf16}, {"BOOL", Element::byte}, {"U8", Element::byte}};
    const auto found = tensors_.extract(part);
    if (!found) return std::nullopt;
    const Tensor& tensor = *found.mapped();
    return within(full_name(part), [&] {
      const auto element = elements.find(tensor.type);
      if (element == elements.end() ||
          (element->second == Element::byte && !part.ends_with("mask"))) {
        fail("the type {} is not supported; save it as fp32, fp16 or bf16", shown(tensor.type));
      }
      return Array{tensor.shape, to_floats(element->second, source_.read(tensor.bytes),
                                           element_count(tensor.shape))};
    });
  }

  /// torch.nn.utils.prune leaves a parameter as its original and a mask.
  std::optional<Array> take_parameter(const std::string& part) {
    auto original = take(part + "_orig");
    const auto mask = take(part + "_mask");
    if (!original && !mask) return take(part);
    if (!original || !mask) fail("{} is missing", full_name(part + (mask ? "_orig" : "_mask")));
    multiply(*original, part + "_orig", *mask);
    return original;
  }

  /// People's own masked layers keep a buffer of this name. Scores in it could mean anything.
  void apply_own_mask(Array& weight) {
    const auto mask = take("mask");
    if (!mask) return;
    if (!std::ranges::all_of(mask->values, [](float value) { return value == 0 || value == 1; }))
      fail("{} holds other values than 0 and 1", full_name("mask"));
    multiply(weight, "weight", *mask);
  }

  void multiply(Array& array, const std::string& part, const Array& mask) const {
    if (array.shape != mask.shape) fail("{} and its mask differ in shape", full_name(part));
    std::ranges::transform(array.values, mask.values, array.values.begin(), std::multiplies{});
  }

  std::string prefix_;
  Snapshot source_;
  std::map<std::string, const Tensor*> tensors_;
};

using NamedLayers = std::map<std::string, Layer, NaturalOrder>;

NamedLayers layers_in(const Safetensors& file) {
  std::map<std::string, Module, NaturalOrder> modules;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    const std::size_t dot = name.rfind('.');
    const std::string prefix = dot == std::string::npos ? "" : name.substr(0, dot);
    modules.try_emplace(prefix, prefix, file.source)
        .first->second.add(name.substr(dot + 1), tensor);
  };
  for (const auto& [name, tensor] : file.tensors) add(name, tensor);
  // safetensors.torch.save_model stores a tied tensor once, and its other names as metadata.
  for (const auto& [name, original] : file.metadata) {
    const auto tied = file.tensors.find(original);
    if (tied != file.tensors.end() && name.find('.') != std::string::npos &&
        !file.tensors.contains(name))
      add(name, tied->second);
  }
  NamedLayers layers;
  for (auto& [name, module] : modules) layers[name] = module.to_layer();
  if (layers.empty()) fail("holds no tensors");
  return layers;
}

/// As the option takes them.
std::string listed_names(std::span<const std::string> names) {
  constexpr std::size_t kMostListed = 12;
  return fmt::format("{}{}", fmt::join(names.first(std::min(kMostListed, names.size())), ","),
                     names.size() > kMostListed ? ",..." : "");
}

void check_order(const std::vector<std::string>& order, const std::vector<std::string>& names) {
  if (std::set(order.begin(), order.end()) == std::set(names.begin(), names.end())) return;
  fail("the order must name each of the layers {} and no other", listed_names(names));
}

/// Such names leave no doubt of their order.
bool differ_only_in_numbers(const std::vector<std::string>& names) {
  std::set<std::string> stems;
  for (std::string name : names) {
    std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
    stems.insert(name);
  }
  return stems.size() == 1;
}

}  // namespace

Network read_state_dict(const Safetensors& file, const ReadOptions& options) {
  constexpr std::string_view kOrderHint = "choose with --order, or order= in Python";
  NamedLayers layers = layers_in(file);
  std::vector<std::string> names;
  for (auto& [name, layer] : layers) {
    check_layer(layer, shown(name));
    set_activation(layer, options.activation.empty() ? "relu" : options.activation);
    names.push_back(name);
  }
  const bool assumes_order = options.order.empty();
  const std::vector<std::string>& order = assumes_order ? names : options.order;
  check_order(order, names);
  Chain chain;
  try {
    for (const std::string& name : order) chain.add(shown(name), layers.at(name));
  } catch (const InputError& error) {
    if (!assumes_order) throw;
    fail("{}; the order {} was assumed: {}", error.what(), listed_names(order), kOrderHint);
  }
  if (assumes_order && !differ_only_in_numbers(names)) {
    warn(fmt::format("a state dict does not give the order of its layers, so {} is assumed: {}",
                     listed_names(order), kOrderHint));
  }
  if (options.activation.empty() && order.size() > 1) {
    warn(
        fmt::format("a state dict does not give its activation, so ReLU is assumed between {}: "
                    "choose with --activation, or activation= in Python",
                    listed_names(order)));
  }
  chain.last().clamp = {};
  chain.last().activation = {};
  return chain.finish(Ending::none);
}

}  // namespace sparseline::io
