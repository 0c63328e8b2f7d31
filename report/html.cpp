// The report's page: report/page/ with the report as JSON and the drawing as SVG. Its script shows all text
// through textContent, so no name is ever read as markup.
#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "graph_tune/report.h"
#include "report/colours.h"
#include "report/dot.h"
#include "report/explanation_text.h"
#include "report/graphviz.h"
#include "report/page_files.h"

namespace graph_tune {
namespace {

using Json = nlohmann::json;

// Graphviz takes minutes over more.
constexpr size_t kMostDrawnNodes = 4000;

std::string drawing_of(const Report& report) {
  Explanation timed = report.explanation;
  if (timed.nodes.size() > kMostDrawnNodes) {
    throw InputError(
        fmt::format("it has {} nodes, and at most {} are drawn", timed.nodes.size(), kMostDrawnNodes));
  }
  for (size_t i = 0; report.profile && i < timed.steps.size(); ++i)
    timed.steps[i].ms = report.profile->steps.at(i).ms;
  const std::string file = dot_to_svg(folded_dot(timed));
  const size_t start = file.find("<svg");
  if (start == std::string::npos) throw InputError("dot wrote no SVG");
  return file.substr(start);
}

Json data_of(const Report& report) {
  Json data = Json::parse(explanation_json(report.explanation));
  data["model"] = std::filesystem::path(report.explanation.model).filename().string();
  for (const char* list : {"nodes", "contenders", "milestones", "shapes"}) data[list] = Json::array();
  constexpr size_t kShownInputs = 4;
  for (const NamedShapes& sample : report.explanation.shapes) {
    std::vector<std::string> inputs;
    for (const auto& [name, shape] : sample)
      inputs.push_back(fmt::format("{} [{}]", name, fmt::join(shape, ",")));
    const size_t more = inputs.size() - std::min(inputs.size(), kShownInputs);
    inputs.resize(inputs.size() - more);
    data["shapes"].push_back(
        fmt::format("{}{}", fmt::join(inputs, ", "), more > 0 ? fmt::format(" and {} more", more) : ""));
  }
  const Palette palette(report.explanation.nodes);
  for (const ExplainedNode& node : report.explanation.nodes) {
    const Paint paint = palette.paint_of(node);
    data["nodes"].push_back({{"kind", node.kind},
                             {"name", node.name},
                             {"type", to_string(node.type)},
                             {"layout", node.layout},
                             {"step", node.step},
                             {"colour", paint.hex()},
                             {"legend", paint.meaning}});
  }
  for (const auto& [name, predicted_ms, measured_ms] : report.contenders) {
    data["contenders"].push_back({{"name", name},
                                  {"predicted_ms", predicted_ms},
                                  {"measured_ms", measured_ms ? Json(*measured_ms) : Json()}});
  }
  for (const auto& [tuning_s, predicted_ms] : report.milestones)
    data["milestones"].push_back({tuning_s, predicted_ms});
  if (const auto& profile = report.profile) {
    data["machine"] = {{"peak_gflops", profile->peak_gflops}, {"bandwidth_gbs", profile->bandwidth_gbs}};
    for (size_t i = 0; i < profile->steps.size(); ++i) data["steps"][i]["measured_ms"] = profile->steps[i].ms;
  }
  return data;
}

// Only "<" can end a script element or open a comment in it, and JSON has it only inside strings.
std::string script_text(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += c == '<' ? "\\u003c" : std::string(1, c);
  }
  return text;
}

}  // namespace

std::string to_html(const Report& report, const Warn& warn) {
  Json data = data_of(report);
  std::string drawing;
  try {
    drawing = drawing_of(report);
  } catch (const InputError& error) {
    const std::string why = fmt::format("the network is not drawn, which takes Graphviz: {}", error.what());
    data["no_drawing"] = why;
    if (warn) warn(why);
  }
  const auto files = page_files();
  const auto file = [&](const char* name) { return files.at(std::string("report/page/") + name); };
  return fmt::format(fmt::runtime(file("page.html")), fmt::arg("style", file("page.css")),
                     fmt::arg("drawing", drawing), fmt::arg("data", script_text(data)),
                     fmt::arg("script", fmt::format("{}{}", file("charts.js"), file("page.js"))));
}

}  // namespace graph_tune
