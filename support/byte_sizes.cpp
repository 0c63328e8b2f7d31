#include "support/byte_sizes.h"

#include <charconv>
#include <map>

namespace graph_tune {

std::optional<size_t> parse_bytes(const std::string& text) {
  const std::map<std::string_view, double> units = {
      {"K", 0x1p10}, {"KiB", 0x1p10}, {"KB", 1e3},     {"M", 0x1p20}, {"MiB", 0x1p20},
      {"MB", 1e6},   {"G", 0x1p30},   {"GiB", 0x1p30}, {"GB", 1e9},   {"k", 0x1p10},
      {"m", 0x1p20}, {"g", 0x1p30},   {"", 1}};
  double value = -1;
  const auto unit = units.find(std::from_chars(text.data(), text.data() + text.size(), value).ptr);
  if (unit == units.end() || !(value >= 0 && value * unit->second < 0x1p62)) return std::nullopt;
  return static_cast<size_t>(value * unit->second);
}

}  // namespace graph_tune
