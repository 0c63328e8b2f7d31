#include "cli/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>
#include <utility>

#include "cli/common_flags.h"
#include "cli/console.h"
#include "report/tuning_text.h"
#include "support/files.h"

namespace graph_tune::cli {
namespace {

constexpr int kBarColumns = 20;
constexpr double kSecondsBetweenRedraws = 0.2;
constexpr double kSecondsBetweenLines = 5;

// A number that is not negative, times the factor of the unit that follows it.
double quantity(const Arguments& arguments, const std::string& flag,
                const std::map<std::string, double>& units, const char* advice) {
  const std::string text = arguments.text(flag);
  double number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const auto unit = units.find(end);
  if (unit == units.end() || !(number >= 0 && number * unit->second <= 1e9)) {
    throw InputError(fmt::format("{} is \"{}\"; use {}", flag, text, advice));
  }
  return number * unit->second;
}

double seconds(const Arguments& arguments, const std::string& flag) {
  return quantity(arguments, flag, {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}},
                  "a time such as 45, 45s or 2m");
}

// `open_end` for an empty text, and -1 for one that is no number.
int task_number(std::string_view text, int open_end) {
  if (text.empty()) return open_end;
  int number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  return end == text.data() + text.size() ? number : -1;
}

}  // namespace

Flags search_flags() {
  return join(
      {{{"--tuning-records", "FILE", "Earlier records or an AutoTVM log to start from; only read"},
        {"--library", "FILE", "A config library to consult and add to; default: $GRAPH_TUNE_LIBRARY"},
        {"--budget", "TIME", "Time to spend, as 45, 45s or 2m; 0 measures nothing; default: while it pays"},
        {"--trials", "N", "Measure at most this many schedules in all"},
        {"--remeasure", "", "Search anew, and use the records' timings only as hints"},
        {"--early-stopping", "N", "Leave a task after this many trials without a gain"},
        {"--tasks", "LIST", "Measure only these tasks, as 0,2,3-5; \"list\" shows them"},
        {"--tuner", "NAME", "guided (the default; also called xgb), ga, random or gridsearch"},
        {"--seed", "N", "Of the search and of random inputs"},
        {"--desired-layout", "LAYOUT", "Hold every node that can take it to NCHW, NHWC, NCHW8c, ..."},
        {"--no-winograd", "", "Leave Winograd and paired products out, for the tightest rounding"}},
       machine_flags(),
       {{"--number", "N", "Runs that are averaged into one sample; default: chosen by the kernel's time"},
        {"--repeat", "N", "Samples of a candidate; default: likewise"},
        {"--min-repeat-ms", "MS", "Raise --number until a sample takes this long"},
        {"--timeout", "TIME", "After which a candidate's run or build command has failed; default: 10 s"},
        {"--parallel", "N", "Kernels that compile at once; default: one for each core"},
        {"--build-cmd", "COMMAND", "Load candidates through a linker, as in \"cc -shared {obj} -o {lib}\""},
        {"--json", "", "Print one JSON object"}}});
}

TuneOptions search_options(const Arguments& arguments) {
  TuneOptions options;
  options.machine = machine_from(arguments);
  if (arguments.has("--budget")) options.budget_s = seconds(arguments, "--budget");
  if (arguments.has("--trials")) options.trials = arguments.integer("--trials", 0);
  if (arguments.has("--early-stopping")) options.early_stopping = arguments.integer("--early-stopping", 0, 1);
  options.strategy = arguments.choice("--tuner", {"guided", "xgb", "ga", "random", "gridsearch"});
  options.seed = arguments.integer("--seed", 0);
  options.winograd = !arguments.has("--no-winograd");
  options.remeasure = arguments.has("--remeasure");
  options.library = library_path(arguments);
  options.desired_layout = arguments.text("--desired-layout");
  options.number = arguments.integer("--number", 0, 1);
  options.repeat = arguments.integer("--repeat", 0, 1);
  if (arguments.has("--min-repeat-ms"))
    options.min_repeat_ms = quantity(arguments, "--min-repeat-ms", {{"", 1}}, "a number of milliseconds");
  if (arguments.has("--timeout")) options.timeout_s = seconds(arguments, "--timeout");
  if (options.timeout_s == 0) throw InputError("--timeout must be above 0");
  options.runner = arguments.runner;
  if (options.runner) return options;  // it was made with the flags below
  options.parallel = arguments.integer("--parallel", 0, 1, 1024);
  if (arguments.has("--build-cmd"))
    options.build = build_command(arguments.text("--build-cmd"), options.timeout_s);
  return options;
}

