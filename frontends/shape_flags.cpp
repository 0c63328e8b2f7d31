// Reads the values of --input-shapes and --dim.
#include <algorithm>
#include <charconv>
#include <optional>

#include "frontends/errors.h"
#include "graph_tune/model.h"

namespace graph_tune {
namespace {

std::string_view trimmed(std::string_view text, std::string_view junk = " \t\r\n") {
  const size_t first = text.find_first_not_of(junk);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(junk) - first + 1);
}

std::optional<int64_t> parse_extent(std::string_view text) {
  text = trimmed(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc() && end == text.data() + text.size();
  return whole && value >= 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::map<std::string, Shape> parse_input_shapes(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n,;";
  std::map<std::string, Shape> shapes;
  std::string_view rest = trimmed(text, kSeparators);
  while (!rest.empty()) {
    // A name may hold colons itself, as TensorFlow's "input:0" does.
    const size_t open = std::min(rest.find(":["), rest.find(": ["));
    const size_t close = rest.find(']', open);
    if (open == 0 || close == std::string_view::npos) {
      reject("--input-shapes \"{}\" is not of the form \"name:[1,3,224,224] other:[1,128]\"", text);
    }
    const std::string name(rest.substr(0, open));
    const size_t first = rest.find('[', open) + 1;
    Shape shape;
    for (std::string_view list = trimmed(rest.substr(first, close - first)); !list.empty();) {
      const std::string_view item = list.substr(0, list.find(','));
      const std::optional<int64_t> extent = parse_extent(item);
      if (!extent)
        reject("--input-shapes gives \"{}\" the extent \"{}\", not a whole number from 0 up", name, item);
      shape.push_back(*extent);
      list.remove_prefix(std::min(item.size() + 1, list.size()));
    }
    if (!shapes.emplace(name, shape).second) reject("--input-shapes names \"{}\" twice", name);
    rest = trimmed(rest.substr(close + 1), kSeparators);
  }
  return shapes;
}

std::pair<std::string, std::pair<int64_t, int64_t>> parse_dim_range(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::optional<int64_t> most =
      colon != std::string_view::npos ? parse_extent(text.substr(colon + 1)) : std::nullopt;
  if (!most) reject("--dim \"{}\" is not of the form length=8:512, with whole numbers from 0 up", text);
  const auto [name, least] = parse_dim(text.substr(0, colon));
  return {name, {least, *most}};
}

std::pair<std::string, int64_t> parse_dim(std::string_view text) {
  const size_t equals = text.rfind('=');
  const bool named = equals != std::string_view::npos && equals > 0;
  const std::optional<int64_t> extent = named ? parse_extent(text.substr(equals + 1)) : std::nullopt;
  if (!extent) reject("--dim \"{}\" is not of the form batch=8, with a whole number from 0 up", text);
  return {std::string(trimmed(text.substr(0, equals))), *extent};
}

}  // namespace graph_tune
