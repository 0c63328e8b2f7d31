// A config is the choices made for one model: for each node its layouts and schedule, and where its result
// lies. make_plan() is the one lowering from a graph and such choices to steps. docs/configs.md has the
// format.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/precision/precision.h"
#include "graph/symbols.h"
#include "plan/plan.h"
#include "plan/target.h"

namespace graph_tune {

constexpr int kConfigVersion = 4;

// A dense copy of a tensor, made from its home. Whoever reads the tensor in that layout reads the copy.
struct TransformConfig {
  Layout layout;
  std::optional<Schedule> schedule;

  bool operator==(const TransformConfig&) const = default;
};

// Every kernel and concat has an entry. Other nodes have one when there is something to say.
struct NodeConfig {
  std::string name;                // of the tensor that the node gives
  std::string computation;         // a kernel's computation_key(), fused nodes included
  std::vector<std::string> fused;  // the earlier nodes of the chain that ends here
  std::vector<Layout> inputs;      // of a kernel's operands that are not constant; of what a view aliases
  std::optional<Layout> layout;    // of a kernel's or a concat's result
  std::optional<Schedule> schedule;
  std::vector<SizedSchedule> sizes;  // take the place of `schedule`, where extents vary
  std::string concat;                // the concat in whose buffer the result lies, if any
  std::vector<TransformConfig> transforms;
  std::vector<std::optional<Schedule>> copies;  // of a concat: for each field that is copied

  // Of the nodes that it computes, its own last.
  std::vector<std::string> names() const;
  bool operator==(const NodeConfig&) const = default;
};

struct InputConfig {
  std::string name;
  TensorType type;  // with OpenShapes::kOpen for an extent that varies
};

struct Config {
  Target target;
  int threads = 1;
  std::vector<InputConfig> inputs;
  std::vector<NodeConfig> nodes;
  // Version 1 has none of these.
  std::string model;                   // the fingerprint of the model's file
  std::optional<int> rounding_limit;   // the most inexactness() that any step may have
  std::optional<bool> measured;        // whether any of its choices rests on a timing
  std::optional<Precision> precision;  // `nodes` are then those of the narrowed() graph

  // Version 2 has none. The shapes that it was tuned for, if any extent is open.
  std::vector<std::map<std::string, Shape>> samples;

  // Version 3 has none of these.
  std::vector<SymbolValues> observed;  // for each sample, the extents that depend on values
  std::string padding;                 // the input that was named as padding

  OpenShapes shapes() const;
  // The samples, or else the one set of fixed shapes.
  std::vector<std::map<std::string, Shape>> tuned_shapes() const {
    return samples.empty() ? std::vector{shapes().shapes} : samples;
  }
  // Returns the entry of `observed` that belongs to the typical sample.
  SymbolValues typical_extents() const;
  bool is_narrow() const { return precision && precision->is_narrow(); }
  std::vector<InputRange> input_ranges() const {
    return precision ? precision->inputs : std::vector<InputRange>();
  }
};

// JSON text, and back. Parsing throws InputError.
std::string to_json(const Config& config);
Config parse_config(std::string_view text);
// The same for `observed` alone, which the records keep too.
std::string to_json(const std::vector<SymbolValues>& observed);
std::vector<SymbolValues> parse_observed(std::string_view text);

// Both throw an InputError that names the file. Writing replaces the file atomically. The file of rounded
// weights lies in the same folder, so only a config in memory has its whole path.
Config read_config(const std::filesystem::path& path);
void write_config(Config config, const std::filesystem::path& path);

// Supplies the schedule of a step for which the config has none, or one that is illegal on the target or
// beyond its rounding limit.
using ScheduleSource = std::function<std::optional<Schedule>(const Workload&)>;

// The steps of an optimised graph under a config, with whatever transforms and copies its layouts need.
// Throws InputError when the config is for another model or asks for the impossible. Each schedule that had
// to be replaced adds a line to `warnings`.
Plan make_plan(const Graph& graph, const Config& config, const Target& target, const ScheduleSource& fallback,
               std::vector<std::string>* warnings = nullptr);

}  // namespace graph_tune
