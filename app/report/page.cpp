#include "report/page.hpp"

#include <nlohmann/json.hpp>

#include "output/text.hpp"
#include "report/charts.hpp"
#include "report/pattern.hpp"
#include "report/provenance.hpp"

namespace sparseline::report {
namespace {

using RunJson = nlohmann::ordered_json;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 sans-serif; color: #1c1c1c; max-width: 960px; margin: 0 auto; padding: 0 14px 40px; }
h1 { font-size: 22px; } h2 { font-size: 17px; margin: 26px 0 4px; } p { margin: 4px 0 8px; }
h1, code, dd, .verdict { overflow-wrap: anywhere; }
svg { max-width: 100%; height: auto; display: block; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(430px, 100%), 1fr)); gap: 0 28px; }
.rates { display: flex; flex-wrap: wrap; gap: 10px; margin-top: 12px; }
.rates div { flex: 1 1 150px; background: #f2f5f8; padding: 8px 12px; } .rates b { display: block; font-size: 19px; }
.verdict { border-left: 5px solid #009e73; padding: 6px 12px; } .verdict.failed { border-color: #d55e00; }
.note, .rates small { color: #595959; font-size: 13px; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; font-size: 13px; width: 100%; }
th, td { padding: 3px 7px; text-align: right; white-space: nowrap; border-bottom: 1px solid #e2e2e2; }
th.text, td.text { text-align: left; } td.kernel { white-space: normal; min-width: 220px; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 14px; } dd { margin: 0; } dt { color: #595959; text-transform: capitalize; }
)";

std::string inline_svg(const Drawing& drawing) { return as_svg({&drawing, 1}); }

std::string section(std::string_view title, std::string_view note, std::string_view body) {
  return fmt::format("<section><h2>{}</h2><p class=\"note\">{}</p>\n{}</section>\n", title, note,
                     body);
}

std::string pair_of(std::string_view first, std::string_view second) {
  return fmt::format("<div class=\"pair\">{}{}</div>\n", first, second);
}

class Page {
 public:
  explicit Page(const Sources& sources) : sources_(sources), run_(sources.run) {}

  [[nodiscard]] std::string html() const {
    const Profile& profile = sources_.profile;
    return fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<title>Sparseline: {0}</title><style>{1}</style></head><body>\n<h1>A run of {0}</h1>\n"
        "{2}{3}{4}{5}{6}{7}{8}</body></html>\n",
        xml_text(sources_.title), kStyle, verdict(), rates(),
        pair_of(
            section("Time by stage", "Measured once, cold, by the wall clock.",
                    inline_svg(draw_stages(run_["seconds"]))),
            section("Where the survivors lie", "Counted: the rows whose output is not all zero.",
                    inline_svg(draw_survivors(sources_.categories, run_["rows"])))),
        pair_of(
            section("Live rows by layer", "Counted. A row that has died is dropped.",
                    inline_svg(draw_live_rows(profile.live_rows))),
            section(
                "Roofline",
                "Counted FLOPs and bytes over measured time, under this machine's measured roofs.",
                inline_svg(draw_roofline(profile)))),
        groups(), patterns(), setting());
  }

 private:
  /// A number of the JSON, which says where it is from. The unit "%" is for shares.
  [[nodiscard]] std::string figure(const std::string& pointer, std::string_view unit = "") const {
    const RunJson& value = run_[RunJson::json_pointer(pointer)];
    if (!value.is_number() || !std::isfinite(value.get<double>())) return "-";
    std::string text = with_unit(value, unit);
    if (unit.empty()) text = fmt::format("{}", fmt::group_digits(value.get<std::int64_t>()));
    if (unit == "%") text = fmt::format("{:.3g}%", 100 * value.get<double>());
    return fmt::format("<span data-figure=\"{}\">{}</span>", pointer, text);
  }

  [[nodiscard]] std::string text(const std::string& pointer) const {
    return xml_text(run_[RunJson::json_pointer(pointer)].get<std::string>());
  }

  [[nodiscard]] std::string verdict() const {
    std::string words;
    bool passed = true;
    for (const std::string kind : {"expect", "check"}) {
      if (!run_.contains(kind)) continue;
      passed = passed && run_[kind]["passed"];
      words += fmt::format(" <b>{}</b>: {}.", run_[kind]["passed"] ? "PASS" : "FAIL",
                           text("/" + kind + "/detail"));
    }
    if (run_.contains("accuracy"))
      words += fmt::format(" The accuracy is {}.", figure("/accuracy", "%"));
    if (words.empty())
      words = " The answer was not checked; <code>--expect</code> or <code>--check</code> would.";
    return fmt::format(
        "<p class=\"verdict{}\">{} of {} rows survive {} layer{} with {} edges.{}</p>\n",
        passed ? "" : " failed", figure("/categories"), figure("/rows"), figure("/layers"),
        run_["layers"] == 1 ? "" : "s", figure("/edges"), words);
  }

  [[nodiscard]] std::string rates() const {
    const auto card = [](const std::string& value, std::string_view meaning) {
      return fmt::format("<div><b>{}</b><small>{}</small></div>", value, meaning);
    };
    return fmt::format(
        "<div class=\"rates\">{}{}{}{}</div>\n",
        card(figure("/seconds/inference", "s"), "inference, measured"),
        card(figure("/edges_per_second", "edges/s"), "inputs x edges / inference, dead rows too"),
        card(figure("/live_flops_per_second", "FLOP/s"), "live work / inference"),
        card(figure("/live_row_layers"), "live row-layers, counted"));
  }

  [[nodiscard]] std::string groups() const {
    std::string rows;
    for (std::size_t i = 0; i < run_["groups"].size(); ++i) {
      const auto at = [&](std::string_view key) { return fmt::format("/groups/{}/{}", i, key); };
      const std::string doubt =
          run_["groups"][i].contains("doubt") ? " (" + text(at("doubt")) + ")" : "";
      rows += fmt::format(
          "<tr><td class=\"text\">{}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{}<td class=\"text\">{}<td "
          "class=\"text kernel\">{}\n",
          sources_.profile.groups[i].point.name, figure(at("live_rows")),
          figure(at("seconds"), "s"), figure(at("counted_bytes"), "B"),
          figure(at("counted_flops"), "FLOP"), figure(at("flops_per_second"), "FLOP/s"),
          figure(at("share_of_bound"), "%"), text(at("bound_by")) + doubt, text(at("kernel")));
    }
    return section("Layers",
                   "Times are measured in further, warm runs that stop after each group and merge "
                   "no rows, so they need "
                   "not add up to the inference. FLOPs are counted as two for each edge and live "
                   "row, even where a kernel "
                   "skips zeros or makes three products on the tensor cores. Bytes are counted as "
                   "each weight, "
                   "and each activation that a "
                   "kernel reads or writes, once.",
                   "<div class=\"scroll\"><table><tr><th class=\"text\">Layers<th>Live "
                   "rows<th>Time<th>Bytes<th>FLOPs<th>Rate"
                   "<th>Of its roof<th class=\"text\">Roof<th class=\"text\">Kernel\n" +
                       rows + "</table></div>\n");
  }

  [[nodiscard]] std::string patterns() const {
    constexpr int kCells = 111;
    const auto [given, reordered] =
        draw_pattern(sources_.network, static_cast<int>(sources_.network.layers().size() / 2),
                     std::nullopt, kCells);
    return section("Sparsity pattern",
                   "The middle layer. Reordering brings dense tiles together, and leaves a layer "
                   "with none as it is.",
                   pair_of(inline_svg(given), inline_svg(reordered)));
  }

  [[nodiscard]] std::string setting() const {
    std::string list;
    const auto add = [&](std::string_view name, const std::string& html) {
      if (!html.empty()) list += fmt::format("<dt>{}</dt><dd>{}</dd>\n", name, html);
    };
    add("Command", fmt::format("<code>{}</code>", text("/command")));
    add("Device", fmt::format("{}, {}", text("/device_name"), text("/precision")));
    add("Because", run_.contains("device_reason") ? text("/device_reason") : "");
    add("Plan", run_["tuned"] ? "from <code>sparseline tune</code>" : "the cost model's");
    for (const auto& [name, fact] : setting_facts(run_)) add(name, xml_text(fact));
    add("Libraries", xml_text(sources_.software));
    for (const auto& [name, fact] : file_facts(run_["files"])) add(name, xml_text(fact));
    return fmt::format("<section><h2>To repeat it</h2><dl>\n{}</dl></section>\n", list);
  }

  const Sources& sources_;
  const RunJson& run_;
};

}  // namespace

std::string page_of(const Sources& sources) { return Page(sources).html(); }

}  // namespace sparseline::report
