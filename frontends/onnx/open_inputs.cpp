#include "frontends/onnx/open_inputs.h"

#include <cmath>
#include <numeric>

#include "frontends/errors.h"
#include "frontends/onnx/input_shapes.h"

namespace graph_tune::onnx_import {
namespace {

using NamedShapes = std::map<std::string, Shape>;

constexpr int kSamplesOfARange = 4;
// A sample may be far smaller than the requests that follow.
constexpr int64_t kLeastTypicalBatch = 2;
constexpr int64_t kLeastTypicalLength = 16;

// Of an open axis, by the kind of input alone: token numbers, a signal, or else pictures and rows of
// features. A model that carries a state takes its signal in short pieces.
int64_t usual_extent(ElementType type, const std::vector<Dimension>& shape, size_t axis, bool has_state) {
  constexpr int64_t kTokens = 64;
  constexpr int64_t kSamplesOfASignal = 1 << 16;
  constexpr int64_t kSamplesOfAPiece = 512;
  constexpr double kElementsOfAnItem = 1 << 19;
  constexpr int64_t kLongestSide = 512;
  if (is_batch(shape, axis)) return kLeastTypicalBatch;
  double fixed = 1;
  int open = 0;
  for (size_t other = 0; other < shape.size(); ++other) {
    fixed *= static_cast<double>(std::max<int64_t>(shape[other].extent.value_or(1), 1));
    open += shape[other].extent || is_batch(shape, other) ? 0 : 1;
  }
  if (type == ElementType::kInt64 || type == ElementType::kInt32 || type == ElementType::kBool)
    return kTokens;
  if (fixed == 1 && open == 1) return has_state ? kSamplesOfAPiece : kSamplesOfASignal;
  const auto side = static_cast<int64_t>(std::pow(kElementsOfAnItem / fixed, 1.0 / open));
  return std::clamp(side / kLeastTypicalLength * kLeastTypicalLength, kLeastTypicalLength, kLongestSide);
}

// Evenly spaced by their ratios.
int64_t point_in(std::pair<int64_t, int64_t> range, int number) {
  const auto least = static_cast<double>(std::max<int64_t>(range.first, 1));
  const double point =
      least * std::pow(static_cast<double>(range.second) / least, number / (kSamplesOfARange - 1.0));
  return number == 0 ? range.first : std::llround(point);
}

// Throws InputError unless the options give the input a shape that it can have, in every sample.
std::vector<Dimension> checked_declaration(const PortDef& input, const OpenShapes& open) {
  const auto found = open.shapes.find(input.name);
  const auto has_input = [&](const NamedShapes& sample) {
    return sample.contains(input.name) && sample.at(input.name).size() == found->second.size();
  };
  if (found == open.shapes.end() || !std::ranges::all_of(open.samples, has_input))
    reject("no shape is given for its input \"{}\"", input.name);
  const Shape& shape = found->second;
  std::vector<Dimension> declared = input.shape.value_or(std::vector<Dimension>(shape.size()));
  if (declared.size() != shape.size())
    reject("input \"{}\" is {}, not of rank {}", input.name, type_text(input), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (declared[axis].extent && shape[axis] != *declared[axis].extent)
      reject("input \"{}\" is {}, not {}", input.name, type_text(input), shape_text(shape));
  }
  return declared;
}

// A name may be a formula of other names, as in "past + length".
void equate_formulas(const std::multimap<std::string, Extent>& named, OpenDimensions& dimensions) {
  const auto value_of = [&](const std::string& name) {
    return named.contains(name) ? std::optional(named.lower_bound(name)->second) : std::nullopt;
  };
  for (const auto& [name, symbol] : named) {
    if (const std::optional<Extent> formula = formula_named(name, value_of))
      dimensions.equate(symbol, *formula, true);
  }
}

}  // namespace

OpenShapes open_shapes_of(const std::vector<PortDef>& inputs, const ImportOptions& options,
                          const std::map<std::string, std::pair<int64_t, int64_t>>& ranges,
                          const std::vector<NamedShapes>& samples) {
  if (!ranges.empty() && !samples.empty())
    reject("give either a range with --dim, or several sets of inputs");
  for (const auto& [name, range] : ranges) {
    if (range.first < 0 || range.first > range.second || range.second > kMaxElements ||
        options.dims.contains(name))
      reject("--dim {}={}:{} is no range of extents from the least to the greatest", name, range.first,
             range.second);
  }
  OpenShapes open;
  for (int number = 0; number < (samples.empty() ? kSamplesOfARange : std::ssize(samples)); ++number) {
    ImportOptions own = options;
    for (const auto& [name, range] : ranges) own.dims[name] = point_in(range, number);
    if (!samples.empty()) own.given_shapes = samples[number];
    NamedShapes sample;
    for (const int64_t batch : {2, 1}) {
      const InputShapes resolved = resolve_input_shapes(inputs, own, {}, batch);
      if (!resolved.still_open.empty()) reject("{}", resolved.still_open);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Shape& shape = sample[inputs[i].name] = resolved.shapes[i].value_or(Extents()).fixed();
        Shape& merged = open.shapes.try_emplace(inputs[i].name, shape).first->second;
        if (merged.size() != shape.size())
          reject("the sets of inputs differ in the rank of \"{}\"", inputs[i].name);
        for (size_t axis = 0; axis < shape.size(); ++axis)
          merged[axis] = merged[axis] == shape[axis] ? shape[axis] : OpenShapes::kOpen;
      }
    }
    if (std::ranges::count(open.samples, sample) == 0) open.samples.push_back(std::move(sample));
  }
  std::ranges::stable_sort(open.samples, {}, [](const NamedShapes& sample) {
    double elements = 0;
    for (const auto& [name, shape] : sample)
      elements += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
    return elements;
  });
  return open;
}

