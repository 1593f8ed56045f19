#include "engine/tuning.hpp"

#include "core/hash.hpp"
#include "core/limits.hpp"
#include "core/version.hpp"
#include "core/warning.hpp"
#include "io/cache.hpp"
#include "io/json.hpp"
#include "io/reader.hpp"
#include "plan/structure.hpp"

namespace sparseline {
namespace {

constexpr int kTuningVersion = 1;
constexpr std::string_view kTuningFolder = "tuning";

std::string checksum_of(const nlohmann::json& content) {
  return fmt::format("{:016x}", hash_of(content.dump()));
}

/// Neighbouring layers with the same settings are stored as a count and a text.
nlohmann::json content_of(const Tuning& tuning) {
  nlohmann::json content{{"groups", nlohmann::json::object()}};
  for (const auto& [name, trials] : tuning.groups)
    content["groups"][name] = {{"best", trials.best}, {"tried", trials.tried}};
  if (!tuning.in_use) return content;
  std::vector<std::pair<std::size_t, std::string>> stretches;
  for (const std::string& settings : *tuning.in_use) {
    if (stretches.empty() || stretches.back().second != settings)
      stretches.emplace_back(0, settings);
    ++stretches.back().first;
  }
  content["in_use"] = stretches;
  return content;
}

/// Another build with the same version number may have had other settings.
std::string known_settings(const nlohmann::json& value) {
  auto settings = value.get<std::string>();
  plan::Choices parsed;
  apply_text(settings, parsed);
  return settings;
}

Tuning tuning_in(const nlohmann::json& content, std::size_t layers) try {
  Tuning tuning;
  for (const auto& [name, trials] : content.at("groups").items())
    tuning.groups[name] = {known_settings(trials.at("best")), trials.at("tried")};
  if (!content.contains("in_use")) return tuning;
  auto& in_use = tuning.in_use.emplace();
  for (const auto& stretch : content["in_use"]) {
    const auto count = stretch.at(0).get_ref<const std::uint64_t&>();
    if (count > layers - in_use.size()) fail("is for a network of more layers");
    in_use.insert(in_use.end(), count, known_settings(stretch.at(1)));
  }
  if (!in_use.empty() && in_use.size() < layers) fail("is for a network of fewer layers");
  return tuning;
} catch (const nlohmann::json::exception&) {
  fail("is damaged");
}

bool has_ever_tuned() {
  try {
    std::error_code absent;
    return exists(io::cache_path(kTuningFolder, "").parent_path(), absent);
  } catch (const SystemError&) {
    return false;
  }
}

}  // namespace

TuningFile::TuningFile(const Network& network, const EngineOptions& options,
                       const std::string& device_name, bool portable, Calls calls)
    : path_(io::cache_path(
          kTuningFolder,
          fmt::format("{}{}-{:016x}-{}-rows-{}-{}", device_name, portable ? "-portable" : "",
                      plan::structure_hash(network), options.rows,
                      options.precision == Precision::fp16 ? "fp16" : "fp32",
                      calls == Calls::dense ? "dense" : "sparse"))),
      layers_(network.layers().size()) {}

Tuning TuningFile::load() const {
  try {
    if (std::error_code absent; !exists(path_, absent)) return {};
    const std::string text = io::Reader::single(path_).read_all();
    return within(path_.string(), [&] {
      auto file = io::parse_json(text);
      if (!file.is_object() || !file["content"].is_object()) fail("is damaged");
      if (file["version"] != kTuningVersion || file["library"] != std::string(kVersion))
        fail("is from another version of Sparseline");
      if (!kFuzzing && file["checksum"] != checksum_of(file["content"])) fail("is damaged");
      return tuning_in(file["content"], layers_);
    });
  } catch (const Error& error) {
    warn(fmt::format("the tuning cache is ignored until `tune` is run again: {}", error.what()));
    return {};
  }
}

void TuningFile::save(const Tuning& tuning) const {
  const nlohmann::json content = content_of(tuning);
  const nlohmann::json file{{"version", kTuningVersion},
                            {"library", kVersion},
                            {"checksum", checksum_of(content)},
                            {"content", content}};
  io::write_to_cache(path_, file.dump(1) + '\n');
}

plan::Choices choices_by_layer(std::span<const std::string> settings, bool portable) {
  std::vector<plan::Choices> layers(settings.size());
  for (std::size_t i = 0; i < settings.size(); ++i) apply_text(settings[i], layers[i]);
  return {.portable = portable,
          .by_layer = std::make_shared<const std::vector<plan::Choices>>(std::move(layers))};
}

std::optional<plan::Choices> find_tuned(const Network& network, const EngineOptions& options,
                                        const std::string& device_name, bool portable,
                                        std::span<const Calls> calls) {
  // Hashing a large network takes time.
  if (calls.empty() || !has_ever_tuned()) return std::nullopt;
  for (const Calls kind : calls) {
    const auto in_use = TuningFile(network, options, device_name, portable, kind).load().in_use;
    if (!in_use) continue;
    if (in_use->empty()) return std::nullopt;
    return choices_by_layer(*in_use, portable);
  }
  return std::nullopt;
}

}  // namespace sparseline
