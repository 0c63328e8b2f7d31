#include "driver/running/requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace graph_tune {
namespace {

void check_shape(const DeclaredTensor& input, const Shape& shape) {
  if (fits(input, shape)) return;
  std::vector<std::string> extents;
  for (const auto& extent : *input.shape)
    extents.push_back(std::visit([](const auto& value) { return fmt::format("{}", value); }, extent));
  std::ranges::replace(extents, std::string(), std::string("?"));
  throw InputError(fmt::format("input \"{}\" has the wrong shape: it is {}, but the model takes [{}]",
                               input.name, shape_text(shape), fmt::join(extents, ",")));
}

}  // namespace

bool fits(const DeclaredTensor& declared, const Shape& shape) {
  const auto admits = [](const auto& dimension, int64_t extent) {
    return dimension.index() != 0 || std::get<0>(dimension) == extent;
  };
  return !declared.shape || std::ranges::equal(*declared.shape, shape, admits);
}

NamedShapes checked_shapes(const ModelFacts& facts, const NamedTensors& tensors) {
  NamedShapes shapes;
  for (const DeclaredTensor& input : facts.inputs) {
    const auto found = tensors.find(input.name);
    if (found == tensors.end()) throw InputError(fmt::format("input \"{}\" is missing", input.name));
    shapes[input.name] = found->second.shape();
  }
  for (const DeclaredTensor& input : facts.optional_inputs) {
    if (tensors.contains(input.name)) shapes[input.name] = tensors.at(input.name).shape();
  }
  for (const DeclaredTensor& input : facts.inputs) check_shape(input, shapes[input.name]);
  return shapes;
}

std::string disagreement(const ModelFacts& facts, const NamedShapes& shapes) {
  std::map<std::string, std::pair<std::string, int64_t>> firsts;
  for (const auto& [input, type, declared] : facts.inputs) {
    const Shape& shape = shapes.at(input);
    for (size_t axis = 0; declared && axis < std::min(shape.size(), declared->size()); ++axis) {
      const auto* name = std::get_if<std::string>(&(*declared)[axis]);
      if (name == nullptr || name->empty()) continue;
      const auto& [other, extent] = firsts.try_emplace(*name, input, shape[axis]).first->second;
      if (extent != shape[axis])
        return fmt::format(R"(the inputs disagree on the dimension "{}": it is {} in "{}" and {} in "{}")",
                           *name, extent, other, shape[axis], input);
    }
  }
  return "";
}

std::optional<NamedShapes> usual_shapes(const ModelFacts& facts) {
  constexpr int64_t kUsualLength = 32;
  NamedShapes shapes;
  for (const auto& [name, type, declared] : facts.inputs) {
    if (!declared) return std::nullopt;
    Shape& shape = shapes[name];
    for (const auto& extent : *declared)
      shape.push_back(extent.index() == 0 ? std::get<0>(extent) : shape.empty() ? 1 : kUsualLength);
  }
  return shapes;
}

}  // namespace graph_tune
