#include "tune/tuner.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/warning.hpp"
#include "lab/experiments/workbench.hpp"

namespace sparseline::tune {
namespace {

/// The cost models are never this wrong.
constexpr double kHopeless = 3;

/// A search ends once other work has spoiled so many trials in a row.
constexpr int kMostSpoiled = 5;

class Tuner {
 public:
  Tuner(const Network& network, const SparseMatrix& input, const EngineOptions& options,
        const TuneSettings& settings)
      : input_(input),
        options_(options),
        settings_(settings),
        whole_(network, input, options, settings.calls),
        untuned_(whole_, {.portable = settings.portable}),
        device_name_(untuned_.runner().device_name()),
        file_(network, options, device_name_, settings.portable, settings.calls) {
    Result answer = untuned_.answer();
    if (!untuned_.is_right(answer)) {
      fail<lab::WrongResult>(
          "even the untuned plan does not match the reference, so no other can be checked");
    }
    categories_ = std::move(answer.categories);
    // The last comparison costs about as much as all that has been done so far, and a few runs.
    reserved_ = watch_.seconds() + (options.device == Device::cuda ? 6 : 22) *
                                       measure::seconds([&] { untuned_.runner().infer(); });
    for (Group& group : group_layers(network, untuned_.runner().live_rows()))
      add_search(std::move(group));
    untuned_.wait_for_rivals();
    restore();
  }

  void search(const std::function<void(const Trial&)>& report) {
    const auto part = shortened();
    const Course& course = part ? *part : whole_;
    std::optional<Contender> holder;
    for (bool has_tried = false; Progression* const search = next_search();) {
      if (!settings_.exhaustive && has_tried && watch_.seconds() + reserved_ > settings_.seconds)
        break;
      if (!holder) holder.emplace(course, choices()).wait_for_rivals();
      const std::string candidate = *next_candidate(*search);
      const auto duelled = challenge(course, *search, candidate, *holder);
      if (spoiled_ == kMostSpoiled) break;
      if (spoiled_ > 0) continue;
      has_tried = true;
      save();
      if (duelled && logged_holder_.insert(search).second) {
        report({*search, duelled->holder_settings, duelled->holder_seconds, share_done()});
      }
      report({*search, candidate, duelled ? std::optional(duelled->seconds) : std::nullopt,
              share_done()});
    }
  }

  Outcome conclude() {
    Outcome outcome{device_name_,
                    file_.path(),
                    searches_,
                    0,
                    0,
                    false,
                    "the cost model's plan is as fast as any that was tried"};
    const bool has_winners = !std::ranges::all_of(
        searches_, [](const Progression& one) { return one.trials.best.empty(); });
    std::optional<Contender> tuned;
    if (has_winners) tuned.emplace(whole_, choices());
    const measure::CoreWatch cores;
    const double alone = tuned ? 0 : untuned_.seconds({.most_seconds = 0.1});
    const Duel result =
        tuned ? duel(*tuned, untuned_, options_.device, true) : Duel{alone, alone, false};
    outcome.untuned_seconds = result.holder_seconds;
    outcome.tuned_seconds = result.challenger_seconds;
    if (spoiled_ == kMostSpoiled || cores.lost_cores_to_others(thread_count())) {
      outcome.doubt = lab::Doubt::busy;
      outcome.verdict = "the plan in use stays: stop other work or use fewer threads, and go on";
    } else if (tuned) {
      const Result answer = tuned->answer();
      const bool right = tuned->is_right(answer) && answer.categories == categories_;
      in_use_ = result.won && right ? settings_by_layer() : std::vector<std::string>();
      outcome.verdict =
          right ? verdict_of(result) : "the cost model's plan stays: the winners change the answer";
    } else {
      in_use_.emplace();
    }
    outcome.in_use = in_use_ && !in_use_->empty();
    save();
    return outcome;
  }

 private:
  struct Challenge {
    double seconds;
    std::string holder_settings;
    double holder_seconds;
  };

  void add_search(Group group) {
    const auto ranked =
        untuned_.runner().backend().candidates(group.sample(whole_.network()), group.rows);
    Progression& search = searches_.emplace_back(Progression{std::move(group)});
    for (const Candidate& one : ranked) {
      if (settings_.exhaustive || one.seconds < kHopeless * ranked.front().seconds)
        search.candidates.push_back(one.settings.text());
    }
  }

  /// A large network is tried on its first layers, as far as every group has had some.
  [[nodiscard]] std::unique_ptr<Course> shortened() const {
    constexpr int kSampled = 18;
    constexpr int kSettling = 6;
    constexpr std::int64_t kSmallEdges = 1 << 24;
    const auto layers = whole_.network().layers();
    const int count =
        searches_.empty() ? 0 : searches_.back().group.layers.front() + kSettling + kSampled;
    if (count == 0 || whole_.network().edges() < kSmallEdges || 2 * count > std::ssize(layers))
      return nullptr;
    return std::make_unique<Course>(Network({layers.begin(), layers.begin() + count}), input_,
                                    options_, settings_.calls, kSampled,
                                    static_cast<int>(layers.size()) - count);
  }

