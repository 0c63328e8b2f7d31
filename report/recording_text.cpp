#include "report/recording_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "report/printable.h"

namespace graph_tune {
namespace {

using Json = nlohmann::ordered_json;

int64_t requests_of(const RecordedModel& model) {
  double all = 0;
  for (const auto& [shapes, count] : model.usage) all += count;
  return std::llround(all);
}

}  // namespace

std::string shapes_text(const NamedShapes& shapes) {
  constexpr size_t kShown = 3;
  std::vector<std::string> inputs;
  for (const auto& [name, shape] : shapes)
    inputs.push_back(fmt::format("{} [{}]", printable(name), fmt::join(shape, ",")));
  if (inputs.size() > kShown) {
    inputs.resize(kShown);
    inputs.emplace_back("...");
  }
  return fmt::to_string(fmt::join(inputs, ", "));
}

std::string recording_text(std::span<const RecordedModel> models) {
  constexpr size_t kShown = 5;
  std::string text;
  for (const RecordedModel& model : models) {
    text += fmt::format("{}model      {}\n", text.empty() ? "" : "\n",
                        model.path.empty() ? "one that came as bytes" : printable(model.path));
    if (!model.is_whole) {
      text += "requests   none: it ran in parts\n";
      continue;
    }
    text += fmt::format("requests   {}, with {} sets of shapes; {} are kept\n", requests_of(model),
                        model.usage.size(), model.requests.size());
    std::vector<std::pair<NamedShapes, double>> commonest(model.usage.begin(), model.usage.end());
    std::ranges::stable_sort(commonest, std::greater<>(), [](const auto& entry) { return entry.second; });
    commonest.resize(std::min(commonest.size(), kShown));
    for (const auto& [shapes, count] : commonest)
      text += fmt::format("{:>9}  {}\n", count, shapes_text(shapes));
    if (model.usage.size() > kShown)
      text += fmt::format("           and {} more\n", model.usage.size() - kShown);
    if (!model.padding.empty()) text += fmt::format("padding    {}\n", printable(model.padding));
    text += fmt::format("config     {}\n",
                        std::filesystem::exists(model.config) ? printable(model.config) : "none yet");
  }
  return text;
}

std::string recording_json(std::span<const RecordedModel> models) {
  Json list = Json::array();
  for (const RecordedModel& model : models) {
    list.push_back(
        {{"path", model.path.empty() ? Json() : Json(model.path.string())},
         {"whole", model.is_whole},
         {"requests", requests_of(model)},
         {"shapes", model.usage.size()},
         {"kept", model.requests.size()},
         {"config", std::filesystem::exists(model.config) ? Json(model.config.string()) : Json()}});
  }
  return Json{{"models", list}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace graph_tune
