// What the parts of a config are written and read with.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "graph/precision/precision.h"
#include "graph_tune/error.h"

namespace graph_tune::config_json {

using Json = nlohmann::json;

inline std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class T, class Format>
std::string list(const std::vector<T>& items, Format format, std::string_view separator = ", ") {
  std::string text;
  for (const T& item : items) text += fmt::format("{}{}", text.empty() ? "" : separator, format(item));
  return text;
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

inline auto integer_in(int64_t least, int64_t most) {
  return [=](const Json& json) {
    if (json.is_number_integer() && json.get<int64_t>() >= least && json.get<int64_t>() <= most)
      return json.get<int64_t>();
    throw InputError(fmt::format("must be a whole number from {} to {}", least, most));
  };
}

inline std::string text_of(const Json& json) {
  if (!json.is_string()) throw InputError(fmt::format("found {} in place of a string", json.type_name()));
  return json.get<std::string>();
}

inline bool truth_of(const Json& json) {
  if (!json.is_boolean()) throw InputError("must be true or false");
  return json.get<bool>();
}

std::string precision_text(const Precision& precision);
Precision precision_from(const Json& json);

}  // namespace graph_tune::config_json
