#include "report/tuning_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "report/printable.h"
#include "report/recording_text.h"

namespace graph_tune {
namespace {

using Json = nlohmann::ordered_json;

std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

std::optional<double> raced_ms(const TuneResult& result, const std::string& name) {
  const auto found = result.raced_ms.find(name);
  return found == result.raced_ms.end() ? std::nullopt : std::optional(found->second);
}

std::string counted(int64_t count, const char* one, const char* many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string trials_line(const SearchSummary& search) {
  std::string text = fmt::format("trials     {} in {:.1f} s", search.trials, search.measure_s);
  if (search.failures > 0) text += fmt::format(", of which {} failed", search.failures);
  text += "\n";
  if (search.disturbed)
    text += "disturbed  other programs took the cores during some timings; run again when they are done\n";
  return text;
}

std::string latency_lines(const TuneResult& result) {
  std::string text;
  const auto untuned = raced_ms(result, "untuned");
  const auto winner = raced_ms(result, result.winner);
  text += untuned ? fmt::format("untuned    {:.3f} ms\n", *untuned)
                  : fmt::format("untuned    not raced: {}\n", result.not_raced);
  if (result.median_ms) {
    text += fmt::format("{:<11}{:.3f} ms on {}", result.measured_steps > 0 ? "tuned" : "latency",
                        *result.median_ms, counted(result.search.threads, "thread", "threads"));
    text += untuned && winner ? fmt::format(", {:.2f}x as fast in the race\n", *untuned / *winner) : "\n";
  }
  return text;
}

std::string prediction_line(const TuneResult& result) {
  return fmt::format("predicted  {:.3f} ms, from {} measured and {} estimated steps\n", result.predicted_ms,
                     result.measured_steps, result.estimated_steps);
}

std::string solver_line(const TuneResult& result) {
  const double gap = result.lower_bound_ms > 0 ? 100 * (result.predicted_ms / result.lower_bound_ms - 1) : 0;
  const std::string verdict = result.optimal
                                  ? "optimal for these costs"
                                  : fmt::format("at most {:.1f}% from optimal for these costs", gap);
  return fmt::format("solver     {} in {:.3f} s, {}\n", result.solver, result.solve_s, verdict);
}

std::string race_line(const TuneResult& result) {
  std::vector<std::pair<std::string, double>> order(result.raced_ms.begin(), result.raced_ms.end());
  std::erase_if(order,
                [&](const auto& entry) { return entry.first == "untuned" && result.winner != "untuned"; });
  if (order.size() < 2) return "";
  std::ranges::stable_sort(
      order, {}, [&](const auto& entry) { return std::pair(entry.first != result.winner, entry.second); });
  std::string text = fmt::format("race       {} {:.3f} ms, in the config", order[0].first, order[0].second);
  for (size_t i = 1; i < order.size(); ++i)
    text += fmt::format("{} {} {:.3f}", i == 1 ? ";" : ",", order[i].first, order[i].second);
  return text + "\n";
}

std::string layouts_line(const TuneResult& result) {
  std::string text = "layouts    ";
  for (const auto& [layout, kernels] : result.layouts) text += fmt::format("{} {}, ", kernels, layout);
  return text + fmt::format("{}, {}\n", counted(result.transforms, "transform", "transforms"),
                            counted(result.copies, "copy", "copies"));
}

std::string precision_lines(const PrecisionSummary& precision) {
  if (precision.shares.size() == 1 && precision.shares.contains("fp32"))
    return fmt::format("precision  all fp32: nothing narrower is faster and keeps within an error of {}\n",
                       precision.max_error);
  std::string text =
      fmt::format("precision  error {:.3g} of {} allowed", precision.error, precision.max_error);
  if (precision.speedup) text += fmt::format(", {:.2f}x as fast as untuned fp32", *precision.speedup);
  text += fmt::format(", at most {:.1f}% from optimal\nencodings ", 100 * precision.gap);
  const char* separator = " ";
  for (const auto& [encoding, share] : precision.shares)
    text += fmt::format("{}{:.0f}% {}", std::exchange(separator, ", "), 100 * share, encoding);
  return text + " of the multiplications\n";
}

std::string size_lines(const TuneResult& result) {
  std::string text;
  for (const auto& [shapes, tuned_ms, untuned_ms, error] : result.sizes) {
    text += fmt::format("{:<11}{:.3f} ms, untuned {:.3f} ms, {:.2f}x as fast{}: {}\n",
                        text.empty() ? "requests" : "", tuned_ms, untuned_ms, untuned_ms / tuned_ms,
                        error ? fmt::format(", error {:.2g}", *error) : "", shapes_text(shapes));
  }
  return text;
}

}  // namespace

std::string summary_text(const TuneResult& result, const std::string& records, const std::string& config) {
  const std::string check =
      result.error
          ? fmt::format("check      off by at most {:.1e} of an output's largest value\n", *result.error)
          : "";
  return (result.sizes.empty() ? latency_lines(result) : size_lines(result)) + prediction_line(result) +
         solver_line(result) + race_line(result) + layouts_line(result) + check +
         (result.precision ? precision_lines(*result.precision) : "") + trials_line(result.search) +
         fmt::format("records    {}\n", records) +
         (config.empty() ? "" : fmt::format("config     {}\n", config));
}

std::string summary_json(const TuneResult& result, const std::string& records, const std::string& config) {
  Json json;
  json["solver"] = result.solver;
  json["optimal"] = result.optimal;
  json["solve_s"] = result.solve_s;
  json["predicted_ms"] = result.predicted_ms;
  json["lower_bound_ms"] = result.lower_bound_ms;
  json["median_ms"] = or_null(result.median_ms);
  json["untuned_ms"] = or_null(raced_ms(result, "untuned"));
  json["winner"] = result.winner;
  json["raced_ms"] = result.raced_ms;
  json["not_raced"] = result.not_raced.empty() ? Json() : Json(result.not_raced);
  json["error"] = or_null(result.error);
  if (const auto& precision = result.precision) {
    json["max_error"] = precision->max_error;
    json["precision_error"] = precision->error;
    json["encodings"] = precision->shares;
    json["speedup_over_fp32"] = or_null(precision->speedup);
    json["precision_gap"] = precision->gap;
  }
  json["sizes"] = Json::array();
  for (const auto& [shapes, tuned_ms, untuned_ms, error] : result.sizes)
    json["sizes"].push_back(
        {{"shapes", shapes}, {"tuned_ms", tuned_ms}, {"untuned_ms", untuned_ms}, {"error", or_null(error)}});
  json["layouts"] = result.layouts;
  json["transforms"] = result.transforms;
  json["copies"] = result.copies;
  json["measured_steps"] = result.measured_steps;
  json["estimated_steps"] = result.estimated_steps;
  json.update(Json::parse(search_json(result.search, records)));
  json["config"] = config;
  return line_of(json);
}

std::string search_text(const SearchSummary& search, const std::string& records) {
  return fmt::format("predicted  {:.3f} ms on {}\n{}records    {}\n", search.predicted_ms,
                     counted(search.threads, "thread", "threads"), trials_line(search), records);
}

std::string search_json(const SearchSummary& search, const std::string& records) {
  Json json;
  json["predicted_ms"] = search.predicted_ms;
  json["threads"] = search.threads;
  json["trials"] = search.trials;
  json["failures"] = search.failures;
  json["measure_s"] = search.measure_s;
  json["disturbed"] = search.disturbed;
  json["records"] = records;
  return line_of(json);
}

std::string progress_line(const Progress& progress, int bar_columns) {
  if (progress.phase != "measuring") return progress.phase;
  std::string text = "measuring ";
  if (bar_columns > 0) {
    const double share = progress.elapsed_s / std::max(progress.elapsed_s + progress.left_s, 1e-9);
    text += fmt::format("[{:<{}}] ", std::string(static_cast<size_t>(share * bar_columns), '#'), bar_columns);
  }
  text += counted(progress.trials, "trial", "trials");
  if (progress.predicted_ms > 0) text += fmt::format(", best {:.3f} ms", progress.predicted_ms);
  return progress.trials == 0 ? text : text + fmt::format(", up to {:.0f} s left", progress.left_s);
}

std::string tasks_table(std::span<const TuningTask> tasks) {
  std::string text = "task  nodes      MFLOP  computation\n";
  for (size_t i = 0; i < tasks.size(); ++i) {
    text += fmt::format("{:>4} {:>6} {:10.2f}  {}\n", i, tasks[i].nodes, tasks[i].flops / 1e6,
                        tasks[i].computation);
  }
  return text;
}

std::string tasks_json(std::span<const TuningTask> tasks) {
  Json json = {{"tasks", Json::array()}};
  for (const TuningTask& task : tasks) {
    json["tasks"].push_back(
        {{"computation", task.computation}, {"nodes", task.nodes}, {"flops", task.flops}});
  }
  return line_of(json);
}

std::string jobs_table(std::span<const TuningJob> jobs) {
  std::string text = " job  started (UTC)        seconds  trials  outcome      model and options\n";
  for (const TuningJob& job : jobs) {
    text += printable(fmt::format("{:>4}  {:<19} {:8.1f} {:>7}  {:<11}  {} {}", job.id, job.started,
                                  job.seconds, job.trials, job.outcome, job.model, job.options)) +
            "\n";
  }
  return text;
}

std::string records_heading() {
  return fmt::format("{:<9} {:>11}  {:<16} {}  {:<52} {:<18} schedule\n", "result", "ms", "target", "threads",
                     "computation", "layouts");
}

std::string record_row(const Record& record) {
  std::string result = record.checked ? "checked" : "timed";
  std::string last = record.schedule;
  if (record.kind != Record::Kind::kTiming) result = to_string(record.kind);
  if (record.kind == Record::Kind::kProbe) last = record.detail;
  if (record.kind == Record::Kind::kLayer) last += " " + record.detail;
  if (record.disturbed) last += " (disturbed)";
  if (record.kind == Record::Kind::kFailure) {
    result = to_string(record.failure);
    last += ": " + record.detail.substr(0, record.detail.find('\n'));
  }
  const std::string ms = record.ns > 0 ? fmt::format("{:.4f}", static_cast<double>(record.ns) / 1e6) : "-";
  std::string row = fmt::format("{:<9} {:>11}  {:<16} {:>7}  {:<52} {:<18} {}", result, ms, record.target,
                                record.threads, record.computation, record.layouts, last);
  row.erase(row.find_last_not_of(' ') + 1);
  return printable(row) + "\n";
}

}  // namespace graph_tune
