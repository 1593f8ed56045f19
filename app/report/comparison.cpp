#include "report/comparison.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "lab/experiments/doubt.hpp"
#include "output/bars.hpp"
#include "output/layout.hpp"
#include "output/remarks.hpp"

namespace sparseline::report {
namespace {

std::string layer_and_rows(const nlohmann::ordered_json& one) {
  return fmt::format("{} with {} row{}", one.value("layer", ""), one["rows"].dump(),
                     one["rows"] == 1 ? "" : "s");
}

}  // namespace

std::vector<std::string> doubts_in(const nlohmann::ordered_json& document) {
  Remarks doubts;
  for (const auto& one : document["cases"]) {
    if (one.contains("doubt"))
      doubts.add(layer_and_rows(one), warning_of(lab::doubt_named(one.value("doubt", ""))));
  }
  return doubts.notes();
}

Drawing draw_comparison(const nlohmann::ordered_json& document) {
  std::vector<Drawing> drawings;
  for (const auto& one : document["cases"]) {
    Bars bars{layer_and_rows(one) + ", " + document.value("device", "")};
    if (one.contains("doubt")) bars.title += " (" + one.value("doubt", "") + ")";
    for (const auto& engine : one["engines"]) {
      const std::string name = engine["name"];
      if (engine.contains("skipped")) {
        bars.bars.push_back({name, NAN, "skipped: " + engine["skipped"].get<std::string>()});
      } else if (!engine.value("right", true)) {
        bars.bars.push_back({name, NAN, "its answer is wrong"});
      } else if (name.starts_with("sparseline")) {
        bars.bars.push_back({name, engine["seconds"]});
      } else {
        const double ratio = engine.value("seconds", 0.0) / one["engines"][0].value("seconds", 0.0);
        bars.bars.push_back(
            {name, engine["seconds"], fmt::format("{:.3g} times as long", ratio), -1});
      }
    }
    drawings.push_back(draw(bars));
  }
  drawings.push_back(caption_of(doubts_in(document), Bars{}.width));
  return tiled(drawings, 1);
}

}  // namespace sparseline::report
