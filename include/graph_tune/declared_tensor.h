// An input or output as the model declares it, with its dimensions still open.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace graph_tune {

struct DeclaredTensor {
  std::string name;
  std::string element_type;  // "float32"
  // An extent, or the name of an open dimension, which may be empty. None where the rank is open too.
  std::optional<std::vector<std::variant<int64_t, std::string>>> shape;
};

struct ModelMetadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
};

}  // namespace graph_tune
