#include "driver/range_samples.h"

#include <algorithm>

#include "driver/model.h"

namespace graph_tune {
namespace {

constexpr int64_t kFarthestMove = 512;

bool takes(const Graph& graph, const SymbolValues& values) {
  try {
    check_requirements(graph, values);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// Shifting finds the nearest size of one dimension. Rounding also serves several whose remainders differ.
std::optional<SymbolValues> valid_near(const Graph& graph, const SymbolValues& sample,
                                       const std::vector<SymbolValues>& all) {
  for (int64_t distance = 0; distance <= kFarthestMove; ++distance) {
    const int64_t unit = distance + 1;
    std::vector<SymbolValues> moves(3);
    for (const auto& [number, value] : sample) {
      int64_t least = value;
      int64_t most = value;
      for (const SymbolValues& other : all) {
        least = std::min(least, other.at(number));
        most = std::max(most, other.at(number));
      }
      moves[0][number] = std::min(value + distance, most);
      moves[1][number] = std::max(value - distance, least);
      const int64_t rounded_down = value / unit * unit;
      moves[2][number] = std::min(rounded_down >= least ? rounded_down : rounded_down + unit, most);
    }
    for (const SymbolValues& moved : moves) {
      if (takes(graph, moved)) return moved;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<SymbolValues> dimensions_of_samples(const Graph& graph, const OpenShapes& open,
                                                std::vector<SymbolValues> observed) {
  std::vector<SymbolValues> samples(std::max<size_t>(open.samples.size(), 1));
  for (size_t i = 0; i < open.samples.size(); ++i)
    samples[i] = dimensions_of(input_shapes_of(graph), in_order(graph, open.samples[i])).value();
  for (size_t i = 0; i < std::min(samples.size(), observed.size()); ++i) samples[i].merge(observed[i]);
  return samples;
}

OpenShapes with_valid_samples(const Graph& graph, OpenShapes open) {
  const std::vector<SymbolValues> all = dimensions_of_samples(graph, open);
  decltype(open.samples) valid;
  for (const SymbolValues& sample : all) {
    const std::optional<SymbolValues> moved = valid_near(graph, sample, all);
    if (!moved) continue;
    Substitution value_of = substitution_of(*moved);
    std::map<std::string, Shape> shapes;
    for (const Port& port : graph.inputs)
      shapes[port.name] = substituted(graph[port.node].type.shape, value_of).fixed();
    if (std::ranges::count(valid, shapes) == 0) valid.push_back(std::move(shapes));
  }
  if (!valid.empty()) open.samples = std::move(valid);
  return open;
}

}  // namespace graph_tune
