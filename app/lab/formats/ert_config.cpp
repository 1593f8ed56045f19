#include "lab/formats/ert_config.hpp"

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/reader.hpp"
#include "lab/formats/formats.hpp"

namespace sparseline::lab {
namespace {

std::int64_t ert_whole(std::string_view text, std::int64_t most) {
  const std::int64_t value = io::parse_integer(text);
  if (value < 1 || value > most) fail("{} is not from 1 to {}", io::shown(text), most);
  return value;
}

/// Such as 1,2,8-16.
std::vector<int> ert_list(std::string text, int most) {
  constexpr std::size_t kLongestList = 4096;
  std::ranges::replace(text, ',', ' ');
  std::vector<int> values;
  for (const std::string_view item : io::split_words(text)) {
    const std::size_t dash = item.find('-', 1);
    const auto first = static_cast<int>(ert_whole(item.substr(0, dash), most));
    const auto last =
        dash == std::string_view::npos ? first : ert_whole(item.substr(dash + 1), most);
    if (first > last) fail("the range {} starts above its end", io::shown(item));
    if (values.size() + (last - first) >= kLongestList)
      fail("the list has more than {} numbers", kLongestList);
    for (int value = first; value <= last; ++value) values.push_back(value);
  }
  if (values.empty()) fail("the list is empty");
  return values;
}

bool ert_truth(const std::string& text) {
  const std::string word = io::lower_case(text);
  if (word != "true" && word != "false") fail("{} is neither True nor False", io::shown(text));
  return word == "true";
}

class ErtConfigReader {
 public:
  void add_line(std::string_view line) {
    line = io::trimmed(line.substr(0, line.find('#')));
    const std::string key(line.substr(0, line.find_first_of(" \t")));
    const std::string name = io::lower_case(key);
    const std::string value(io::trimmed(line.substr(key.size())));
    seen_any_ = seen_any_ || name.starts_with("ert_");
    if (!value.empty() && !take_sweep(name, value) && !take_machine(key, name, value))
      config_.unused.push_back(key);
  }

  ErtConfig finish() {
    if (!seen_any_) fail("holds no ERT_ settings");
    SweepSettings& sweep = config_.settings.sweep;
    if (least_elements_)
      sweep.least_bytes = *least_elements_ * (config_.settings.precisions.front() ? 8 : 4);
    if (lists_.contains("ert_gpu_blocks") && lists_.contains("ert_gpu_threads")) {
      config_.settings.launches = pairs("ert_gpu_blocks", "ert_gpu_threads", "ert_blocks_threads");
    } else if (lists_.contains("ert_gpu_blocks") || lists_.contains("ert_gpu_threads")) {
      config_.unused.emplace_back("ERT_GPU_BLOCKS or ERT_GPU_THREADS without the other");
    }
    if (!mpi_) lists_.erase("ert_mpi_procs");
    if (!openmp_) lists_.erase("ert_openmp_threads");
    if (lists_.contains("ert_mpi_procs") || lists_.contains("ert_openmp_threads")) {
      for (const auto [processes, threads] :
           pairs("ert_mpi_procs", "ert_openmp_threads", "ert_procs_threads")) {
        config_.threads = std::max(config_.threads, processes * threads);
      }
    }
    return config_;
  }

 private:
  static constexpr std::int64_t kMostBytes = std::int64_t{1} << 50U;

  bool take_sweep(const std::string& name, const std::string& value) {
    RooflineSettings& settings = config_.settings;
    if (name == "ert_flops") {
      settings.ladder = ert_list(value, 1 << 16);
    } else if (name == "ert_memory_max") {
      settings.sweep.most_bytes = ert_whole(value, kMostBytes);
    } else if (name == "ert_working_set_min") {
      least_elements_ = ert_whole(value, kMostBytes);
    } else if (name == "ert_trials_min") {
      settings.sweep.least_trials = static_cast<int>(ert_whole(value, 1 << 20));
    } else if (name == "ert_num_experiments") {
      settings.sweep.least_repeats = std::max(5, static_cast<int>(ert_whole(value, 1000)));
    } else if (name == "ert_wss_mult") {
      settings.sweep.growth = io::parse_number(value);
      if (settings.sweep.growth != std::clamp(settings.sweep.growth, 1.01, 1000.0))
        fail("the growth must be from 1.01 to 1000");
    } else if (name == "ert_precision") {
      take_precisions(io::lower_case(value));
    } else {
      return false;
    }
    return true;
  }

  void take_precisions(const std::string& value) {
    auto& precisions = config_.settings.precisions = {};
    if (value.find("fp64") != std::string::npos) precisions.push_back(true);
    if (value.find("fp32") != std::string::npos) precisions.push_back(false);
    if (precisions.empty()) fail("the precision must be FP64, FP32 or both");
  }

  bool take_machine(const std::string& key, const std::string& name, const std::string& value) {
    static const std::map<std::string, int> limits{
        {"ert_gpu_blocks", 1 << 20}, {"ert_gpu_threads", 1024},    {"ert_blocks_threads", 1 << 30},
        {"ert_mpi_procs", 4096},     {"ert_openmp_threads", 4096}, {"ert_procs_threads", 1 << 24}};
    constexpr std::string_view kLevel = "ert_spec_gbytes_";
    if (limits.contains(name)) {
      lists_[name] = ert_list(value, limits.at(name));
    } else if (name == "ert_gpu") {
      config_.gpu = ert_truth(value);
    } else if (name == "ert_mpi" || name == "ert_openmp") {
      (name == "ert_mpi" ? mpi_ : openmp_) = ert_truth(value);
    } else if (name == "ert_spec_gflops") {
      config_.data_sheet.compute.push_back({"GFLOPs", to_measurement(value)});
    } else if (name.starts_with(kLevel)) {
      config_.data_sheet.memory.push_back({key.substr(kLevel.size()), to_measurement(value)});
    } else {
      return false;
    }
    return true;
  }

  /// A pair counts only if its product is in the third list, where there is one.
  std::vector<Launch> pairs(const std::string& first, const std::string& second,
                            const std::string& products) {
    std::vector<Launch> found;
    for (const int a : lists_.try_emplace(first, 1, 1).first->second) {
      for (const int b : lists_.try_emplace(second, 1, 1).first->second) {
        if (lists_[products].empty() || std::ranges::count(lists_[products], a * b) > 0)
          found.push_back({a, b});
      }
    }
    if (found.empty()) fail("no product of {} and {} is in {}", first, second, products);
    return found;
  }

  ErtConfig config_{.settings = {.sweep = {.growth = 1.1}}};
  std::map<std::string, std::vector<int>> lists_;
  std::optional<std::int64_t> least_elements_;
  bool mpi_ = false;
  bool openmp_ = false;
  bool seen_any_ = false;
};

}  // namespace

ErtConfig read_ert_config(const std::filesystem::path& path) {
  const io::TextFile file(path);
  ErtConfigReader reader;
  file.for_each_line(
      [&](std::string_view line, std::int64_t /*number*/) { reader.add_line(line); });
  return within(file.name(), [&] { return reader.finish(); });
}

}  // namespace sparseline::lab
