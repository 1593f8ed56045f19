#include "cli/options.hpp"

#include <fmt/format.h>

#include <charconv>
#include <regex>

#include "chain/backend.hpp"
#include "core/fail.hpp"

namespace sparseline::cli {

CLI::Validator count(std::int64_t least, std::int64_t most) {
  return {[least, most](std::string& text) {
            std::int64_t value = 0;
            const char* const end = text.data() + text.size();
            const auto [stop, error] = std::from_chars(text.data(), end, value);
            static const std::map<std::string, int> shifts{
                {"", 0}, {"k", 10}, {"m", 20}, {"g", 30}};
            const auto shift = shifts.find(CLI::detail::to_lower({stop, end}));
            if (error != std::errc{} || shift == shifts.end() || value < 0 ||
                value > most >> shift->second || value << shift->second < least) {
              return fmt::format("{} is not a whole number from {} to {}", text, least, most);
            }
            text = std::to_string(value << shift->second);
            return std::string();
          },
          ""};
}

const std::map<std::string, Device>& device_names() {
  static const std::map<std::string, Device> names{{"auto", Device::automatic},
                                                   {"cpu", Device::cpu},
                                                   {"cuda", Device::cuda},
                                                   {"reference", Device::reference}};
  return names;
}

const std::map<std::string, Precision>& precision_names() {
  static const std::map<std::string, Precision> names{{"fp32", Precision::fp32},
                                                      {"fp16", Precision::fp16}};
  return names;
}

void add_read_options(CLI::App& command, ReadOptions& options) {
  command.add_option("--layers", options.layers, "Use only the first layers")
      ->transform(count(1, kMaxLayers));
  command.add_option("--bias", options.bias,
                     "Every layer's bias (known for the challenge's sizes)");
  command.add_option("--cap", options.cap,
                     "The activation's upper end (32 for layer files; inf for none)");
  command
      .add_option_function<std::string>(
          "--order",
          [&options](const std::string& names) { options.order = CLI::detail::split(names, ','); },
          "A state dict's layers, first to last (default: by name)")
      ->type_name("NAME,...");
  command
      .add_option("--activation", options.activation,
                  "Between a state dict's layers: relu (the default), none, tanh, sigmoid, gelu, "
                  "gelu_tanh, silu, leaky_relu[:ALPHA] or elu[:ALPHA]")
      ->type_name("NAME");
  command
      .add_option("--index-base", options.index_base,
                  "The first index in all files of triples: 0 or 1")
      ->transform(count(0, 1))
      ->capture_default_str();
}

void add_divisor_option(CLI::App& command, ReadOptions& options) {
  command.add_option("--divisor", options.divisor,
                     "Divide every value of the input by this (default: 255 for IDX, else 1)");
}

CLI::Option* add_device_option(CLI::App& command, Device& device) {
  return command.add_option("--device", device, "Where to compute")
      ->transform(one_of(device_names()))
      ->type_name("NAME");
}

void add_devices_option(CLI::App& command, Device& device, std::vector<int>& gpus) {
  constexpr int kLastGpu = 1023;
  const auto take_numbers = [&gpus](std::string& text) {
    const std::string_view prefix = "cuda:";
    if (!CLI::detail::to_lower(text).starts_with(prefix)) return std::string();
    for (std::string& number : CLI::detail::split(text.substr(prefix.size()), ',')) {
      if (std::string fault = count(0, kLastGpu)(CLI::detail::trim(number)); !fault.empty())
        return fault;
      gpus.push_back(std::stoi(number));
    }
    text = "cuda";
    return std::string();
  };
  add_device_option(command, device)
      ->description("Where to compute; cuda:0,1 uses those GPUs")
      ->transform(CLI::Validator(take_numbers, ""));
}

CLI::Option* add_memory_option(CLI::App& command, std::int64_t& bytes) {
  const auto in_bytes = [](std::string& text) {
    static const std::regex size(R"((\d{1,15}(?:\.\d{1,9})?) *(?:([kmgt])i?)?b?)");
    const std::string lower = CLI::detail::to_lower(text);
    std::smatch parts;
    if (!std::regex_match(lower, parts, size)) return text + " is not a size such as 512M or 1.5G";
    const auto steps = static_cast<int>(std::string_view(" kmgt").find(parts[2].str()));
    text = fmt::format("{:.0f}", std::ldexp(std::stod(parts[1]), 10 * steps));
    return count(1, std::int64_t{1} << 50U)(text);
  };
  return command
      .add_option("--memory", bytes, "The device's bytes for the plan and the rows, such as 2G")
      ->transform(CLI::Validator(in_bytes, ""))
      ->type_name("SIZE");
}

void add_bench_report_option(CLI::App& command, std::optional<std::string>& path) {
  command.add_option("--report", path, "Draw the comparison, as .svg, .pdf or .png")
      ->type_name("FILE.svg")
      ->check([](const std::string& name) {
        return CLI::detail::to_lower(name).ends_with(".html") ? "it is an SVG file, so name it .svg"
                                                              : "";
      });
}

void add_threads_option(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "CPU threads (default: all)")
      ->transform(count(1, kMostThreads));
}

void add_strict_flag(CLI::App& command, bool& strict_fp32) {
  command.add_flag("--strict-fp32", strict_fp32,
                   "Multiply with FMA alone, and never as three TF32 or fp16 products");
}

void add_portable_flag(CLI::App& command, bool& portable) {
  command.add_flag("--portable", portable,
                   "Use only what every GPU of compute capability 8.0 and up has");
}

Device device_to_time(Device asked) {
  if (asked == Device::reference) fail("the reference is for checking, not for timing");
  if (asked != Device::automatic) return asked;
  return why_no_cuda() ? Device::cpu : Device::cuda;
}

}  // namespace sparseline::cli
