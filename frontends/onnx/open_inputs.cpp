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

// The greatest n from `low` to `high` for which `holds`, which does for `low`, and never does again once it
// fails.
int64_t last_that(int64_t low, int64_t high, const std::function<bool(int64_t)>& holds) {
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    std::tie(low, high) = holds(middle) ? std::pair(middle, high) : std::pair(low, middle - 1);
  }
  return low;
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

OpenInputs::OpenInputs(const std::vector<PortDef>& inputs, const ImportOptions& options)
    : samples_(options.open.samples.size()),
      typical_(options.open.typical()),
      specialises_(options.specialises) {
  const OpenShapes& open = options.open;
  const bool has_state = std::ranges::count(inputs, ElementType::kFloat32, &PortDef::type) > 1;
  std::multimap<std::string, Extent> named;
  for (const PortDef& input : inputs) {
    const auto found = open.shapes.find(input.name);
    const auto has_input = [&](const NamedShapes& sample) {
      return sample.contains(input.name) && sample.at(input.name).size() == found->second.size();
    };
    if (found == open.shapes.end() || !std::ranges::all_of(open.samples, has_input))
      reject("no shape is given for its input \"{}\"", input.name);
    const std::vector<Dimension> declared =
        input.shape.value_or(std::vector<Dimension>(found->second.size()));
    if (declared.size() != found->second.size())
      reject("input \"{}\" is {}, not of rank {}", input.name, type_text(input), found->second.size());
    Extents& shape = shapes_.emplace_back(found->second).value();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (declared[axis].extent && shape[axis] != *declared[axis].extent)
        reject("input \"{}\" is {}, not {}", input.name, type_text(input), shape_text(shape));
      if (shape[axis] != OpenShapes::kOpen) continue;
      const std::string& name = declared[axis].name;
      Shape values;
      for (const NamedShapes& sample : open.samples) values.push_back(sample.at(input.name)[axis]);
      const auto [first, last] = named.equal_range(name);
      const auto twin =
          std::find_if(first, last, [&](const auto& entry) { return sampled(entry.second) == values; });
      if (twin != last) {
        shape[axis] = twin->second;
        continue;
      }
      const int number = static_cast<int>(meanings_.size()) + 1;
      for (size_t i = 0; i < values.size(); ++i) samples_[i][number] = values[i];
      int64_t least = is_batch(declared, axis) ? kLeastTypicalBatch : kLeastTypicalLength;
      // A cache is empty at first, and then as long as its namesake.
      if (values[open.typical()] == 0 && first != last) least = std::max(least, first->second.typical());
      const int64_t typical = options.guesses_typical_extents
                                  ? usual_extent(input.type, declared, axis, has_state)
                                  : std::max(values[open.typical()], least);
      shape[axis] = meanings_[number] =
          Extent({number, printable(name.empty() ? fmt::format("{}[{}]", input.name, axis) : name), 0,
                  kMaxElements, typical, "an extent is negative",
                  fmt::format("an extent is too large: the limit is {}", kMaxElements)});
      if (!name.empty()) named.emplace(name, shape[axis]);
    }
  }
  const auto value_of = [&](const std::string& name) {
    return named.contains(name) ? std::optional(current(named.lower_bound(name)->second)) : std::nullopt;
  };
  for (const auto& [name, symbol] : named) {
    const std::optional<Extent> formula = formula_named(name, value_of);
    if (formula && !formula->symbols().contains(symbol.symbol()->number) &&
        sampled(*formula) == sampled(symbol))
      replace(symbol.symbol()->number, *formula);
  }
}

Specialisation OpenInputs::specialisation() const {
  Specialisation result{samples_[typical_], specialises_};
  // The lowering may give the number of a symbol that has been replaced to one of its own.
  std::erase_if(result.sample, [&](const auto& entry) { return !is_kept(entry.first); });
  return result;
}

void OpenInputs::note_assumptions(const Lowered& lowered) {
  for (const Condition& assumption : lowered.assumptions) {
    if (std::ranges::count(assumptions_, assumption.margin, &Condition::margin) == 0)
      assumptions_.push_back(assumption);
  }
}

