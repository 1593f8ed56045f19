#include "lab/sweep/runs.hpp"

#include <set>

#include "io/fields.hpp"

namespace sparseline::lab {
Settings SweepRun::common() const {
  std::map<std::string, std::set<std::string>> values;
  for (const auto& [kernel, settings] : launches) {
    for (const auto& [name, value] : settings) values[name].insert(value);
  }
  Settings all = parameters;
  for (const auto& [name, seen] : values) {
    if (seen.size() == 1) all.try_emplace(name, *seen.begin());
  }
  return all;
}

Settings SweepRun::settings_of(const std::string& kernel) const {
  Settings all = common();
  if (const auto own = launches.find(io::lower_case(kernel)); own != launches.end()) {
    for (const auto& [name, value] : own->second) all[name] = value;
  }
  return all;
}

}  // namespace sparseline::lab
