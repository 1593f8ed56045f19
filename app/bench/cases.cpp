#include "bench/cases.hpp"

#include <regex>
#include <set>

#include "challenge/constants.hpp"
#include "core/fail.hpp"
#include "generate/inputs.hpp"
#include "io/fields.hpp"
#include "io/idx.hpp"

namespace sparseline::bench {
namespace {

using generate::Form;

/// A random case has as many edges as a challenge case.
constexpr double kRandomFanIn = 32;

Case parse_case(const std::string& name, std::uint64_t seed) {
  static const std::regex pattern(
      R"(([1-9]\d{0,6})x([1-9]\d{0,5})(-(shuffled|unsaturated|random|fanin([1-9]\d{0,2})))?)");
  const std::string lower = io::lower_case(name);
  std::smatch match;
  if (!std::regex_match(lower, match, pattern)) {
    fail(
        "{} is not a case; write challenge, or NEURONSxLAYERS such as 1024x120, which may end in "
        "-shuffled, -unsaturated, -random or a fan-in such as -fanin64",
        io::shown(name));
  }
  Case which{lower, {std::stoi(match[1]), std::stoi(match[2]), seed}, std::nullopt};
  if (match[4] == "random") {
    which.density = kRandomFanIn / which.net.neurons;
  } else if (match[5].matched) {
    which.net.form = Form::unsaturated;
    which.net.fan_in = std::stoi(match[5]);
  } else if (match[4].matched) {
    which.net.form = form_names().at(match[4]);
  }
  return which;
}

}  // namespace

const std::map<std::string, Form>& form_names() {
  static const std::map<std::string, Form> names{{"challenge", Form::challenge},
                                                 {"shuffled", Form::shuffled},
                                                 {"unsaturated", Form::unsaturated}};
  return names;
}

std::vector<Case> parse_cases(const std::vector<std::string>& names, std::uint64_t seed) {
  std::vector<Case> cases;
  for (const std::string& name : names) {
    if (name != "challenge") {
      cases.push_back(parse_case(name, seed));
      continue;
    }
    for (const int neurons : {1024, 4096, 16384, 65536}) {
      for (const int layers : {120, 480, 1920}) {
        cases.push_back(parse_case(fmt::format("{}x{}", neurons, layers), seed));
      }
    }
  }
  return cases;
}

Network build_network(const Case& which) {
  const generate::RadixNet& net = which.net;
  return which.density ? generate::random_network(net.neurons, net.layers, *which.density, net.seed)
                       : generate::radix_net(net);
}

Inputs::Inputs(const std::filesystem::path& mnist, std::optional<std::int64_t> rows)
    : pixels_(mnist.empty() ? "" : io::read_mnist(mnist)), rows_(rows) {}

bool Inputs::from_mnist(const Case& which) const {
  return !pixels_.empty() && !which.density && which.net.form != Form::unsaturated &&
         challenge_bias(which.net.neurons);
}

SparseMatrix Inputs::make(const Case& which) {
  const auto [neurons, layers, seed, form, fan_in] = which.net;
  if (which.density || form == Form::unsaturated) {
    return generate::seeded_input(neurons, rows_.value_or(generate::kUnsaturatedRows),
                                  Form::unsaturated, seed);
  }
  if (const std::pair key(neurons, from_mnist(which)); key != last_key_) {
    const std::int64_t rows = rows_.value_or(kChallengeRows);
    last_ = {};
    last_ = key.second ? generate::challenge_images(pixels_, neurons, rows)
                       : generate::seeded_input(neurons, rows, Form::challenge, seed);
    last_key_ = key;
  }
  return form == Form::shuffled ? generate::shuffle_input(last_, seed) : last_;
}

std::filesystem::path find_expected(const std::filesystem::path& path, const Network& network) {
  if (!is_directory(path)) return path;
  const std::regex pattern(
      fmt::format(R"(.*neuron{}(-l(\d{{1,6}}))?-categories\.tsv)", network.inputs()));
  std::set<std::pair<std::int64_t, std::filesystem::path>> by_distance;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    const std::string name = io::lower_case(entry.path().filename().string());
    std::smatch match;
    if (!std::regex_match(name, match, pattern)) continue;
    by_distance.emplace(
        match[2].matched ? std::abs(std::stoi(match[2]) - std::ssize(network.layers())) : 0,
        entry.path());
  }
  if (by_distance.empty())
    fail("{}: has no neuron{}-categories.tsv", path.string(), network.inputs());
  return by_distance.begin()->second;
}

}  // namespace sparseline::bench
