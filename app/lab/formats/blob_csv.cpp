#include "lab/formats/blob_csv.hpp"

#include <algorithm>
#include <bitset>

#include "core/fail.hpp"
#include "io/cells.hpp"
#include "io/fields.hpp"
#include "io/reader.hpp"
#include "io/text_file.hpp"

namespace sparseline::lab {
namespace {

std::string header_line(bool sparse) {
  return fmt::format(
      "Device,Kernel,M,N,K,Total Problem Size (KiB),{}Iterations,Total Seconds,GFLOP/s",
      sparse ? "sparsity," : "");
}

std::optional<Mode> mode_named(std::string_view name) {
  for (const Mode mode : kModes) {
    if (io::lower_case(names_of(mode).in_csv) == io::lower_case(name)) return mode;
  }
  return std::nullopt;
}

/// The known shapes that a size could belong to.
using ShapeSet = std::bitset<16>;

ShapeSet shapes_holding(const Size& size) {
  ShapeSet set;
  for (std::size_t i = 0; i < all_shapes().size(); ++i) set[i] = all_shapes()[i].holds(size);
  return set;
}

class BlobReader {
 public:
  void add_line(std::string_view line) {
    if (line.starts_with('#')) return;
    const io::Cells cells(line);
    if (cells.has("device") && cells.has("kernel")) {
      header_ = io::ColumnNames(line);
      current_.clear();  // Files may have been joined.
      return;
    }
    if (!header_) {
      if (!mode_named(cells[0])) return;  // A title.
      if (cells.size() != 9 && cells.size() != 10)
        fail("the header is missing, or the row is cut off");
      header_ = io::ColumnNames(header_line(cells.size() == 10), cells.separator());
    }
    add_row(header_->row(line));
  }

  std::vector<Race> finish(const std::string& file, std::vector<std::string>& notes) {
    if (!header_) fail("{}: has no header that starts with Device,Kernel, and no rows", file);
    if (untimed_ > 0) {
      notes.push_back(fmt::format("{}: {} rows have no time, and are left out", file, untimed_));
    }
    if (pieces_.empty()) notes.push_back(fmt::format("{}: no measurements", file));
    std::vector<Race> races;
    for (auto& [race, shapes] : pieces_) {
      race.source = file;
      // One size can lie in several shapes, and then the file's name may tell.
      for (std::size_t i = all_shapes().size(); i-- > 0;) {
        if (!shapes[i]) continue;
        race.shape = all_shapes()[i].name;
        if (file.find(race.shape + '.') != std::string::npos) break;
      }
      races.push_back(std::move(race));
    }
    return races;
  }

 private:
  struct Piece {
    Race race;
    ShapeSet shapes;
  };

  void add_row(io::Row row) {
    const auto mode = mode_named(row.text("device"));
    if (!mode) fail("{} is not cpu or one of the GPU's modes", io::shown(row.text("device")));
    // With five decimals, the time shows a decimal comma where a rate such as 2,000 cannot.
    if (row.text("total seconds").find(',') != std::string::npos) row.use_decimal_comma();
    const auto dimension = [&](std::string_view name, std::int64_t least) {
      const std::int64_t value = row.integer(name);
      if (value < least || value > INT32_MAX) fail("{} cannot be {}", name, value);
      return value;
    };
    const auto amount = [&](std::string_view name) {
      const double value = row.number(name);
      if (!std::isfinite(value) || value < 0)
        fail("{} is not a measurement", io::shown(row.text(name)));
      return value;
    };
    const Size size{dimension("m", 1), dimension("n", 1), dimension("k", 0)};
    Race race{io::lower_case(row.text("kernel")), "other", dimension("iterations", 0)};
    if (row.has("sparsity")) race.sparsity = amount("sparsity");
    const double rate = amount("gflop/s");
    // GPU-BLOB writes a rate of 0 where the time is 0 or infinite.
    if (rate == 0 && (std::isinf(row.number("total seconds")) || amount("total seconds") == 0)) {
      ++untimed_;
      return;
    }
    amount("total seconds");
    Heat& heat = race_for(std::move(race), size, *mode).heats[size];
    if (!std::isnan(heat.rate(*mode))) fail("an earlier row has the same device, kernel and size");
    if (row.has("total problem size (kib)")) heat.kib = amount("total problem size (kib)");
    heat.rate(*mode) = rate;
  }

  /// Each mode goes through the file's races of one kind in turn. It starts the next where the
  /// sizes fall back to another shape. Unknown shapes count as one.
  Race& race_for(Race kind, const Size& size, Mode mode) {
    auto& [races, place_of, last_of] = current_[kind.title()];
    std::size_t& place = place_of[static_cast<int>(mode)];
    Size& last = last_of[static_cast<int>(mode)];
    const ShapeSet shapes = shapes_holding(size);
    const bool grows = size.m >= last.m && size.n >= last.n && size.k >= last.k;
    if (!grows) {
      const ShapeSet& so_far = pieces_[races[place]].shapes;
      if ((so_far & shapes).none() && (so_far | shapes).any()) ++place;
    }
    last = size;
    if (place == races.size()) {
      races.push_back(pieces_.size());
      pieces_.push_back({std::move(kind), shapes});
    }
    pieces_[races[place]].shapes &= shapes;
    return pieces_[races[place]].race;
  }

  struct Progress {
    std::vector<std::size_t> races;
    std::array<std::size_t, kModes.size()> place_of{};
    std::array<Size, kModes.size()> last_of{};
  };

  std::optional<io::ColumnNames> header_;
  std::vector<Piece> pieces_;
  std::map<std::string, Progress> current_;
  std::int64_t untimed_ = 0;
};

}  // namespace

std::string blob_header(const Race& race) { return header_line(race.sparsity.has_value()) + '\n'; }

std::string blob_row(const Race& race, const Size& size, Mode mode, double seconds) {
  const Heat& heat = race.heats.at(size);
  return fmt::format("{},{},{},{},{},{:.3f},{}{},{:.5f},{:.3f}\n", names_of(mode).in_csv,
                     race.kernel, size.m, size.n, size.k, heat.kib,
                     race.sparsity ? fmt::format("{},", *race.sparsity) : "", race.iterations,
                     seconds, heat.rate(mode));
}

std::vector<std::filesystem::path> csv_files_in(std::span<const std::string> paths) {
  std::vector<std::filesystem::path> files;
  for (const std::string& path : paths) {
    if (std::error_code absent; !std::filesystem::is_directory(path, absent)) {
      files.emplace_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      const std::string name = io::lower_case(entry.path().filename().string());
      if (!name.starts_with('.') && (name.ends_with(".csv") || name.ends_with(".csv.gz")))
        files.push_back(entry.path());
    }
    if (std::ssize(files) == first) fail("{}: the folder has no .csv file", path);
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

std::vector<Race> read_blob_csv(const std::filesystem::path& path,
                                std::vector<std::string>& notes) {
  const io::TextFile file(path);
  if (io::trimmed(file.text()).empty()) fail("{}: the file is empty", file.name());
  BlobReader reader;
  file.for_each_line([&](std::string_view line, std::int64_t) { reader.add_line(line); });
  return reader.finish(file.name(), notes);
}

}  // namespace sparseline::lab
