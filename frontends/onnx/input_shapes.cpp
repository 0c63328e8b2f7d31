#include "frontends/onnx/input_shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>
#include <span>

#include "frontends/errors.h"
#include "graph/builder.h"

namespace graph_tune::onnx_import {
namespace {

using NamedExtents = std::map<std::string, int64_t>;  // by dimension name

bool mentions(std::string name, std::string_view word) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.find(word) != std::string::npos;
}

void check_names(const std::vector<PortDef>& inputs, const ImportOptions& options) {
  std::set<std::string> input_names;
  std::set<std::string> dimension_names;
  for (const PortDef& input : inputs) {
    input_names.insert(input.name);
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.name.empty()) dimension_names.insert(dimension.name);
    }
  }
  const auto list = [](const std::set<std::string>& names) {
    return names.empty() ? "none" : fmt::format("\"{}\"", fmt::join(names, "\", \""));
  };
  for (const auto& [name, shape] : options.input_shapes) {
    if (!input_names.contains(name)) {
      reject("--input-shapes names \"{}\", which is not an input; the model has {}", name, list(input_names));
    }
  }
  for (const auto& [name, extent] : options.dims) {
    if (dimension_names.empty()) {
      reject("--dim names \"{}\", but no dimension of the model has a name; use --input-shapes or --inputs",
             name);
    }
    if (!dimension_names.contains(name)) {
      reject("--dim names \"{}\", which is not an open dimension; the model has {}", name,
             list(dimension_names));
    }
    if (extent < 0) reject("--dim {}={} is negative", name, extent);
  }
}

// Fixes the input's open dimensions from `shape`, and notes the extents of those with a name. Where `strict`,
// the fixed ones must agree.
void adopt(PortDef& input, const Shape& shape, bool strict, NamedExtents& named) {
  std::vector<Dimension> dimensions = input.shape.value_or(std::vector<Dimension>(shape.size()));
  const auto is_fixed = [](const Dimension& dimension) { return dimension.extent.has_value(); };
  if (!strict && input.shape && std::ranges::all_of(dimensions, is_fixed)) return;
  bool fits = dimensions.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    Dimension& dimension = dimensions[axis];
    fits = !strict || dimension.extent.value_or(shape[axis]) == shape[axis];
    if (dimension.extent) continue;
    dimension.extent = shape[axis];
    if (!dimension.name.empty()) named.emplace(dimension.name, shape[axis]);
  }
  if (!fits) {
    reject("input \"{}\" is {}, but {} has the shape {}", input.name, type_text(input),
           strict ? "its entry in --input-shapes" : "the tensor given for it", shape_text(shape));
  }
  input.shape = std::move(dimensions);
}

void adopt_all(std::vector<PortDef>& inputs, const std::map<std::string, Shape>& shapes, bool strict,
               NamedExtents& named) {
  for (PortDef& input : inputs) {
    if (const auto shape = shapes.find(input.name); shape != shapes.end()) {
      adopt(input, shape->second, strict, named);
    }
  }
}

std::optional<int64_t> extent_named(const std::string& name, const NamedExtents& named) {
  const auto value_of = [&](const std::string& word) {
    return named.contains(word) ? std::optional<Extent>(named.at(word)) : std::nullopt;
  };
  if (named.contains(name)) return named.at(name);
  const int64_t extent = formula_named(name, value_of).value_or(-1).fixed();
  return extent >= 0 && extent <= kMaxElements ? std::optional(extent) : std::nullopt;
}

template <class Visit>
void for_each_open(std::vector<PortDef>& inputs, const Visit& visit) {
  for (PortDef& input : inputs) {
    for (Dimension& dimension : input.shape ? std::span(*input.shape) : std::span<Dimension>()) {
      if (!dimension.extent) visit(dimension);
    }
  }
}

void fill_named(std::vector<PortDef>& inputs, const NamedExtents& named) {
  for_each_open(inputs,
                [&](Dimension& dimension) { dimension.extent = extent_named(dimension.name, named); });
}

// The open names that are no formulas of the others, each at this extent.
NamedExtents independent_names(std::vector<PortDef>& inputs, const NamedExtents& named, int64_t extent) {
  NamedExtents open;
  for_each_open(inputs, [&](const Dimension& dimension) { open.emplace(dimension.name, extent); });
  NamedExtents all = named;
  all.insert(open.begin(), open.end());
  std::erase_if(open, [&](const auto& entry) {
    auto own = all.extract(entry.first);
    const bool derived = extent_named(entry.first, all).has_value();
    all.insert(std::move(own));
    return derived;
  });
  return open;
}

std::vector<std::string> default_batches(std::vector<PortDef>& inputs, NamedExtents& named, int64_t batch) {
  std::vector<std::string> notices;
  for (PortDef& input : inputs) {
    if (!input.shape || input.shape->size() > kMaxRank) continue;
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      Dimension& dimension = (*input.shape)[axis];
      if (dimension.extent || !is_batch(*input.shape, axis)) continue;
      dimension.extent = batch;
      if (dimension.name.empty()) {
        notices.push_back(fmt::format(
            "input \"{}\" has an open batch, taken as 1; pass --input-shapes to choose another", input.name));
      } else if (named.emplace(dimension.name, batch).second) {
        notices.push_back(fmt::format(
            "the open dimension \"{0}\" is taken as a batch of 1; pass --dim {0}=N to choose another",
            dimension.name));
      }
    }
  }
  return notices;
}

