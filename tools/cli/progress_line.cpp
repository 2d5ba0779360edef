#include "cli/progress_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/text.h"
#include "cli/render.h"
#include "io/platform.h"

namespace checkpoint::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{200};
constexpr std::chrono::milliseconds kLogInterval{5000};

}  // namespace

std::string duration_text(std::chrono::duration<double> duration) {
  if (duration.count() < 60) return fmt::format("{:.1f} s", duration.count());
  const long seconds = std::lround(duration.count());
  if (seconds < 3600) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  return fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

std::string progress_text(const Progress& progress, double bytes_per_second) {
  const std::uint64_t percent =
      progress.done_bytes * 100 / std::max<std::uint64_t>(progress.total_bytes, 1);
  std::string line = progress.is_ratio_only ? fmt::format("{}: {}%", progress.activity, percent)
                                            : fmt::format("{}: {} of {}", progress.activity,
                                                          byte_size(progress.done_bytes),
                                                          byte_size(progress.total_bytes));
  if (bytes_per_second <= 0) return line;
  if (!progress.is_ratio_only) {
    line += fmt::format(" ({}%), {}/s", percent,
                        byte_size(static_cast<std::uint64_t>(bytes_per_second)));
  }
  const std::chrono::duration<double> left(
      static_cast<double>(progress.total_bytes - progress.done_bytes) / bytes_per_second);
  return fmt::format("{}, {} left", line, duration_text(left));
}

void ProgressLine::update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.activity != activity_ || progress.done_bytes < last_bytes_) {
    activity_ = progress.activity;
    started_ = last_shown_ = now;
    first_bytes_ = progress.done_bytes;
  }
  last_bytes_ = progress.done_bytes;
  const bool on_terminal = platform::terminal_columns(stderr).has_value();
  if (now - last_shown_ < (on_terminal ? kRedrawInterval : kLogInterval)) return;
  last_shown_ = now;

  std::string line =
      progress_text(progress, static_cast<double>(progress.done_bytes - first_bytes_) /
                                  std::chrono::duration<double>(now - started_).count());
  if (!on_terminal) {
    std::fputs((line + '\n').c_str(), stderr);
    return;
  }
  // Cut the line to the terminal's width: a carriage return cannot redraw a line that has wrapped.
  if (const std::size_t columns = style_of(stderr).columns; columns > 0) {
    line.resize(std::min(line.size(), columns - 1));
  }
  std::fputs(fmt::format("\r{:<{}}", line, drawn_columns_).c_str(), stderr);
  drawn_columns_ = line.size();
}

void ProgressLine::clear() {
  if (drawn_columns_ > 0) std::fputs(fmt::format("\r{:{}}\r", "", drawn_columns_).c_str(), stderr);
  drawn_columns_ = 0;
}

std::string throughput_text(std::uint64_t bytes, std::chrono::duration<double> elapsed) {
  const double rate = static_cast<double>(bytes) / elapsed.count();
  return fmt::format("{} in {} ({}/s)", byte_size(bytes), duration_text(elapsed),
                     byte_size(static_cast<std::uint64_t>(rate)));
}

}  // namespace checkpoint::cli
