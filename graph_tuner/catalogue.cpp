#include "graph_tuner/catalogue.h"

#include "algorithms/algorithms.h"

namespace graph_tune {

int Catalogue::computation(const Workload& workload) {
  const std::string key = computation_key(workload);
  const auto [entry, added] = by_key_.emplace(key + variation_key(workload), computations_.size());
  if (added) computations_.push_back({workload, key});
  return entry->second;
}

int Catalogue::candidate(int computation, const std::vector<Layout>& layouts) {
  Computation& known = computations_[computation];
  const auto [entry, added] = known.candidates.try_emplace(layouts, kNoCandidate);
  if (!added) return entry->second;
  Workload& workload = known.workload;
  for (size_t i = 0; i < workload.operands.size(); ++i) workload.operands[i].layout = layouts[i];
  workload.layout = layouts.back();
  if (is_supported(workload)) {
    entry->second = static_cast<int>(candidates_.size());
    candidates_.push_back({workload, known.key, layout_key(workload)});
  }
  return entry->second;
}

int Catalogue::transform(const ValueType& type, const Layout& from, const Layout& to) {
  std::vector<uint64_t> shape(type.shape.size());
  std::ranges::transform(type.shape, shape.begin(), &Extent::fingerprint);
  const auto [entry, added] = transforms_.try_emplace({type.dtype, std::move(shape)});
  if (added) entry->second = computation(transform_workload(type, from, to));
  return candidate(entry->second, {from, to});
}

}  // namespace graph_tune
