#include "report/explanation_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "report/printable.h"

namespace graph_tune {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::array<std::string, 6>;

const char* mark(bool measured) { return measured ? " " : "~"; }

std::string runner_up_text(const ExplainedStep& step) {
  if (!step.runner_up) return "";
  const RunnerUp& other = *step.runner_up;
  return fmt::format("{:+.3f}{} {}{}", other.extra_ms, mark(other.measured), other.layouts,
                     other.algorithm == step.algorithm ? "" : " " + other.algorithm);
}

// A chain has a further row for each later stage.
void add_rows(const ExplainedStep& step, const std::string& concat, std::vector<Row>& rows) {
  std::string name = step.name;
  if (!step.fused.empty()) name += fmt::format(" (with {})", fmt::join(step.fused, ", "));
  if (!concat.empty()) name += ", in place in " + concat;
  const std::string reason = step.reason.empty() ? "" : "\n             because " + printable(step.reason);
  const bool is_kernel = step.kind == "kernel";
  const std::string& what = step.title;
  size_t end = what.find(" |");
  rows.push_back({fmt::format("{:8.3f}{}", step.ms, mark(step.measured)), what.substr(0, end), step.layouts,
                  is_kernel ? step.algorithm : "", runner_up_text(step), printable(name) + reason});
  while (end != std::string::npos) {
    const size_t start = std::exchange(end, what.find(" |", end + 1));
    rows.push_back({"", what.substr(start, end - start)});
  }
}

std::string aligned(const std::vector<Row>& rows) {
  std::array<size_t, std::tuple_size_v<Row> - 1> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text += row.back();
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string total_line(const Explanation& explanation, const std::string& kind, const char* heading) {
  int count = 0;
  double ms = 0;
  for (const ExplainedStep& step : explanation.steps) {
    if (step.kind != kind) continue;
    ++count;
    ms += step.ms;
  }
  return fmt::format("{:<11}{} in {:.3f} ms\n", heading, count, ms);
}

Json json_of(const ExplainedStep& step) {
  Json json = {{"name", step.name},         {"kind", step.kind},         {"computation", step.computation},
               {"title", step.title},       {"layouts", step.layouts},   {"algorithm", step.algorithm},
               {"schedule", step.schedule}, {"fused", step.fused},       {"ms", step.ms},
               {"measured", step.measured}, {"flops", step.flops},       {"bytes", step.bytes},
               {"reason", step.reason},     {"encoding", step.encoding}, {"runner_up", nullptr}};
  if (const auto& other = step.runner_up) {
    json["runner_up"] = {{"computation", other->computation},
                         {"layouts", other->layouts},
                         {"algorithm", other->algorithm},
                         {"extra_ms", other->extra_ms},
                         {"measured", other->measured}};
  }
  return json;
}

std::vector<std::string> concats_by_step(const Explanation& explanation) {
  std::vector<std::string> concats(explanation.steps.size());
  for (const ExplainedNode& node : explanation.nodes) {
    if (node.step >= 0 && node.concat >= 0) concats[node.step] = explanation.nodes[node.concat].name;
  }
  return concats;
}

}  // namespace

std::string explanation_text(const Explanation& explanation) {
  const std::vector<std::string> concats = concats_by_step(explanation);
  std::vector<Row> rows = {{"      ms", "what", "layouts", "algorithm", "runner-up (ms more)", "tensor"}};
  for (size_t i = 0; i < concats.size(); ++i) add_rows(explanation.steps[i], concats[i], rows);
  const auto measured = std::ranges::count(explanation.steps, true, &ExplainedStep::measured);
  const std::string error = explanation.max_error
                                ? fmt::format("error      {:.3g}, within a budget of {}\n",
                                              explanation.precision_error, *explanation.max_error)
                                : "";
  return aligned(rows) + "\n" + error + total_line(explanation, "kernel", "kernels") +
         total_line(explanation, "transform", "transforms") + total_line(explanation, "copy", "copies") +
         fmt::format(
             "predicted  {:.3f} ms on {} thread{} of {}, from {} measured and {} estimated (~) steps\n",
             explanation.predicted_ms, explanation.threads, explanation.threads == 1 ? "" : "s",
             explanation.cpu, measured, std::ssize(explanation.steps) - measured);
}

std::string explanation_json(const Explanation& explanation) {
  Json json = {{"model", explanation.model},
               {"cpu", explanation.cpu},
               {"threads", explanation.threads},
               {"predicted_ms", explanation.predicted_ms},
               {"steps", Json::array()}};
  if (explanation.max_error) {
    json.update(Json{{"max_error", *explanation.max_error},
                     {"precision_error", explanation.precision_error},
                     {"trade", explanation.trade},
                     {"tokens", explanation.tokens}});
  }
  const std::vector<std::string> concats = concats_by_step(explanation);
  for (size_t i = 0; i < concats.size(); ++i) {
    json["steps"].emplace_back(json_of(explanation.steps[i]))["concat"] = concats[i];
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace graph_tune
