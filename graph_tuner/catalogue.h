// Numbers the distinct workloads of a selection problem.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph_tuner/selection.h"

namespace graph_tune {

constexpr int kNoCandidate = -1;

class Catalogue {
 public:
  // The number of what the workload computes, whatever its layouts.
  int computation(const Workload& workload);

  // `layouts` has one for each operand, then the result's. kNoCandidate unless a kernel supports them.
  int candidate(int computation, const std::vector<Layout>& layouts);
  int transform(const ValueType& type, const Layout& from, const Layout& to);

  std::vector<Candidate> take() { return std::move(candidates_); }

 private:
  struct Computation {
    Workload workload;
    std::string key;
    std::map<std::vector<Layout>, int> candidates;
  };

  std::vector<Computation> computations_;
  std::unordered_map<std::string, int> by_key_;
  std::map<std::pair<DType, std::vector<uint64_t>>, int> transforms_;
  std::vector<Candidate> candidates_;
};

}  // namespace graph_tune
