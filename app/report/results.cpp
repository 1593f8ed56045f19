#include "report/results.hpp"

#include <fmt/format.h>

#include <array>
#include <regex>

#include "io/json.hpp"
#include "output/remarks.hpp"
#include "output/text.hpp"

namespace sparseline::report {
namespace {

using Parsed = nlohmann::json;

/// Where a column's values lie: in the document, a case or an engine.
struct Origin {
  const char* column;
  enum Level : std::uint8_t { document, one_case, engine } level;
  const char* pointer;
};

constexpr auto kOrigins = std::to_array<Origin>({
    {"case", Origin::one_case, "/case"},
    {"inputs", Origin::one_case, "/inputs"},
    {"layers", Origin::one_case, "/layers"},
    {"edges", Origin::one_case, "/edges"},
    {"rows", Origin::one_case, "/rows"},
    {"device", Origin::one_case, "/device"},
    {"ranks", Origin::one_case, "/ranks"},
    {"threads", Origin::one_case, "/threads"},
    {"strict_fp32", Origin::one_case, "/strict_fp32"},
    {"engine", Origin::engine, "/name"},
    {"seconds", Origin::engine, "/seconds/inference"},
    {"lower_quartile_seconds", Origin::engine, "/quartiles/0"},
    {"upper_quartile_seconds", Origin::engine, "/quartiles/1"},
    {"spread", Origin::engine, "/spread"},
    {"repeats", Origin::engine, "/repeats"},
    {"edges_per_second", Origin::engine, "/edges_per_second"},
    {"seconds_per_live_edge", Origin::engine, "/seconds_per_live_edge"},
    {"load_seconds", Origin::one_case, "/seconds/load"},
    {"plan_seconds", Origin::engine, "/seconds/plan"},
    {"upload_seconds", Origin::engine, "/seconds/upload"},
    {"categories", Origin::engine, "/categories"},
    {"right", Origin::engine, "/right"},
    {"check", Origin::engine, "/check"},
    {"doubt", Origin::engine, "/doubt"},
    {"tuned", Origin::engine, "/tuned"},
    {"way", Origin::engine, "/way"},
    {"skipped", Origin::engine, "/skipped"},
    {"date", Origin::document, "/date"},
    {"version", Origin::document, "/version"},
    {"compiler", Origin::document, "/compiler"},
    {"network_hash", Origin::one_case, "/network_hash"},
    {"input_hash", Origin::one_case, "/input_hash"},
    {"network_sha256", Origin::one_case, "/files/network/sha256"},
    {"input_sha256", Origin::one_case, "/files/input/sha256"},
    {"mnist_sha256", Origin::one_case, "/files/mnist/sha256"},
    {"expect_sha256", Origin::one_case, "/files/expect/sha256"},
});

Cell cell_at(const Parsed& object, const char* pointer) {
  const Parsed::json_pointer place(pointer);
  if (!object.contains(place)) return {};
  const Parsed& value = object[place];
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.dump();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  return value.is_number() ? Cell(value.get<double>()) : Cell();
}

double positive(const Parsed& value) {
  const auto number = value.get<double>();
  if (number < 1e-15 || number > 1e30) fail("{} is not a possible time or rate", number);
  return number;
}

std::int64_t count_in(const Parsed& value) {
  if (!value.is_number_integer() || value.get<std::int64_t>() < 1)
    fail("{} is not a count", printable(value.dump(), 20));
  return value;
}

std::string counted(std::int64_t count, std::string_view things) {
  return fmt::format("{} {}{}", fmt::group_digits(count), things, count == 1 ? "" : "s");
}

/// What a case's engines share.
Measurement setting_of(const Parsed& one) {
  static const std::regex threads(R"(, \d+ threads?$)");
  const std::string device = printable(one.at("device").get<std::string>(), 200);
  Measurement shared;
  shared.work = fmt::format("{}, {}, {}{}", one.at("case").get<std::string>(),
                            counted(count_in(one.at("layers")), "layer"),
                            counted(count_in(one.at("rows")), "row"),
                            one.at("inputs") == "synthetic" ? " (synthetic)" : "");
  shared.work_hash = one.value("network_hash", "") + one.value("input_hash", "");
  shared.hardware = std::regex_replace(device, threads, "");
  shared.on_cpu = shared.hardware != device;
  shared.threads = count_in(one.at("threads"));
  if (one.contains("ranks")) shared.ranks = count_in(one["ranks"]);
  return shared;
}

void add_figures(const Parsed& engine, Measurement& to) {
  if (engine.contains("skipped")) {
    to.verdict = "skipped: " + engine["skipped"].get<std::string>();
    return;
  }
  to.verdict = engine.at("check");
  if (!engine.at("right").get<bool>()) {
    to.verdict = "wrong: " + to.verdict;
    return;
  }
  to.doubt = lab::doubt_named(engine.value("doubt", ""));
  to.seconds = positive(engine.at("seconds").at("inference"));
  to.rate = positive(engine.at("edges_per_second"));
  if (!engine.contains("quartiles")) return;  // Older results have none.
  const auto rate_at = [&](std::size_t i) {
    return to.rate * to.seconds / positive(engine["quartiles"].at(i));
  };
  to.rate_error = {rate_at(1), rate_at(0)};
}

std::vector<Measurement> measurements_in(const Parsed& document) {
  std::vector<Measurement> all;
  for (const Parsed& one : document.at("cases")) {
    if (one.contains("layer")) fail("it is from `bench layers`, which has its own --report");
    const Measurement shared = setting_of(one);
    for (const Parsed& engine : one.at("engines")) {
      Measurement& measured = all.emplace_back(shared);
      measured.engine = engine.at("name");
      if (one.value("strict_fp32", false) && measured.engine.find("fp16") == std::string::npos)
        measured.engine += " strict";
      add_figures(engine, measured);
      const std::array levels{&document, &one, &engine};
      for (const Origin& origin : kOrigins)
        measured.row.push_back(cell_at(*levels[origin.level], origin.pointer));
    }
  }
  if (all.empty()) fail("it holds no measurement");
  return all;
}

}  // namespace

std::string Measurement::label() const {
  if (!on_cpu) return ranks > 1 ? engine + ", " + counted(ranks, "rank") : engine;
  return fmt::format("{}, {}{}", engine, ranks > 1 ? counted(ranks, "rank") + " x " : "",
                     counted(threads, "thread"));
}

std::vector<Measurement> read_measurements(std::string_view json) {
  const Parsed document =
      within("is not the JSON of `bench`", [&] { return io::parse_json(json); });
  try {
    return measurements_in(document);
  } catch (const Parsed::exception& error) {
    const std::string_view cause = error.what();
    fail("is not the JSON of `bench`: {}", cause.substr(cause.find(' ') + 1));
  }
}

Findings findings_of(std::span<const Measurement> measurements) {
  using Style = Column::Style;
  Sheet full{"results", {}};
  for (const Origin& origin : kOrigins) full.columns.push_back({origin.column, origin.column});
  Sheet brief{"",
              {{"", "case", Style::text},
               {"", "device", Style::text},
               {"", "engine", Style::text},
               {"", "inference", Style::seconds},
               {"", "edges/s"},
               {"", "doubt", Style::text},
               {"", "check", Style::text}}};
  Remarks doubts;
  for (const Measurement& one : measurements) {
    full.rows.push_back(one.row);
    brief.rows.push_back({one.work, one.hardware, one.label(), one.seconds,
                          std::isnan(one.rate) ? Cell() : fmt::format("{:.2e}", one.rate),
                          cell_of(one.doubt), one.verdict});
    if (one.doubt != lab::Doubt::none) doubts.add('"' + one.label() + '"', warning_of(one.doubt));
  }
  return {.sheets = {full}, .notes = doubts.notes(), .table = as_table(brief)};
}

}  // namespace sparseline::report
