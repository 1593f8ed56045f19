#include "lab/roofline/roofline.hpp"

#include <algorithm>

#include "io/fields.hpp"

namespace sparseline::lab {
namespace {

const Roof* roof_of_precision(const std::string& precision, const std::vector<Roof>& compute) {
  const auto suits = [&](const Roof& roof) {
    const std::string name = io::lower_case(roof.name);
    return !precision.empty() && name.find(io::lower_case(precision)) != std::string::npos;
  };
  const bool any_suits = std::ranges::any_of(compute, suits);
  const Roof* best = nullptr;
  for (const Roof& roof : compute) {
    if ((suits(roof) || !any_suits) && roof.rate > (best == nullptr ? 0 : best->rate)) best = &roof;
  }
  return best;
}

}  // namespace

Point Counts::point() const {
  Point point{.name = name, .seconds = seconds};
  double all = flops.empty() ? NAN : 0;
  double most = 0;
  for (const auto& [precision, count] : flops) {
    all += count;
    if (count > most) point.precision = precision;
    most = std::max(most, count);
  }
  point.flops = all;
  point.gflops = all / seconds / 1e9;
  for (const auto& [level, count] : bytes) point.intensities.push_back({level, all / count, count});
  return point;
}

const Roof* roof_of_level(const std::string& level, const std::vector<Roof>& memory) {
  for (const Roof& roof : memory) {
    if (io::lower_case(roof.name) == io::lower_case(level)) return &roof;
  }
  // Main memory goes by many names, but it is last, unless only caches were measured.
  const bool is_main = level == kMainMemory || level == "HBM" || level == "DDR";
  if (!is_main || memory.empty()) return nullptr;
  const std::string last = io::lower_case(memory.back().name);
  return last == "l1" || last == "l2" || last == "l3" ? nullptr : &memory.back();
}

Bound Bounds::of(const Point& point) {
  Bound bound;
  if (!(point.gflops > 0)) return bound;
  const auto consider = [&](const Roof* roof, double factor) {
    if (roof == nullptr || !std::isfinite(factor * roof->rate)) return;
    bound.doubt = std::max(bound.doubt, roof->doubt);
    if (bound.roof.empty() || factor * roof->rate < bound.gflops)
      bound = {factor * roof->rate, roof->name, bound.doubt};
  };
  const auto once = [](auto& known, const std::string& name, auto search, const auto& roofs) {
    const auto [found, is_new] = known.try_emplace(name);
    if (is_new) found->second = search(name, roofs);
    return found->second;
  };
  consider(once(by_precision_, point.precision, roof_of_precision, roofs_.compute), 1);
  for (const auto& [level, intensity, bytes] : point.intensities)
    consider(once(by_level_, level, roof_of_level, roofs_.memory), intensity);
  return bound;
}

void doubt_contradictions(Roofline& roofline) {
  constexpr double kLeeway = 1.2;
  const auto check = [&](std::vector<Roof>& roofs, std::string_view name, double lower) {
    const auto roof = std::ranges::find(roofs, name, &Roof::name);
    if (roof != roofs.end() && kLeeway * roof->rate < lower)
      roof->doubt = std::max(roof->doubt, Doubt::contradicted);
  };
  const auto check_order = [&](std::vector<Roof>& roofs,
                               std::initializer_list<std::string_view> slowest_first) {
    for (double lower = 0; const std::string_view name : slowest_first) {
      check(roofs, name, lower);
      if (const auto roof = std::ranges::find(roofs, name, &Roof::name); roof != roofs.end())
        lower = std::fmax(lower, roof->rate);
    }
  };
  auto& [memory, compute] = roofline.roofs;
  check_order(memory, {kMainMemory, "L3", "L2", "L1"});
  check_order(compute, {"FP64 division", "FP64 no FMA", "FP64 FMA", "FP32 FMA"});
  check_order(compute, {"FP32 division", "FP32 no FMA", "FP32 FMA"});
  for (const Point& step : roofline.points) {
    if (!step.series.empty()) check(compute, step.precision + " FMA", step.gflops);
  }
}

double highest(const std::vector<Roof>& roofs) {
  double rate = NAN;
  for (const Roof& roof : roofs) rate = std::fmax(rate, roof.rate);
  return rate;
}

}  // namespace sparseline::lab
