// The config's file format: JSON with one node a line, so that a person can read and diff it.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"
#include "graph_tuner/config/json_fields.h"

namespace graph_tune {
namespace {

using namespace config_json;

constexpr std::string_view kFormat = "graph_tune config";

bool uses_bfloat16(const Config& config) {
  return config.precision &&
         std::ranges::count(config.precision->layers, kBf16, &LayerPrecision::encoding) > 0;
}

// The oldest that has all of its keys, so that older releases can read what needs no more.
int version_of(const Config& config) {
  const auto is_new = [](const Scaling& scaling) {
    return !has_fixed_scales(scaling.form) || !scaling.in_producer;
  };
  const auto& precision = config.precision;
  const bool has_new_precision =
      precision && (!precision->inputs.empty() || precision->tokens > 0 || uses_bfloat16(config) ||
                    std::ranges::any_of(precision->scalings, is_new));
  if (has_new_precision || !config.observed.empty() || !config.padding.empty()) return 4;
  return config.samples.empty() ? 2 : 3;
}

// Before version 4 nothing is known of the samples, but that they were finite.
void add_input_ranges(const std::vector<InputConfig>& inputs, Precision& precision) {
  for (const InputConfig& input : inputs) {
    if (!precision.scalings.empty() && is_real(input.type.dtype)) precision.inputs.push_back({input.name});
  }
}
constexpr int kMostThreads = 4096;

std::string layout_text(const Layout& layout) { return json_string(to_string(layout)); }
std::string schedule_text(const std::optional<Schedule>& schedule) {
  return schedule ? json_string(to_string(*schedule)) : "null";
}
std::string transform_text(const TransformConfig& transform) {
  return fmt::format(R"({{"layout": {}, "schedule": {}}})", layout_text(transform.layout),
                     schedule_text(transform.schedule));
}
std::string input_text(const InputConfig& input) {
  return fmt::format(R"({{"name": {}, "type": "{}", "shape": [{}]}})", json_string(input.name),
                     to_string(input.type.dtype), fmt::join(input.type.shape, ", "));
}

std::string extents_text(const SymbolValues& extents) {
  std::vector<std::string> pairs;
  for (const auto& [symbol, value] : extents)
    pairs.push_back(fmt::format(R"({{"symbol": {}, "value": {}}})", symbol, value));
  return fmt::format("[{}]", fmt::join(pairs, ", "));
}

std::string size_text(const SizedSchedule& size) {
  return fmt::format(R"({{"from": {}, "schedule": {}}})", size.least, schedule_text(size.schedule));
}

std::string node_text(const NodeConfig& node) {
  std::string text = R"({"name": )" + json_string(node.name);
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format(R"(, "{}": {})", key, value);
  };
  const auto add_list = [&](std::string_view key, const auto& items, auto format) {
    if (!items.empty()) add(key, "[" + list(items, format) + "]");
  };
  add_list("fused", node.fused, json_string);
  add_list("inputs", node.inputs, layout_text);
  if (node.layout) add("layout", layout_text(*node.layout));
  if (!node.concat.empty()) add("concat", json_string(node.concat));
  if (node.schedule) add("schedule", schedule_text(node.schedule));
  add_list("sizes", node.sizes, size_text);
  add_list("transforms", node.transforms, transform_text);
  add_list("copies", node.copies, schedule_text);
  if (!node.computation.empty()) add("computation", json_string(node.computation));
  return text + "}";
}

Layout layout_from(const Json& json) { return parse_layout(text_of(json)); }

// Release 0.2 wrote configs with Strassen's algorithm, whose knobs are `levels` and those of the direct one.
Schedule stored_schedule(const Json& json) {
  std::string text = text_of(json);
  constexpr std::string_view kStrassen = "strassen";
  if (!text.starts_with(kStrassen)) return parse_schedule(text);
  text.replace(0, kStrassen.size(), "direct");
  if (const size_t at = text.find(" levels="); at != std::string::npos)
    text.erase(at, text.find_first_of(" ;", at + 1) - at);
  return parse_schedule(text);
}

std::optional<Schedule> schedule_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return stored_schedule(json);
}

DType dtype_from(const Json& json) {
  if (const auto dtype = dtype_named(text_of(json))) return *dtype;

  throw InputError(fmt::format("unknown element type \"{}\"", text_of(json)));
}

InputConfig input_from(const Json& json) {
  const Fields fields(json, {"name", "type", "shape"});
  return {fields.get("name", text_of),
          {fields.get("type", dtype_from), fields.list("shape", integer_in(OpenShapes::kOpen, INT64_MAX))}};
}

