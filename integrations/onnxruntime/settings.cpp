#include "settings.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>
#include <thread>

#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

template <class Number>
void read_option(Ort::ConstSessionOptions options, std::string_view name, Number most,
                 Number& number) {
  // This is where ONNX Runtime puts the options that are given with a provider.
  const std::string key = fmt::format("ep.sparselineexecutionprovider.{}", name);
  if (!options.HasConfigEntry(key.c_str())) return;
  const std::string text = options.GetConfigEntry(key.c_str());
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool in_range = number >= 0 && number <= most;
  if (error != std::errc{} || end != text.data() + text.size() || !in_range) {
    throw InputError(
        fmt::format("Sparseline's option {} must be from 0 to {}, not '{}'", name, most, text));
  }
}

}  // namespace

Settings settings_in(Ort::ConstSessionOptions options) {
  Settings settings;
  read_option(options, "threads", 4096, settings.threads);
  read_option<std::int64_t>(options, "rows", 100'000'000, settings.rows);
  read_option(options, "min_speedup", 1000.0, settings.min_speedup);
  // That variable would limit the products, but does not limit the session's threads.
  if (settings.threads == 0 && std::getenv("OMP_NUM_THREADS") != nullptr) {
    settings.threads = static_cast<int>(std::thread::hardware_concurrency());
  }
  return settings;
}

}  // namespace sparseline::ort