// As one word of a shell's command line.
std::string quoted_for_shell(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '=' || c == '.'; };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

// `unmentioned` are the open names that no earlier advice has a flag for. Nothing where those flags will do.
std::string advice(const PortDef& input, NamedExtents& unmentioned) {
  if (!input.shape) {
    return fmt::format("input \"{0}\" has no declared shape; pass --input-shapes \"{0}:[N,...]\"",
                       input.name);
  }
  std::vector<std::string> extents;
  std::vector<std::string> open;
  std::string flags;
  bool all_named = true;
  for (const Dimension& dimension : *input.shape) {
    extents.push_back(dimension.extent ? std::to_string(*dimension.extent) : "N");
    if (dimension.extent) continue;
    if (dimension.name.empty()) {
      all_named = false;
      open.push_back(fmt::format("on axis {}", extents.size() - 1));
    } else if (unmentioned.contains(dimension.name)) {
      open.push_back(fmt::format("\"{}\"", dimension.name));
      flags += fmt::format("--dim {} ", quoted_for_shell(dimension.name + "=N"));
    }
  }
  for (const Dimension& dimension : *input.shape) unmentioned.erase(dimension.name);
  if (open.empty()) return "";
  return fmt::format("input \"{0}\" has the open dimension{1} {2}; pass {3}--input-shapes \"{0}:[{4}]\"",
                     input.name, open.size() > 1 ? "s" : "", fmt::join(open, " and "),
                     all_named ? flags + "or " : "", fmt::join(extents, ","));
}

std::string advice(std::vector<PortDef>& inputs, const NamedExtents& named) {
  constexpr size_t kMostInputs = 4;
  NamedExtents unmentioned = independent_names(inputs, named, 1);
  std::vector<std::string> parts;
  for (const PortDef& input : inputs) {
    const std::string part = input.kind.empty() ? advice(input, unmentioned) : "";
    if (!part.empty()) parts.push_back(printable(part));
  }
  if (const size_t count = parts.size(); count > kMostInputs) {
    parts.resize(kMostInputs - 1);
    parts.push_back(fmt::format("and likewise for {} more inputs", count - parts.size()));
  }
  if (!parts.empty())
    parts.emplace_back(
        "to tune for many sizes, give a range as in --dim NAME=8:512, or real requests with --inputs FOLDER");
  return fmt::to_string(fmt::join(parts, "; "));
}

std::optional<Extents> fixed_shape(const PortDef& input) {
  if (!input.shape) return std::nullopt;
  Extents shape;
  for (const Dimension& dimension : *input.shape) {
    if (!dimension.extent) return std::nullopt;
    shape.emplace_back(*dimension.extent);
  }
  return shape;
}

}  // namespace

bool is_batch(const std::vector<Dimension>& shape, size_t axis) {
  const auto called_batch = [](const Dimension& dimension) { return mentions(dimension.name, "batch"); };
  if (called_batch(shape[axis])) return true;
  const std::string& name = shape[axis].name;
  const auto namesakes = name.empty() ? 1 : std::ranges::count(shape, name, &Dimension::name);
  return axis == 0 && shape.size() > 1 && namesakes == 1 && std::ranges::none_of(shape, called_batch) &&
         std::ranges::none_of(
             std::initializer_list<std::string_view>{"seq", "len", "time", "height", "width"},
             [&](std::string_view word) { return mentions(name, word); });
}

std::optional<Extent> formula_named(
    const std::string& name, const std::function<std::optional<Extent>(const std::string&)>& value_of) try {
  Extent sum;
  Extent product = 1;
  std::string word;
  for (const char c : name + "+") {
    if (c != '+' && c != '-' && c != '*') {
      if (c != ' ') word += c;
      continue;
    }
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    const std::optional<Extent> known = value_of(word);
    if (word == name || (!known && (error != std::errc() || end != word.data() + word.size())))
      return std::nullopt;
    word.clear();
    product *= known.value_or(number);
    if (c != '*') sum += std::exchange(product, c == '-' ? -1 : 1);
  }
  return sum;
} catch (const InputError&) {
  return std::nullopt;  // it overflows
}

InputShapes resolve_input_shapes(const std::vector<PortDef>& declared, const ImportOptions& options,
                                 std::optional<int64_t> fallback, int64_t batch) {
  check_names(declared, options);
  std::vector<PortDef> inputs = declared;
  NamedExtents named = options.dims;
  fill_named(inputs, named);
  // An input's own shape comes before what a namesake says, because some exporters give unrelated
  // dimensions one name.
  adopt_all(inputs, options.input_shapes, true, named);
  fill_named(inputs, named);
  adopt_all(inputs, options.given_shapes, false, named);
  fill_named(inputs, named);
  InputShapes result{.notices = default_batches(inputs, named, batch)};
  fill_named(inputs, named);

  if (fallback) {
    named.merge(independent_names(inputs, named, *fallback));
    fill_named(inputs, named);
  }
  for (const PortDef& input : inputs) result.shapes.push_back(fixed_shape(input));
  result.still_open = advice(inputs, named);

  return result;
}

}  // namespace graph_tune::onnx_import