TransformConfig transform_from(const Json& json) {
  const Fields fields(json, {"layout", "schedule"});
  return {fields.get("layout", layout_from),
          fields.has("schedule") ? fields.get("schedule", schedule_from) : std::nullopt};
}

SizedSchedule size_from(const Json& json) {
  const Fields fields(json, {"from", "schedule"});
  return {fields.get("from", integer_in(0, kUnbounded)), fields.get("schedule", stored_schedule)};
}

// A list with the shape of each input.
std::map<std::string, Shape> sample_from(const Json& json, const std::vector<InputConfig>& inputs) {
  if (!json.is_array() || json.size() != inputs.size())
    throw InputError("must be a list with a shape for each input");
  std::map<std::string, Shape> sample;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Json wrapped = {{"shape", json[i]}};
    const Shape& shape = sample[inputs[i].name] =
        Fields(wrapped, {"shape"}).list("shape", integer_in(0, kMaxElements));
    const auto fits = [](int64_t given, int64_t extent) {
      return extent == OpenShapes::kOpen || extent == given;
    };
    if (!std::ranges::equal(shape, inputs[i].type.shape, fits))
      throw InputError(
          fmt::format("[{}] is no shape of the input \"{}\"", fmt::join(shape, ","), inputs[i].name));
  }
  return sample;
}

SymbolValues extents_from(const Json& json) {
  if (!json.is_array()) throw InputError("must be a list");
  SymbolValues extents;
  for (const Json& extent : json) {
    const Fields fields(extent, {"symbol", "value"});
    extents.emplace(fields.get("symbol", integer_in(0, INT32_MAX)),
                    fields.get("value", integer_in(-kMaxElements - 1, kMaxElements + 1)));
  }
  return extents;
}

NodeConfig node_from(const Json& json) {
  const Fields fields(json, {"name", "fused", "inputs", "layout", "concat", "schedule", "sizes", "transforms",
                             "copies", "computation"});
  NodeConfig node{.name = fields.get("name", text_of)};
  node.fused = fields.list("fused", text_of);
  node.inputs = fields.list("inputs", layout_from);
  node.transforms = fields.list("transforms", transform_from);
  node.sizes = fields.list("sizes", size_from);
  if (!std::ranges::is_sorted(node.sizes, {}, &SizedSchedule::least))
    throw InputError("\"sizes\" must ascend");
  node.copies = fields.list("copies", schedule_from);
  if (fields.has("computation")) node.computation = fields.get("computation", text_of);
  if (fields.has("layout")) node.layout = fields.get("layout", layout_from);
  if (fields.has("schedule")) node.schedule = fields.get("schedule", schedule_from);
  if (fields.has("concat")) node.concat = fields.get("concat", text_of);
  return node;
}

Target target_from(const Json& json) {
  const Fields fields(
      json, {"cpu", "triple", "lanes", "registers", "l1_bytes", "l2_bytes", "features", "dot_products"});
  Target target;
  target.triple = fields.get("triple", text_of);
  target.cpu = fields.get("cpu", text_of);
  target.features = fields.get("features", text_of);
  if (fields.has("dot_products")) target.dot_products = fields.get("dot_products", text_of);
  target.lanes = static_cast<int>(fields.get("lanes", integer_in(1, 64)));
  target.registers = static_cast<int>(fields.get("registers", integer_in(1, 256)));
  target.l1_bytes = fields.get("l1_bytes", integer_in(1, int64_t{1} << 40));
  target.l2_bytes = fields.get("l2_bytes", integer_in(1, int64_t{1} << 40));
  return target;
}

Json parse_json(std::string_view text) {
  // The library would let the last of two equal keys win, and so undo an edit in silence.
  std::vector<std::set<std::string>> objects;
  const auto refuse_repeats = [&](int, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) objects.emplace_back();
    if (event == Json::parse_event_t::object_end) objects.pop_back();
    if (event == Json::parse_event_t::key && !objects.back().insert(parsed.get<std::string>()).second)
      throw InputError(fmt::format("the key {} stands twice in one object", parsed.dump()));
    return true;
  };
  try {
    return Json::parse(text, refuse_repeats);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(fmt::format("not a config, which is JSON: {:.200}", what.substr(what.find(' ') + 1)));
  }
}

}  // namespace

OpenShapes Config::shapes() const {
  OpenShapes open{.samples = samples};
  for (const InputConfig& input : inputs) open.shapes[input.name] = input.type.shape;
  return open;
}

SymbolValues Config::typical_extents() const {
  const size_t typical = shapes().typical();
  return typical < observed.size() ? observed[typical] : SymbolValues();
}

