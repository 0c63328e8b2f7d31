// The graph tuner. A Selection holds every way to run one graph: its layouts, encodings and fusions. Given a
// price for each workload, it finds the config whose steps cost least in all, within a limit on error. It is
// built once and solved often. Equal prices give equal configs.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph_tuner/config/config.h"
#include "graph_tuner/cost.h"
#include "graph_tuner/encodings.h"

namespace graph_tune {

enum class SolverKind : uint8_t {
  kAuto,  // DP where its tables fit, else PBQP
  kDp,
  kPbqp,
  kGreedy,   // baseline: the fastest kernels, whatever transforms and conversions they need
  kUniform,  // baseline: the best single layout and encoding
};

// "auto", "dp", ... and back. Parsing throws InputError.
std::string to_string(SolverKind solver);
SolverKind parse_solver(std::string_view text);

// Holds the result of a node to a layout.
struct LayoutPin {
  std::string node;
  Layout layout;
};

struct SelectionOptions {
  Target target;
  int threads = 1;
  std::optional<Layout> desired_layout;
  std::vector<LayoutPin> pins;
  size_t max_dp_bytes = size_t{256} << 20;
  EncodingOptions encodings;  // none keeps the graph's own types
  // How often each node runs in a mean request, as branches and loops have it. Empty is once each.
  std::vector<double> frequencies;
};

// A workload that some plan may run.
struct Candidate {
  Workload workload;
  std::string computation;  // its computation_key()
  std::string layouts;      // its layout_key()
  int count = 0;            // places in the graph where it may run
};

// What a candidate costs, at its best schedule.
struct Price {
  Cost ns = kInfinite;
  Schedule schedule;
  std::vector<SizedSchedule> sizes;  // where it was priced for several
};

struct Solution {
  Config config;
  SolverKind solver = SolverKind::kDp;  // the one that ran; never kAuto
  Cost cost = 0;                        // the sum over the steps of the config's plan
  Cost lower_bound = 0;                 // no plan within the limit costs less at these prices
  double error = 0;                     // the sum over the encodings that were chosen
  bool optimal = false;
  std::vector<int> uses;  // for each candidate, the runs of steps that have it, rounded up
  int transforms = 0;     // steps that only change a layout or an encoding
  int copies = 0;         // steps of kind kCopy
};

// For each candidate that can compute a node, alone or in a chain, the cost of the best plan in which it
// does.
struct NodeAlternatives {
  std::string node;
  std::vector<std::pair<int, Cost>> plans;
};

// Every `prices` has one entry for each candidate.
class Selection {
 public:
  // `graph` is optimised; it is not needed afterwards. Throws InputError on a pin that cannot hold.
  Selection(const Graph& graph, const SelectionOptions& options);
  Selection(Selection&& other) noexcept;
  Selection& operator=(Selection&& other) noexcept;
  ~Selection();

  // All distinct, and all is_supported().
  const std::vector<Candidate>& candidates() const;

  // Throws InputError when kDp needs more than max_dp_bytes, and UnsupportedError when no plan is finite.
  // If no plan keeps to `error_limit`, it gives the one with the least error.
  Solution solve(std::span<const Price> prices, SolverKind solver = SolverKind::kAuto,
                 double error_limit = INFINITY) const;

  // For each kernel node. Exact where DP fits, else an estimate. Takes about three times as long as solving.
  std::vector<NodeAlternatives> alternatives(std::span<const Price> prices) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graph_tune
