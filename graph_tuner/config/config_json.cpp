// The config's file format: JSON with one node a line, so that a person can read and diff it.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"

namespace graph_tune {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "graph_tune config";
constexpr int kMostThreads = 4096;

std::string json_string(const std::string& text) { return Json(text).dump(); }

template <class T, class Format>
std::string list(const std::vector<T>& items, Format format, std::string_view separator = ", ") {
  std::string text;
  for (const T& item : items) text += fmt::format("{}{}", text.empty() ? "" : separator, format(item));
  return text;
}

std::string layout_text(const Layout& layout) { return json_string(to_string(layout)); }
std::string schedule_text(const std::optional<Schedule>& schedule) {
  return schedule ? json_string(to_string(*schedule)) : "null";
}
std::string transform_text(const TransformConfig& transform) {
  return fmt::format(R"({{"layout": {}, "schedule": {}}})", layout_text(transform.layout),
                     schedule_text(transform.schedule));
}
std::string input_text(const PortType& input) {
  return fmt::format(R"({{"name": {}, "type": "{}", "shape": [{}]}})", json_string(input.name),
                     to_string(input.type.dtype), fmt::join(input.type.shape, ", "));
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
  add_list("transforms", node.transforms, transform_text);
  add_list("copies", node.copies, schedule_text);
  if (!node.computation.empty()) add("computation", json_string(node.computation));
  return text + "}";
}

// A JSON object with only the keys that it may have, so that a mistyped one is named and not ignored.
class Fields {
 public:
  Fields(const Json& json, std::initializer_list<std::string_view> keys) : json_(json) {
    if (!json.is_object()) throw InputError(fmt::format("found {} in place of an object", json.type_name()));
    for (const auto& item : json.items()) {
      if (std::ranges::find(keys, item.key()) != keys.end()) continue;
      throw InputError(
          fmt::format("unknown key \"{}\"; the keys here are {}", item.key(), fmt::join(keys, ", ")));
    }
  }

  bool has(const char* key) const { return json_.contains(key) && !json_.at(key).is_null(); }

  template <class Parse>
  auto get(const char* key, Parse parse) const {
    if (!has(key)) throw InputError(fmt::format("\"{}\" is missing", key));
    return within(fmt::format("\"{}\"", key), json_.at(key), parse);
  }

  // Empty when the key is missing.
  template <class Parse>
  auto list(const char* key, Parse parse) const {
    std::vector<decltype(parse(json_))> items;
    if (!has(key)) return items;
    if (!json_.at(key).is_array()) throw InputError(fmt::format("\"{}\" must be a list", key));
    for (const Json& item : json_.at(key)) {
      const bool named = item.is_object() && item.contains("name") && item.at("name").is_string();
      items.push_back(
          within(named ? item.at("name").dump() : fmt::format("\"{}\"[{}]", key, items.size()), item, parse));
    }
    return items;
  }

 private:
  template <class Parse>
  static auto within(const std::string& place, const Json& json, Parse parse) {
    try {
      return parse(json);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", place, error.what()));
    }
  }

  const Json& json_;
};

auto integer_in(int64_t least, int64_t most) {
  return [=](const Json& json) {
    if (json.is_number_integer() && json.get<int64_t>() >= least && json.get<int64_t>() <= most)
      return json.get<int64_t>();
    throw InputError(fmt::format("must be a whole number from {} to {}", least, most));
  };
}

std::string text_of(const Json& json) {
  if (!json.is_string()) throw InputError(fmt::format("found {} in place of a string", json.type_name()));
  return json.get<std::string>();
}

bool truth_of(const Json& json) {
  if (!json.is_boolean()) throw InputError("must be true or false");
  return json.get<bool>();
}

Layout layout_from(const Json& json) { return parse_layout(text_of(json)); }

std::optional<Schedule> schedule_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return parse_schedule(text_of(json));
}

DType dtype_from(const Json& json) {
  if (const auto dtype = dtype_named(text_of(json))) return *dtype;

  throw InputError(fmt::format("unknown element type \"{}\"", text_of(json)));
}

PortType input_from(const Json& json) {
  const Fields fields(json, {"name", "type", "shape"});
  return {fields.get("name", text_of),
          {fields.get("type", dtype_from), fields.list("shape", integer_in(0, INT64_MAX))}};
}

TransformConfig transform_from(const Json& json) {
  const Fields fields(json, {"layout", "schedule"});
  return {fields.get("layout", layout_from),
          fields.has("schedule") ? fields.get("schedule", schedule_from) : std::nullopt};
}

NodeConfig node_from(const Json& json) {
  const Fields fields(json, {"name", "fused", "inputs", "layout", "concat", "schedule", "transforms",
                             "copies", "computation"});
  NodeConfig node{.name = fields.get("name", text_of)};
  node.fused = fields.list("fused", text_of);
  node.inputs = fields.list("inputs", layout_from);
  node.transforms = fields.list("transforms", transform_from);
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

std::string to_json(const Config& config) {
  const Target& target = config.target;
  const std::string dots =
      target.dot_products.empty() ? "" : ", \"dot_products\": " + json_string(target.dot_products);
  std::string known;
  if (!config.model.empty()) known += fmt::format("\n  \"model\": {},", json_string(config.model));
  if (config.measured) known += fmt::format("\n  \"measured\": {},", *config.measured);
  if (config.rounding_limit) known += fmt::format("\n  \"rounding_limit\": {},", *config.rounding_limit);
  return fmt::format(R"({{
  "format": "{}",
  "version": {},{}
  "target": {{"cpu": {}, "triple": {}, "lanes": {}, "registers": {}, "l1_bytes": {}, "l2_bytes": {}, "features": {}{}}},
  "threads": {},
  "inputs": [{}],
  "nodes": [
    {}
  ]
}}
)",
                     kFormat, kConfigVersion, known, json_string(target.cpu), json_string(target.triple),
                     target.lanes, target.registers, target.l1_bytes, target.l2_bytes,
                     json_string(target.features), dots, config.threads, list(config.inputs, input_text),
                     list(config.nodes, node_text, ",\n    "));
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
  const Fields fields(json, {"format", "version", "model", "measured", "rounding_limit", "target", "threads",
                             "inputs", "nodes"});
  fields.get("version", integer_in(1, kConfigVersion));
  Config config{.target = fields.get("target", target_from)};
  config.threads = static_cast<int>(fields.get("threads", integer_in(1, kMostThreads)));
  config.inputs = fields.list("inputs", input_from);
  config.nodes = fields.list("nodes", node_from);
  if (fields.has("model")) config.model = fields.get("model", text_of);
  if (fields.has("measured")) config.measured = fields.get("measured", truth_of);
  if (fields.has("rounding_limit"))
    config.rounding_limit = static_cast<int>(fields.get("rounding_limit", integer_in(0, kAnyInexactness)));
  return config;
}

}  // namespace graph_tune