std::vector<int> chosen_tasks(const Arguments& arguments, const Model& model) {
  if (!arguments.has("--tasks")) return {};
  const std::string text = arguments.text("--tasks");
  const int count = static_cast<int>(list_tasks(model).size());
  std::set<int> tasks;
  std::istringstream parts(text + ",");
  for (std::string part; std::getline(parts, part, ',');) {
    std::erase(part, ' ');
    const size_t dash = part.find('-');
    const int first = task_number(part.substr(0, dash), 0);
    const int last = dash == std::string::npos ? first : task_number(part.substr(dash + 1), count - 1);
    if (std::max(first, last) >= count) {
      throw InputError(fmt::format("there is no task {}: the model has {}, numbered from 0; see --tasks list",
                                   std::max(first, last), count));
    }
    if (part.empty() || part == "-" || first < 0 || last < first) {
      throw InputError(
          fmt::format("--tasks is \"{}\"; use list, or numbers and ranges such as 0,2,3-5", text));
    }
    for (int number = first; number <= last; ++number) tasks.insert(number);
  }
  return {tasks.begin(), tasks.end()};
}

Records open_records(const std::string& path, const Model& model, const Arguments& arguments) {
  // Weights that are all zeros could pass for an empty file of records, or for an empty library.
  for (const std::string& written : {path, library_path(arguments)}) {
    for (const std::filesystem::path& file : model.files()) {
      if (is_same_file(written, file))
        throw InputError(fmt::format("cannot write {}: it is a file of the model", written));
    }
  }
  if (!arguments.has("--tuning-records")) return Records::open(path, warn);
  const Records earlier = Records::read(arguments.text("--tuning-records"), warn);
  Records records = Records::open(path, warn);
  merge_records(earlier, records);
  return records;
}

std::string beside_work(const Arguments& arguments, const std::string& suffix) {
  return std::filesystem::path(arguments.text("MODEL")).stem().string() + suffix;
}

std::string library_path(const Arguments& arguments) {
  const char* fallback = std::getenv("GRAPH_TUNE_LIBRARY");
  return arguments.text("--library", fallback != nullptr ? fallback : "");
}

ProgressDisplay::ProgressDisplay(TuneOptions& options) : redraws_(is_terminal(stderr)) {
  options.progress = [this](const Progress& progress) { show(progress); };
  options.warn = [this](const std::string& message) {
    erase();
    warn(message);
  };
  options.cancelled = [&interrupted = defer_interrupts()] { return interrupted.load(); };
}

void ProgressDisplay::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

void ProgressDisplay::show(const Progress& progress) {
  const bool is_due =
      progress.elapsed_s - shown_s_ >= (redraws_ ? kSecondsBetweenRedraws : kSecondsBetweenLines);
  const bool is_new = std::exchange(phase_, progress.phase) != progress.phase;
  if (!is_due && !(is_new && redraws_)) return;
  shown_s_ = progress.elapsed_s;
  is_drawn_ = redraws_;
  const std::string line = progress_line(progress, redraws_ ? kBarColumns : 0);
  std::fputs((redraws_ ? "\r" + line + "\033[K" : line + "\n").c_str(), stderr);
}

}  // namespace graph_tune::cli