// Whether the symbol still stands for itself.
bool OpenInputs::is_kept(int number) const {
  const Symbol* symbol = meanings_.at(number).symbol();
  return symbol != nullptr && symbol->number == number;
}

// Whether it follows from the open dimensions alone.
bool OpenInputs::is_open(const Extent& extent) const {
  return std::ranges::all_of(
      extent.symbols(), [&](const auto& entry) { return entry.first <= last_number_ && entry.first > 0; });
}

Shape OpenInputs::sampled(const Extent& extent) const {
  Shape values;
  for (const SymbolValues& sample : samples_) values.push_back(substitution_of(sample)(extent).fixed());
  return values;
}

Extent OpenInputs::current(const Extent& extent) const {
  return Substitution([&](const Symbol& symbol) { return meanings_.at(symbol.number); })(extent);
}

void OpenInputs::replace(int number, const Extent& by) {
  Substitution replacing([&](const Symbol& symbol) { return symbol.number == number ? by : Extent(symbol); });
  for (auto& [other, meaning] : meanings_) meaning = replacing(meaning);
  for (std::optional<Extents>& shape : shapes_) shape = substituted(shape.value(), replacing);
  if (is_kept(number)) return;  // a narrower range must not prove the assumptions that it came from
  for (Condition& assumption : assumptions_) assumption.margin = replacing(assumption.margin);
}

// Takes the values off both ends of a symbol's range for which the requirement cannot hold.
bool OpenInputs::narrow(const op::Control& requirement) {
  const Extent margin = current(requirement.condition.margin);
  const auto symbols = margin.symbols();
  if (symbols.size() != 1) return false;
  Symbol symbol = *symbols.begin()->second;
  const auto fails_from = [&](int64_t least, int64_t most) {
    try {
      Extent within = least == most ? least : Extent({symbol.number, "", least, most});
      return Condition{Substitution([&](const Symbol&) { return within; })(margin)}.never();
    } catch (const InputError&) {
      return false;
    }
  };
  const auto [least, most] = std::pair(symbol.least, symbol.most);
  if (fails_from(least, least)) {
    symbol.least = last_that(least, most, [&](int64_t n) { return fails_from(least, n); }) + 1;
    symbol.why_least = requirement.message;
  }
  if (fails_from(most, most)) {
    symbol.most =
        most - last_that(0, most - least, [&](int64_t n) { return fails_from(most - n, most); }) - 1;
    symbol.why_most = requirement.message;
  }
  if (symbol.least > symbol.most) reject("{}", requirement.message);
  if (symbol.least == least && symbol.most == most) return false;
  symbol.typical = std::clamp(symbol.typical, symbol.least, symbol.most);
  replace(symbol.number, Extent(symbol));
  // A range that only the limit on elements narrows simplifies nothing.
  return symbol.least != least || symbol.most < kLongAxis;
}

bool OpenInputs::learn(const Lowered& lowered) {
  // Symbols after the last that is still open are the lowering's own.
  last_number_ = 0;
  for (const auto& [number, meaning] : meanings_) {
    if (is_kept(number)) last_number_ = number;
  }
  bool has_changed = false;
  for (const auto& [first, second, is_required] : lowered.matches) {
    if (!(is_required || specialises_) || !is_open(first) || !is_open(second)) continue;
    Extent a = current(first);
    Extent b = current(second);
    if (a.symbol() == nullptr || (b.symbol() != nullptr && b.symbol()->number > a.symbol()->number))
      std::swap(a, b);
    if (a.symbol() == nullptr || b.symbols().contains(a.symbol()->number) || sampled(a) != sampled(b))
      continue;
    replace(a.symbol()->number, b);
    has_changed = true;
  }
  for (const op::Control& requirement : lowered.requirements)
    has_changed |= is_open(requirement.condition.margin) && narrow(requirement);
  if (has_changed) return true;
  for (const Extent& varying : lowered.needed_fixed) {
    const Extent extent = is_open(varying) ? current(varying) : 0;
    for (const auto& [number, symbol] : extent.symbols()) {
      const Shape values = sampled(Extent(*symbol));
      if (values != Shape(values.size(), values[0])) continue;
      replace(number, values[0]);
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace graph_tune::onnx_import
