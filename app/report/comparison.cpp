#include "report/comparison.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "output/bars.hpp"
#include "output/layout.hpp"

namespace sparseline::report {

Drawing draw_comparison(const nlohmann::ordered_json& document) {
  std::vector<Drawing> drawings;
  for (const auto& one : document["cases"]) {
    Bars bars{fmt::format("{}, {} row{}, {}", one.value("layer", ""), one["rows"].dump(),
                          one["rows"] == 1 ? "" : "s", document.value("device", ""))};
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
  return tiled(drawings, 1);
}

}  // namespace sparseline::report
