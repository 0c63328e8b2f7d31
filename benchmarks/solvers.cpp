// How the graph tuner scales, and how near PBQP comes to DP. Exits with 1 if a target is missed.
#include <fmt/format.h>
#include <sys/resource.h>

#include <chrono>
#include <map>
#include <random>

#include "graph_tuner/selection.h"

namespace graph_tune {
namespace {

constexpr int64_t kSide = 28;
constexpr int64_t kChannels = 64;

// Only shapes matter to selection, so convolutions of one shape share their weights.
class Builder {
 public:
  Builder() { graph.inputs.push_back({"input", add(op::Input{}, {}, kChannels)}); }

  NodeId conv(NodeId x, int64_t filters, int64_t size) {
    const TensorType type{DType::kFloat32, {filters, channels(x), size, size}};
    const auto [weights, is_new] = weights_.try_emplace(type.shape);
    if (is_new) weights->second = graph.add({op::Constant{Tensor(type)}, {}, type, name()});
    return add(op::Conv{window(size)}, {x, weights->second}, filters);
  }
  NodeId sum(NodeId a, NodeId b) { return add(op::Map{parse_expr("in0 in1 add(0,1)")}, {a, b}, channels(a)); }

  NodeId residual(NodeId x) { return sum(x, conv(conv(x, kChannels, 3), channels(x), 3)); }
  NodeId inception(NodeId x) {
    const NodeId pooled = add(op::Pool{op::Pool::Kind::kMax, window(3)}, {x}, channels(x));
    return add(
        op::Concat{1},
        {conv(x, 32, 1), conv(conv(x, 48, 1), 32, 3), conv(conv(x, 32, 1), 32, 5), conv(pooled, 32, 1)}, 128);
  }

  int operators() const { return graph.size() - static_cast<int>(weights_.size()); }

  Graph graph;

 private:
  static Window window(int64_t size) { return Window(2, {.size = size, .pad = size / 2}); }
  int64_t channels(NodeId x) const { return graph[x].type.shape[1].fixed(); }
  std::string name() const { return std::to_string(graph.size()); }
  NodeId add(Op op, std::vector<NodeId> inputs, int64_t channels) {
    return graph.add(
        {std::move(op), std::move(inputs), {DType::kFloat32, {1, channels, kSide, kSide}}, name()});
  }

  std::map<Shape, NodeId> weights_;
};

Graph deep_network(int nodes) {
  Builder net;
  NodeId x = 0;
  while (net.operators() < nodes) x = net.residual(net.inception(x));
  net.graph.outputs.push_back({"output", x});
  return std::move(net.graph);
}

// Each cell adds up the one before and one or two from anywhere, and convolves them. It does so through a
// width of its own, and so has prices of its own.
Graph wired_network(int cells, std::mt19937& random) {
  Builder net;
  std::vector<NodeId> results = {0};
  for (int cell = 0; cell < cells; ++cell) {
    NodeId x = results.back();
    for (auto left = 1 + random() % 2; left > 0; --left) x = net.sum(x, results[random() % results.size()]);
    results.push_back(net.conv(net.conv(x, 17 + cell, 3), kChannels, 3));
  }
  net.graph.outputs.push_back({"output", results.back()});
  return std::move(net.graph);
}

// Far wider apart than measured ones, so that a wrong choice shows.
std::vector<Price> random_prices(const Selection& selection, std::mt19937& random) {
  std::vector<Price> prices(selection.candidates().size());
  for (Price& price : prices) price.ns = static_cast<Cost>(1000 + random() % 99'000);
  return prices;
}

double peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool within(const char* what, double value, double most) {
  fmt::print("{:<52}{:8.3f}  at most {:<4} {}\n", what, value, most, value <= most ? "ok" : "MISSED");
  return value <= most;
}

struct Scale {
  double seconds = INFINITY;
  double mib = 0;
};

// The best of three. A peak only rises, so smaller networks must come first.
Scale measure(int nodes, double idle_mib) {
  const Graph graph = deep_network(nodes);
  Scale scale;
  double solve_s = INFINITY;
  for (int run = 0; run < 3; ++run) {
    std::mt19937 random(run);
    const auto start = std::chrono::steady_clock::now();
    const Selection selection(graph, {});
    const double built_s = seconds_since(start);
    const Solution solution = selection.solve(random_prices(selection, random), SolverKind::kDp);
    scale.seconds = std::min(scale.seconds, seconds_since(start));
    solve_s = std::min(solve_s, seconds_since(start) - built_s);
  }
  scale.mib = peak_mib() - idle_mib;
  fmt::print("{:>6} nodes: {:.3f} s from graph to config, of which {:.3f} s solving; {:.1f} MiB\n", nodes,
             scale.seconds, solve_s, scale.mib);
  return scale;
}

bool scales() {
  const double idle_mib = peak_mib();
  const Scale small = measure(1000, idle_mib);
  const Scale large = measure(10'000, idle_mib);
  const bool is_quick = within("seconds for 10,000 nodes", large.seconds, 1);
  const bool in_time =
      within("growth of the time, for ten times the nodes", large.seconds / small.seconds, 15);
  return within("growth of the memory", large.mib / small.mib, 15) && in_time && is_quick;
}

bool approximates() {
  constexpr int kGraphs = 300;
  double worst_excess = 0;
  double worst_gap = 0;
  int exact = 0;
  int seed = 0;
  for (int solved = 0; solved < kGraphs; ++seed) {
    std::mt19937 random(seed);
    const Selection selection(wired_network(8 + seed % 13, random), {.max_dp_bytes = size_t{64} << 20});
    const std::vector<Price> prices = random_prices(selection, random);
    const Solution dp = selection.solve(prices);
    if (dp.solver != SolverKind::kDp) continue;
    const Solution pbqp = selection.solve(prices, SolverKind::kPbqp);
    const auto optimum = static_cast<double>(dp.cost);
    worst_excess = std::max(worst_excess, 100 * (static_cast<double>(pbqp.cost) / optimum - 1));
    worst_gap = std::max(worst_gap, 100 * (1 - static_cast<double>(pbqp.lower_bound) / optimum));
    exact += pbqp.cost == dp.cost ? 1 : 0;
    ++solved;
  }
  fmt::print("\nPBQP found the optimum of {} of {} randomly wired graphs; {} more were too wide for DP\n",
             exact, kGraphs, seed - kGraphs);
  const bool is_near = within("worst excess of its plan over DP's, in percent", worst_excess, 1);
  return within("worst distance of its bound from DP's, in percent", worst_gap, 10) && is_near;
}

}  // namespace
}  // namespace graph_tune

int main() {
  const bool scales = graph_tune::scales();
  return graph_tune::approximates() && scales ? 0 : 1;
}