std::vector<std::string> NodeConfig::names() const {
  std::vector<std::string> all = fused;
  all.push_back(name);
  return all;
}

std::string to_json(const std::vector<SymbolValues>& observed) {
  return "[" + list(observed, extents_text) + "]";
}

std::vector<SymbolValues> parse_observed(std::string_view text) {
  const Json json = {{"observed", parse_json(text)}};
  return Fields(json, {"observed"}).list("observed", extents_from);
}

std::string to_json(const Config& config) {
  const auto sample_text = [&](const std::map<std::string, Shape>& sample) {
    const auto shape = [&](const InputConfig& input) {
      return fmt::format("[{}]", fmt::join(sample.at(input.name), ", "));
    };
    return "[" + list(config.inputs, shape) + "]";
  };
  std::string samples =
      config.samples.empty() ? "" : "\n  \"samples\": [" + list(config.samples, sample_text) + "],";
  if (!config.observed.empty()) samples += "\n  \"observed\": " + to_json(config.observed) + ",";
  const Target& target = config.target;
  const std::string dots =
      target.dot_products.empty() ? "" : ", \"dot_products\": " + json_string(target.dot_products);
  std::string known;
  if (!config.model.empty()) known += fmt::format("\n  \"model\": {},", json_string(config.model));
  if (!config.padding.empty()) known += fmt::format("\n  \"padding\": {},", json_string(config.padding));
  if (config.measured) known += fmt::format("\n  \"measured\": {},", *config.measured);
  if (config.rounding_limit) known += fmt::format("\n  \"rounding_limit\": {},", *config.rounding_limit);
  return fmt::format(R"({{
  "format": "{}",
  "version": {},{}
  "target": {{"cpu": {}, "triple": {}, "lanes": {}, "registers": {}, "l1_bytes": {}, "l2_bytes": {}, "features": {}{}}},
  "threads": {},
  "inputs": [{}],{}
  "nodes": [
    {}
  ]{}
}}
)",
                     kFormat, version_of(config), known, json_string(target.cpu), json_string(target.triple),
                     target.lanes, target.registers, target.l1_bytes, target.l2_bytes,
                     json_string(target.features), dots, config.threads, list(config.inputs, input_text),
                     samples, list(config.nodes, node_text, ",\n    "),
                     config.precision ? ",\n  \"precision\": " + precision_text(*config.precision) : "");
}

Config parse_config(std::string_view text) {
  const Json json = parse_json(text);
  if (!json.is_object() || !json.contains("format") || json.at("format") != std::string(kFormat)) {
    throw InputError(fmt::format("not a config: it lacks \"format\": \"{}\"", kFormat));
  }
  if (json.contains("version") && json.at("version").is_number() && json.at("version") > kConfigVersion) {
    throw InputError(
        fmt::format("a config of version {}, and this graph_tune reads up to {}; upgrade it, or tune again",
                    json.at("version").dump(), kConfigVersion));
  }
  const Fields fields(json, {"format", "version", "model", "padding", "measured", "rounding_limit", "target",
                             "threads", "inputs", "samples", "observed", "nodes", "precision"});
  const int64_t version = fields.get("version", integer_in(1, kConfigVersion));
  Config config{.target = fields.get("target", target_from)};
  config.threads = static_cast<int>(fields.get("threads", integer_in(1, kMostThreads)));
  config.inputs = fields.list("inputs", input_from);
  config.samples =
      fields.list("samples", [&](const Json& sample) { return sample_from(sample, config.inputs); });
  for (const InputConfig& input : config.inputs) {
    if (config.samples.empty() && std::ranges::count(input.type.shape, OpenShapes::kOpen) > 0)
      throw InputError(
          fmt::format(R"(the input "{}" has an open extent, but "samples" is missing)", input.name));
  }
  config.observed = fields.list("observed", extents_from);
  config.nodes = fields.list("nodes", node_from);
  if (fields.has("padding")) config.padding = fields.get("padding", text_of);
  if (fields.has("model")) config.model = fields.get("model", text_of);
  if (fields.has("precision")) config.precision = fields.get("precision", precision_from);
  config.target.has_bfloat16 = uses_bfloat16(config);
  if (config.precision && version < 4) add_input_ranges(config.inputs, *config.precision);
  if (fields.has("measured")) config.measured = fields.get("measured", truth_of);
  if (fields.has("rounding_limit"))
    config.rounding_limit = static_cast<int>(fields.get("rounding_limit", integer_in(0, kAnyInexactness)));
  return config;
}

}  // namespace graph_tune
