#include "report/inspection_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "report/printable.h"

namespace graph_tune {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kTasksShown = 10;

// JSON's quoting keeps a name's control characters off the terminal.
std::string ports_text(const char* title, const std::vector<InspectedPort>& ports) {
  std::string text = fmt::format("{}:\n", title);
  for (const InspectedPort& port : ports) {
    const bool differs = !port.fixed.empty() && port.fixed != port.declared;
    text += fmt::format("  {} {}{}\n", Json(port.name).dump(), port.declared,
                        differs ? ", here " + port.fixed : "");
  }
  return text;
}

std::string operators_text(const std::map<std::string, int64_t>& counts) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::string text = "operators:\n";
  for (const auto& [name, count] : sorted) text += fmt::format("  {:>6}  {}\n", count, name);
  return text;
}

std::string work_text(const Inspection& inspection, bool all_tasks) {
  const size_t count = inspection.tasks.size();
  const size_t shown = all_tasks ? count : std::min(count, kTasksShown);
  std::string text =
      fmt::format("work: {:.4g} GFLOPs an inference, {:.4g} MB of weights\ntunable tasks: {}\n",
                  inspection.flops / 1e9, static_cast<double>(inspection.weights_bytes) / 1e6, count);
  if (count > 0) text += "   nodes   FLOPs  computation\n";
  for (const TuningTask& task : std::span(inspection.tasks).first(shown)) {
    const double share = inspection.flops > 0 ? task.flops * task.nodes / inspection.flops : 0;
    text += fmt::format("  {:>6}  {:>5.1f}%  {}\n", task.nodes, 100 * share, task.computation);
  }
  if (shown < count) text += fmt::format("  and {} more; --all-tasks lists all\n", count - shown);
  return text;
}

Json ports_json(const std::vector<InspectedPort>& ports) {
  Json list = Json::array();
  for (const InspectedPort& port : ports) {
    list.push_back({{"name", port.name},
                    {"declared", port.declared},
                    {"fixed", port.fixed.empty() ? Json() : Json(port.fixed)}});
  }
  return list;
}

std::string library_text(const InspectedLibrary& library, const Inspection& inspection) {
  const std::string head = fmt::format("a library, compiled by graph_tune {}\ntarget: {}",
                                       printable(library.version), printable(library.cpu));
  if (library.name.empty())
    return head + "\nthat version stored no more; its header lists the inputs and outputs\n";
  return fmt::format("{} ({}), {} threads\nname: {}\n{}{}weights digest: {}\n", head,
                     printable(library.triple), library.threads, printable(library.name),
                     ports_text("inputs", inspection.inputs), ports_text("outputs", inspection.outputs),
                     printable(library.weights_digest));
}

Json library_json(const InspectedLibrary& library, const Inspection& inspection) {
  const auto if_known = [&](const Json& value) { return library.name.empty() ? Json() : value; };
  return {{"version", library.version},
          {"name", if_known(library.name)},
          {"cpu", library.cpu},
          {"triple", if_known(library.triple)},
          {"threads", if_known(library.threads)},
          {"inputs", if_known(ports_json(inspection.inputs))},
          {"outputs", if_known(ports_json(inspection.outputs))},
          {"weights_digest", if_known(library.weights_digest)}};
}

}  // namespace

std::string inspection_text(const Inspection& inspection, bool all_tasks) {
  if (inspection.library) return library_text(*inspection.library, inspection);
  std::string text =
      fmt::format("producer: {}\nopset: {}\n",
                  inspection.producer.empty() ? "not named" : inspection.producer, inspection.opset);
  text += ports_text("inputs", inspection.inputs) + ports_text("outputs", inspection.outputs);
  text += operators_text(inspection.operator_counts);
  if (inspection.loadable()) return text + work_text(inspection, all_tasks) + "unsupported: nothing\n";
  if (!inspection.open_dimensions.empty()) {
    text += fmt::format("to count the work, fix the shapes: {}\n", inspection.open_dimensions);
  }
  text += inspection.unsupported.empty() ? "all operators and attributes are supported\n" : "unsupported:\n";
  for (const std::string& phrase : inspection.unsupported) text += "  " + phrase + "\n";
  if (!inspection.unsupported.empty())
    text += fmt::format(
        "the supported parts are {:.0f}% of the work whose shapes are known; the ONNX Runtime provider runs "
        "those\n",
        std::floor(100 * inspection.supported_share));
  return text;
}

std::string inspection_json(const Inspection& inspection) {
  if (inspection.library) return library_json(*inspection.library, inspection).dump(2) + "\n";
  Json tasks = Json::array();
  for (const TuningTask& task : inspection.tasks) {
    tasks.push_back({{"computation", task.computation}, {"nodes", task.nodes}, {"flops", task.flops}});
  }
  const auto if_loadable = [&](const Json& value) { return inspection.loadable() ? value : Json(); };
  const Json json = {
      {"producer", inspection.producer},
      {"opset", inspection.opset},
      {"inputs", ports_json(inspection.inputs)},
      {"outputs", ports_json(inspection.outputs)},
      {"operators", inspection.operator_counts},
      {"unsupported", inspection.unsupported},
      {"supported_share", inspection.supported_share},
      {"open_dimensions", inspection.open_dimensions.empty() ? Json() : Json(inspection.open_dimensions)},
      {"flops", if_loadable(inspection.flops)},
      {"weights_bytes", if_loadable(inspection.weights_bytes)},
      {"tasks", if_loadable(tasks)}};
  return json.dump(2) + "\n";
}

}  // namespace graph_tune