  static const std::string* next_candidate(const Progression& search) {
    const auto found = std::ranges::find_if(search.candidates, [&](const std::string& one) {
      return !search.trials.tried.contains(one);
    });
    return found == search.candidates.end() ? nullptr : &*found;
  }

  /// The groups take turns.
  Progression* next_search() {
    Progression* next = nullptr;
    for (Progression& one : searches_) {
      if (next_candidate(one) != nullptr &&
          (next == nullptr || one.trials.tried.size() < next->trials.tried.size()))
        next = &one;
    }
    return next;
  }

  /// A trial that other work spoils leaves its candidate untried.
  std::optional<Challenge> challenge(const Course& course, Progression& search,
                                     const std::string& candidate, Contender& holder) {
    const std::string held = std::exchange(search.trials.best, candidate);
    const Choices tried = choices();
    search.trials.best = held;
    search.trials.tried[candidate] = 0;
    const int spoiled_before = std::exchange(spoiled_, 0);
    try {
      Contender challenger(course, tried);
      const measure::CoreWatch cores;
      const Duel result = duel(challenger, holder, options_.device, settings_.exhaustive);
      if (cores.lost_cores_to_others(thread_count())) {
        spoiled_ = spoiled_before + 1;
        search.trials.tried.erase(candidate);
        measure::let_threads_settle();
        return std::nullopt;
      }
      if (result.won && !challenger.is_right(challenger.answer())) {
        warn(fmt::format("{} does not match the reference, and is left out", candidate));
        return std::nullopt;
      }
      search.trials.tried[candidate] = result.challenger_seconds;
      if (result.won) {
        search.trials.best = candidate;
        challenger.wait_for_rivals();
        holder = std::move(challenger);
      }
      return Challenge{result.challenger_seconds, held, result.holder_seconds};
    } catch (const SystemError& error) {
      warn(fmt::format("{} is left out: {}", candidate, error.what()));
      return std::nullopt;
    }
  }

  [[nodiscard]] double share_done() const {
    double tried = 0;
    double all = 0;
    for (const Progression& one : searches_) {
      tried += static_cast<double>(one.trials.tried.size());
      all += static_cast<double>(one.candidates.size());
    }
    return std::max(tried / all,
                    settings_.exhaustive ? 0 : (watch_.seconds() + reserved_) / settings_.seconds);
  }

  [[nodiscard]] std::vector<std::string> settings_by_layer() const {
    std::vector<std::string> settings(whole_.network().layers().size());
    for (const Progression& one : searches_) {
      for (const int layer : one.group.layers) settings[layer] = one.trials.best;
    }
    return settings;
  }

  [[nodiscard]] Choices choices() const {
    return choices_by_layer(settings_by_layer(), settings_.portable);
  }

  void save() const {
    Tuning tuning{.in_use = in_use_};
    for (const Progression& one : searches_) tuning.groups[one.group.name()] = one.trials;
    file_.save(tuning);
  }

  /// What is in use stays so until this search has been concluded.
  void restore() {
    Tuning earlier = file_.load();
    in_use_ = earlier.in_use;
    if (settings_.fresh) return;
    for (Progression& one : searches_) one.trials = earlier.groups[one.group.name()];
  }

  measure::Stopwatch watch_;
  const SparseMatrix& input_;
  EngineOptions options_;
  TuneSettings settings_;
  Course whole_;
  Contender untuned_;
  std::string device_name_;
  TuningFile file_;
  std::vector<std::int64_t> categories_;
  double reserved_ = 0;
  int spoiled_ = 0;  ///< Trials in a row.
  std::vector<Progression> searches_;
  std::set<const Progression*> logged_holder_;
  std::optional<std::vector<std::string>> in_use_;
};

}  // namespace

std::string verdict_of(const Duel& tuned) {
  if (tuned.won) return "runs will use the tuned plan";
  if (tuned.challenger_seconds >= tuned.holder_seconds)
    return "the cost model's plan stays: the winners gain nothing on the whole network";
  return fmt::format(
      "the cost model's plan stays: a gain of {:.2g}% is within the noise of the measurement",
      100 * (1 - tuned.challenger_seconds / tuned.holder_seconds));
}

Outcome tune(const Network& network, const SparseMatrix& input, const EngineOptions& options,
             const TuneSettings& settings, const std::function<void(const Trial&)>& report) {
  Tuner tuner(network, input, options, settings);
  tuner.search(report);
  return tuner.conclude();
}

}  // namespace sparseline::tune
