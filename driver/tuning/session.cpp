#include "driver/tuning/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/machine.h"
#include "driver/model.h"
#include "kernel_tuner/records/record_text.h"

namespace graph_tune {
namespace {

Platform platform_of(const TuneOptions& options) {
  Platform platform = options.runner ? parse_platform(options.runner->machine) : local_platform();
  if (!options.machine.cpu.empty() || !options.machine.triple.empty())
    platform.target = target_of(options.machine);
  platform.threads = threads_of(options.machine, platform.threads);
  return platform;
}

SelectionOptions selection_options(const TuneOptions& options, const Platform& platform) {
  SelectionOptions selection{platform.target, platform.threads};
  if (!options.desired_layout.empty()) selection.desired_layout = parse_layout(options.desired_layout);
  for (const auto& [node, layout] : options.pins) selection.pins.push_back({node, parse_layout(layout)});
  return selection;
}

uint64_t hash_of(const Graph& graph, uint64_t hash) {
  const auto mix = [&](const std::string& text) { hash = text_hash(text + '\n', hash); };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    mix(fmt::format("{} {} {} {}", node.name, name_of(node.op), fmt::join(node.inputs, ","),
                    to_string(node.type)));
  }
  for (const Port& port : graph.outputs) mix(fmt::format("{} {}", port.name, port.node));
  return hash;
}

// Covers all that a config's validity and merit depend on, so weights' values are left out.
std::string key_of(const Graph& graph, const Selection& selection, const TuneOptions& options) {
  uint64_t hash = hash_of(graph, text_hash(fmt::format("{} {}", options.desired_layout, options.winograd)));
  const auto mix = [&](const std::string& text) { hash = text_hash(text + '\n', hash); };
  for (const Candidate& candidate : selection.candidates()) mix(candidate.computation + candidate.layouts);
  for (const auto& [node, layout] : options.pins) mix(fmt::format("{}={}", node, layout));
  return fmt::format("network #{:016x}", hash);
}

// A search that has ended stands for those that differ from it in their time alone.
std::string search_key_of(std::string key, const TuneOptions& options) {
  if (options.trials) key += fmt::format(" trials {}", *options.trials);
  if (options.early_stopping) key += fmt::format(" early-stopping {}", *options.early_stopping);
  if (!options.tasks.empty()) key += fmt::format(" tasks {}", fmt::join(options.tasks, ","));
  if (options.strategy != "guided" && options.strategy != "xgb") key += " tuner " + options.strategy;
  if (options.seed != 0) key += fmt::format(" seed {}", options.seed);
  return key;
}

}  // namespace

Session::Session(const Model& model, Records& records, const TuneOptions& options,
                 const std::optional<Platform>& given)
    : graph(model.impl().graph),
      imported(model.impl().imported),
      records(records),
      options(options),
      platform(given ? *given : platform_of(options)),
      solver(parse_solver(options.solver)),
      selection(graph, selection_options(options, platform)),
      history(platform, options.timeout_s),
      tasks(history, platform, options.winograd ? kAnyInexactness : 0),
      graph_key(fmt::format("graph #{:016x}", hash_of(graph, 0))),
      network_key(key_of(graph, selection, options)),
      search_key(search_key_of(network_key, options)) {
  for (const Candidate& candidate : selection.candidates())
    task_numbers.push_back(tasks.add(candidate.workload));
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].as<op::Constant>() != nullptr) weights_bytes += graph[id].type.bytes();
  }
  history.of(graph_key);
  history.of(network_key);
  history.of(search_key);
  records.for_each([&](const Record& record) { history.add(record); });
}

std::vector<Price> Session::prices(const CostOf& cost_of, const ScheduleOf& schedule_of) const {
  std::vector<Price> result(task_numbers.size());
  for (size_t i = 0; i < result.size(); ++i) {
    const KernelTask& task = tasks[task_numbers[i]];
    const double ns = cost_of(task);
    if (!std::isfinite(ns)) continue;
    auto schedule = schedule_of ? schedule_of(task) : Schedule();
    if (schedule) result[i] = {std::max<Cost>(std::llround(ns), 1), std::move(*schedule)};
  }
  return result;
}

std::map<int, int> Session::uses_of(const Solution& solution) const {
  std::map<int, int> uses;
  for (size_t i = 0; i < task_numbers.size(); ++i) {
    if (solution.uses[i] > 0) uses[task_numbers[i]] += solution.uses[i];
  }
  return uses;
}

void Session::append(const Record& record) {
  records.append(record);
  history.add(record);
}

void Session::warn(const std::string& message) const {
  if (options.warn) options.warn(message);
}

void Session::report() {
  if (options.cancelled && options.cancelled()) throw Interrupted();
  progress.elapsed_s = watch.seconds();
  if (options.progress) options.progress(progress);
}

void Session::enter_phase(const std::string& phase) {
  progress.phase = phase;
  progress.left_s = 0;
  report();
}

}  // namespace graph_tune
