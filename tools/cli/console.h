// The terminal behaviour that all tools share: results on stdout, progress on stderr, and with
// --json one object on stdout and nothing else.
#pragma once

#include <chrono>
#include <cstdio>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "checkpoint/controls.h"
#include "checkpoint/report.h"
#include "cli/progress_line.h"

namespace checkpoint::cli {

struct OutputOptions {
  bool json = false;
  bool quiet = false;
};

class Console {
 public:
  // `findings_stream` is stdout where findings are the tool's result, else stderr.
  Console(OutputOptions output_options, std::FILE* findings_stream);

  [[nodiscard]] bool wants_json() const { return output_.json; }
  // Draws progress, and stops the operation on Ctrl-C or SIGTERM.
  Controls controls();

  // A line of commentary: left out by --quiet and --json. Names in it are escaped.
  void say(std::string_view line = {});
  // A line that was asked for, which only --json leaves out.
  void answer(std::string_view line = {});
  // "  label     value"
  void say_field(std::string_view label, std::string_view value);
  void answer_field(std::string_view label, std::string_view value);
  void say_checks(const Report& report);
  // Those not shown yet, so that warnings can come before a long run.
  void show_findings(const Report& report);

  // Both show the findings or print the JSON object, and return the exit code.
  int finish(const Report& report);
  int finish(const Report& report, const nlohmann::ordered_json& fields);

 private:
  void write(std::FILE* stream, std::string_view text);

  OutputOptions output_;
  std::FILE* findings_stream_;
  ProgressLine progress_;
  std::size_t findings_shown_ = 0;
  int stdout_error_ = 0;
};

}  // namespace checkpoint::cli
