#pragma once

#include <string>

#include "lab/experiments/doubt.hpp"
#include "lab/probes/probe.hpp"
#include "measure/timer.hpp"
#include "sparseline/error.hpp"

namespace sparseline::lab {

/// A measured kernel gave the wrong result, so its time means nothing.
class WrongResult : public Error {
 public:
  using Error::Error;
};

/// Processes that run the same kernels at the same time, each on a probe of its own.
struct Team {
  int members = 1;
  int sharing = 1;  ///< How many of them share one device's memory and last cache.
  /// Waits for all members, and returns the largest of their values.
  std::function<double(double)> largest = std::identity();
};

/// What all experiments do with a probe: take its memory, fill it, look into it, and time kernels
/// whose results have been checked.
class Workbench {
 public:
  /// In a team, the facts are of one member's share, and every time is the slowest member's.
  explicit Workbench(Probe& probe, Team team = {});

  [[nodiscard]] Probe& probe() const { return probe_; }
  [[nodiscard]] const Facts& facts() const { return facts_; }
  [[nodiscard]] const Team& team() const { return team_; }

  /// A working set that no cache holds, if the memory allows.
  [[nodiscard]] std::int64_t beyond_caches() const;

  /// Throws InputError unless the device has room.
  void require(double bytes, std::string_view what) const;

  /// Returns the distance between the arrays.
  std::int64_t allocate(int arrays, std::int64_t bytes, std::string_view what);

  /// Writes `pattern` again and again.
  void fill(std::int64_t at, std::int64_t bytes, std::span<const std::byte> pattern);

  /// With numbers from 0.5 to 1.5.
  void fill_random(std::int64_t at, std::int64_t bytes, bool fp64);

  template <class T>
  [[nodiscard]] std::vector<T> fetch(std::int64_t at, std::int64_t count) const {
    std::vector<T> values(count);
    probe_.read(at, std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// The ends of a range, and seeded places between.
  static std::vector<std::int64_t> sample_places(std::int64_t count, int samples);

  /// Throws WrongResult unless `right`.
  void expect(bool right, std::string_view kernel) const;

  /// Repeats a kernel, which returns its seconds. The watch may have begun with its calibration.
  Timed time(const std::function<double()>& kernel, measure::Budget budget,
             const measure::CoreWatch& cores = {}) const;

  /// The seconds of one trial. Unless the working set moves, `work.trials` is only the least.
  /// With `memory`, each repeat takes the next working set within that many bytes.
  Timed time_update(Update work, const measure::Budget& budget, std::int64_t memory = 0);

  /// The seconds of one trial, where the words of the working set add up to `expected`.
  Timed time_sum(std::int64_t bytes, Reading reading, int least_trials, std::uint32_t expected,
                 const measure::Budget& budget);

 private:
  /// Starts with the team, and returns the seconds of its slowest member.
  double in_step(const std::function<double()>& kernel) const;

  /// Enough for a launch to take a millisecond or two.
  int choose_trials(int least, const std::function<double(int)>& run) const;

  template <class T>
  void check_update(const Update& work);

  Probe& probe_;
  Facts facts_;
  Team team_;
};

}  // namespace sparseline::lab