OpenInputs open_inputs(const std::vector<PortDef>& inputs, const ImportOptions& options) {
  const OpenShapes& open = options.open;
  const bool has_state = std::ranges::count(inputs, ElementType::kFloat32, &PortDef::type) > 1;
  std::vector<std::optional<Extents>> shapes;
  OpenDimensions dimensions(open, options.specialises);
  std::multimap<std::string, Extent> named;
  for (const PortDef& input : inputs) {
    const std::vector<Dimension> declared = checked_declaration(input, open);
    Extents& shape = shapes.emplace_back(open.shapes.at(input.name)).value();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != OpenShapes::kOpen) continue;
      const std::string& name = declared[axis].name;
      Shape values;
      for (const NamedShapes& sample : open.samples) values.push_back(sample.at(input.name)[axis]);
      const auto [first, last] = named.equal_range(name);
      const auto twin = std::find_if(
          first, last, [&](const auto& entry) { return dimensions.sampled(entry.second) == values; });
      if (twin != last) {
        shape[axis] = twin->second;
        continue;
      }
      int64_t least = is_batch(declared, axis) ? kLeastTypicalBatch : kLeastTypicalLength;
      // A KV cache has length 0 in the first request. Later it is as long as the dimension of the same name.
      if (values[open.typical()] == 0 && first != last) least = std::max(least, first->second.typical());
      const int64_t typical = options.guesses_typical_extents
                                  ? usual_extent(input.type, declared, axis, has_state)
                                  : std::max(values[open.typical()], least);
      shape[axis] =
          dimensions.add({0, printable(name.empty() ? fmt::format("{}[{}]", input.name, axis) : name), 0,
                          kMaxElements, typical, "an extent is negative",
                          fmt::format("an extent is too large: the limit is {}", kMaxElements)},
                         values);
      if (!name.empty()) named.emplace(name, shape[axis]);
    }
  }
  equate_formulas(named, dimensions);
  return {std::move(shapes), std::move(dimensions)};
}

}  // namespace graph_tune::onnx_import
