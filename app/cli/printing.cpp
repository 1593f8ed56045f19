#include "cli/printing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/meaning.hpp"

namespace sparseline::cli {

std::string shell_word(std::string_view word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_./,:=+@").find(static_cast<char>(c)) != std::string_view::npos;
  });
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return plain ? std::string(word) : quoted + '\'';
}

const std::string& command_line(std::span<char* const> arguments) {
  static const std::string line = [&] {
    std::string words = "sparseline";
    for (const std::string_view word : arguments) words += ' ' + shell_word(word);
    return words;
  }();
  return line;
}

void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_field(std::string_view label, std::string_view text) {
  fmt::print("{:<12}{}\n", label, text);
}

std::string grouped(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string describe(const Network& network) {
  const auto layers = network.layers();
  std::string text = fmt::format("{} inputs, {} outputs, {} layer{}, {} edges", network.inputs(),
                                 network.outputs(), layers.size(), layers.size() == 1 ? "" : "s",
                                 grouped(network.edges()));
  const Layer& first = layers.front();
  const bool uniform = std::ranges::all_of(layers, [&](const Layer& layer) {
    return layer.bias.size() <= 1 && layer.bias == first.bias &&
           layer.clamp.high == first.clamp.high;
  });
  if (uniform) text += fmt::format(", bias {}, cap {}", bias_of(first, 0), first.clamp.high);
  std::set<std::string> activations;
  for (const Layer& layer : layers) {
    if (layer.activation) activations.insert(layer.activation.name());
  }
  if (!activations.empty()) text += fmt::format(", with {}", fmt::join(activations, " and "));
  return text;
}

Json network_fields(const Network& network) {
  return {{"inputs", network.inputs()},
          {"outputs", network.outputs()},
          {"layers", network.layers().size()},
          {"edges", network.edges()}};
}

void print_written(const std::string& path, const Network& network, bool json) {
  if (json) {
    Json report = network_fields(network);
    report["path"] = path;
    print_json(report);
  } else {
    fmt::print("{}: {}\n", path, describe(network));
  }
}

void print_written(const std::string& path, const SparseMatrix& input, bool json) {
  if (json) {
    print_json({{"rows", input.rows()},
                {"columns", input.columns()},
                {"nonzeros", input.nonzeros()},
                {"path", path}});
  } else {
    fmt::print("{}: {} rows, {} columns, {} non-zeros\n", path, grouped(input.rows()),
               input.columns(), grouped(input.nonzeros()));
  }
}

}  // namespace sparseline::cli
