#include "driver/usage.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace graph_tune {
namespace {

constexpr size_t kMostSamples = 6;

// One graph takes one set of inputs, each of one rank.
std::map<NamedShapes, double> of_commonest_ranks(const std::map<NamedShapes, double>& usage) {
  std::map<std::map<std::string, size_t>, std::pair<double, std::map<NamedShapes, double>>> groups;
  for (const auto& [shapes, count] : usage) {
    std::map<std::string, size_t> ranks;
    for (const auto& [name, shape] : shapes) ranks[name] = shape.size();
    groups[ranks].first += count;
    groups[ranks].second[shapes] = count;
  }
  return std::ranges::max(groups | std::views::values).second;
}

std::vector<NamedShapes> representatives(const std::map<NamedShapes, double>& usage) {
  std::vector<std::pair<NamedShapes, double>> sorted(usage.begin(), usage.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& entry) { return elements_of(entry.first); });
  double rest = 0;
  for (const auto& [shapes, count] : sorted) rest += count / 2;
  auto median = sorted.begin();
  while (median + 1 != sorted.end() && (rest -= median->second) > 0) ++median;
  return {sorted.front().first, median->first, sorted.back().first};
}

}  // namespace

double elements_of(const NamedShapes& shapes) {
  double elements = 0;
  for (const auto& [name, shape] : shapes)
    elements += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
  return elements;
}

double size_ratio(const NamedShapes& a, const NamedShapes& b) {
  const double ratio = (elements_of(a) + 1) / (elements_of(b) + 1);
  return std::max(ratio, 1 / ratio);
}

size_t nearest_in_size(const std::vector<NamedShapes>& samples, const NamedShapes& shapes) {
  const auto ratio = [&](const NamedShapes& sample) { return size_ratio(sample, shapes); };
  return std::ranges::min_element(samples, {}, ratio) - samples.begin();
}

// The importer takes dimensions to be equal that are so in all samples. A request that belies this becomes
// one more sample.
Model model_for_usage(const OnnxSource& source, ImportOptions import,
                      const std::map<NamedShapes, double>& all) {
  const std::map<NamedShapes, double> usage = of_commonest_ranks(all);
  for (std::vector<NamedShapes> samples = representatives(usage);;) {
    import.open = source.open_shapes(import, {}, samples);
    if (import.dims.empty() && import.input_shapes.empty())
      open_as_declared(source.inputs(), import.open.shapes);
    Model::Impl model = model_of(source, import).impl();
    const auto refused = std::ranges::find_if(usage, [&](const auto& entry) {
      return !dimensions_of(model.served.inputs, in_order(model.graph, entry.first));
    });
    if (refused != usage.end() && samples.size() < kMostSamples &&
        std::ranges::count(samples, refused->first) == 0) {
      samples.push_back(refused->first);
      continue;
    }
    model.shares.resize(model.open.samples.size());
    double total = 0;
    for (const auto& [shapes, count] : usage) total += count;
    for (const auto& [shapes, count] : usage) {
      if (!model.shares.empty()) model.shares[nearest_in_size(model.open.samples, shapes)] += count / total;
    }
    return Model(std::make_shared<const Model::Impl>(std::move(model)));
  }
}

}  // namespace graph_tune
