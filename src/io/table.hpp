#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <iterator>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "io/fields.hpp"
#include "io/reader.hpp"

namespace sparseline::io {

/// The one reader of text files that hold rows of numbers.
///
/// The separator, line ends, a byte-order mark, quotes, blank rows, comments, and titles or a
/// header above the first row of numbers make no difference to what it gives.
class Table {
 public:
  /// Reads up to the first row of numbers.
  explicit Table(Reader& reader);

  /// A line above the first row of numbers.
  struct TextLine {
    std::string text;
    std::int64_t number;
  };

  /// The comments, titles and header, in order.
  [[nodiscard]] const std::vector<TextLine>& preamble() const { return preamble_; }

  /// The last line of the preamble that is no comment, as lower-case fields.
  [[nodiscard]] std::vector<std::string> header() const;

  /// The number of fields in the first row of numbers; 0 if there is none.
  [[nodiscard]] std::size_t width() const { return width_; }

  /// Whether the first row of numbers has more separators than its fields need.
  [[nodiscard]] bool has_empty_cells() const { return has_empty_cells_; }

  /// Whether two tabs stand between some of its fields, and count as one.
  [[nodiscard]] bool has_double_tab() const { return has_double_tab_; }

  /// Gives the next row to parse(fields). Returns false if there is none.
  template <class Parse>
  bool read_row(Parse parse) {
    Fields fields;
    while (next_row_alone(fields) || refill()) {
      if (fields.empty()) continue;
      located(current_.line, [&] { parse(fields); });
      return true;
    }
    return false;
  }

  /// Takes the separator from the next row, for a format that changes it.
  void find_separator_again() { refinds_separator_ = true; }

  /// Ends a stream that holds too many rows. The caller still counts those of a file that ends.
  struct RowLimit {
    std::int64_t rows;
    std::string cause;
  };

  /// Gives every remaining row to parse(fields, items), on all threads. Returns the items in the
  /// order of the file, in pieces. An InputError from `parse` gains the file's name and the line.
  template <class Item, class Parse>
  std::vector<std::vector<Item>> read_rows(Parse parse, const std::optional<RowLimit>& limit = {}) {
    std::deque<std::vector<Item>> pieces;
    std::atomic<std::int64_t> all_rows = 0;
    for_each_chunk([&](std::unique_lock<std::mutex>& turn, Chunk& chunk) {
      if (limit && all_rows > limit->rows) fail("{}: {}", name_, limit->cause);
      std::vector<Item>& piece = pieces.emplace_back();
      turn.unlock();
      std::vector<Item> items;
      items.reserve(chunk.lines);
      std::int64_t rows = 0;
      for (Fields fields; next_row(chunk, fields); ++rows) {
        located(chunk.line, [&] { parse(fields, items); });
      }
      all_rows += rows;
      piece = std::move(items);
    });
    return {std::make_move_iterator(pieces.begin()), std::make_move_iterator(pieces.end())};
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] std::int64_t most_bytes() const { return reader_.most_bytes(); }

  /// The number of the last line read.
  [[nodiscard]] std::int64_t line() const { return current_.line; }

  [[noreturn]] void fail_at(std::int64_t line, std::string_view cause) const;

 private:
  /// Whole lines of text, and how far they have been read.
  struct Chunk {
    std::string text;
    std::size_t at = 0;
    std::int64_t line = 0;
    std::int64_t lines = 0;
  };

  template <class Action>
  void located(std::int64_t line, Action action) const {
    try {
      action();
    } catch (const InputError& error) {
      fail_at(line, error.what());
    }
  }

  static std::optional<std::string_view> next_line(Chunk& chunk);
  bool next_row(Chunk& chunk, Fields& fields) const;
  bool next_row_alone(Fields& fields);
  bool refill();
  void check_header() const;
  void split_within_limit(std::string_view line, std::int64_t number, char separator,
                          Fields& fields) const;

  /// Visits chunks in order with the lock held. The visitor unlocks it to work in parallel.
  void for_each_chunk(const std::function<void(std::unique_lock<std::mutex>&, Chunk&)>& visit);

  Reader& reader_;
  std::string name_;
  std::vector<TextLine> preamble_;
  std::size_t width_ = 0;
  bool has_empty_cells_ = false;
  bool has_double_tab_ = false;
  char separator_ = ' ';
  bool refinds_separator_ = false;
  Chunk current_;
  std::string unfinished_;  ///< The start of a line that the last chunk cut.
  std::int64_t lines_read_ = 0;
  bool more_ = true;
};

}  // namespace sparseline::io
