// The reference of a whole graph: node by node, but for runs of large results, which go some rows at a time.
#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "graph/passes/formula.h"
#include "graph/reference.h"
#include "graph/reference/primitives.h"
#include "graph/reference/tuples.h"
#include "graph/symbols.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

constexpr size_t kLargeBytes = size_t{16} << 20;
constexpr int64_t kElementsAtOnce = 1 << 18;

using reference::Value;

// A tensor seen as matrices along its last two axes.
struct Matrices {
  int64_t count = 1;
  int64_t rows = 1;
  int64_t columns = 1;

  explicit Matrices(const Shape& shape) : rows(shape[shape.size() - 2]), columns(shape.back()) {
    for (size_t axis = 0; axis + 2 < shape.size(); ++axis) count *= shape[axis];
  }
  bool has_rows_of(const Matrices& other) const { return count == other.count && rows == other.rows; }
};

// Whether each row of the result comes from that row of the inputs, and from the whole of a MatMul's second.
bool works_by_rows(const Graph& graph, const Node& node) {
  const int rank = node.type.rank();
  const auto is_matrix = [&](NodeId id) {
    return graph[id].type.rank() >= 2 && graph[id].type.fixed().elements() > 0;
  };
  if (rank < 2 || node.type.fixed().elements() == 0 || !std::ranges::all_of(node.inputs, is_matrix))
    return false;
  if (const auto* map = node.as<op::Map>())
    return !passes::has_position(map->expr) && (map->axes.empty() || map->axes == std::vector{rank - 1});
  if (node.as<op::Reshape>())
    return Matrices(node.type.fixed().shape).has_rows_of(Matrices(graph[node.inputs[0]].type.fixed().shape));
  const auto* slice = node.as<op::Slice>();
  for (int axis = 0; slice != nullptr && axis < rank; ++axis) {
    const int64_t extent = graph[node.inputs[0]].type.fixed().shape[axis];
    if (extent != 1 && (extent != node.type.fixed().shape[axis] || slice->steps[axis] != 1)) return false;
  }
  return slice != nullptr || (node.as<op::MatMul>() && !has_block_weights(node.op));
}

// The multiply-adds of a product take about an eighth of the time of any other step for one element.
double work_of(const Graph& graph, const Node& node) {
  if (node.inputs.empty()) return 0;
  const TensorType first = graph[node.inputs[0]].type.fixed();
  const auto elements = static_cast<double>(std::max(node.type.fixed().elements(), first.elements()));
  if (const auto* map = node.as<op::Map>()) return elements * static_cast<double>(map->expr.terms.size());
  if (passes::epilogue_of(node) == nullptr || node.type.fixed().elements() == 0) return elements;
  const int64_t depth = node.as<op::Conv>()
                            ? graph[node.inputs[1]].type.fixed().elements() / node.type.fixed().shape[1]
                            : first.shape.back();
  return static_cast<double>(node.type.fixed().elements()) * (1 + static_cast<double>(depth) / 8);
}

// `seed` tells tensors apart.
Tensor perturbed(const Tensor& tensor, float share, uint64_t seed) {
  if (share == 0 || tensor.dtype() != DType::kFloat32) return tensor;
  Tensor result(tensor.type());
  std::minstd_rand random(seed + 1);
  std::ranges::transform(tensor.values<float>(), result.values<float>().begin(), [&](float value) {
    return value * ((random() & 0x100) != 0 ? 1 + share : 1 - share);
  });
  return result;
}

class NetworkEvaluator {
 public:
  NetworkEvaluator(const Graph& graph, const EvaluationOptions& options)
      : graph_(graph), options_(options), values_(graph.size()), last_use_(graph.size(), -1) {
    find_runs();
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const NodeId id = graph_.inputs[i].node;
      values_[id].tensor = perturbed(inputs[i], options_.perturbation, id);
    }
    for (const auto& [last, run] : runs_) {
      work_ = 0;
      for (const NodeId id : run) work_ += work_of(graph_, graph_[id]);
      report(0);
      values_[last] = run.size() > 1 ? Value{by_rows(run)} : whole(last);
      work_done_ += work_;
      for (const NodeId id : run) {
        for (const NodeId input : graph_[id].inputs) {
          if (last_use_[input] == last) values_[input] = {};
        }
      }
    }
    std::vector<Tensor> outputs;
    for (const Port& port : graph_.outputs) outputs.push_back(values_[port.node].tensor);
    return outputs;
  }

 private:
  // From the outputs back, a large result joins the run that holds all its readers, if they read it by rows.
  void find_runs() {
    constexpr NodeId kWhole = -2;
    std::vector<NodeId> readers_run(graph_.size(), -1);
    for (const Port& output : graph_.outputs) {
      readers_run[output.node] = kWhole;
      last_use_[output.node] = graph_.size();
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      if (last_use_[id] < 0 || node.as<op::Input>()) continue;
      const bool by_rows = works_by_rows(graph_, node);
      const bool joins =
          by_rows && readers_run[id] >= 0 && node.type.fixed().bytes() >= kLargeBytes &&
          Matrices(node.type.fixed().shape).has_rows_of(Matrices(graph_[readers_run[id]].type.fixed().shape));
      const NodeId last = joins ? readers_run[id] : id;
      runs_[last].insert(runs_[last].begin(), id);
      all_work_ += work_of(graph_, node);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const NodeId input = node.inputs[i];
        const bool same_run = readers_run[input] == -1 || readers_run[input] == last;
        readers_run[input] = by_rows && same_run && !(node.as<op::MatMul>() && i == 1) ? last : kWhole;
        last_use_[input] = std::max(last_use_[input], last);
      }
    }
  }

  // `share` of the present run is done.
  void report(double share) const {
    if (options_.progress) options_.progress((work_done_ + share * work_) / std::max(all_work_, 1.0));
  }

  void loop(int64_t count, const std::function<void(int64_t)>& body) const {
    const auto caller = std::this_thread::get_id();
    parallel_for(count, options_.threads, [&](size_t i) {
      if (std::this_thread::get_id() == caller) report(static_cast<double>(i) / static_cast<double>(count));
      body(static_cast<int64_t>(i));
    });
  }

  Tensor rounded(const Node& node, const Tensor& result, uint64_t seed) const {
    const bool computes = node.as<op::Map>() || node.as<op::Conv>() || node.as<op::MatMul>();
    return computes ? perturbed(result, options_.perturbation, seed) : result;
  }

  Value whole(NodeId id) const {
    const Node& node = graph_[id];
    if (std::optional<Value> tuple = reference::evaluate_tuple(node, values_)) return *std::move(tuple);
    std::vector<Tensor> inputs;
    for (const NodeId input : node.inputs) inputs.push_back(values_[input].tensor);
    const auto threads = [this](int64_t count, const auto& body) { loop(count, body); };
    return {rounded(node, reference::evaluate(node.op, inputs, node.type.fixed(), threads), id)};
  }

  // The rows of an input that go with these of the reader's result; all, with a count of 0.
  Tensor rows_of(NodeId input, const Node& reader, int64_t matrix, int64_t first, int64_t count) const {
    const Tensor& tensor = values_[input].tensor;
    const Matrices own(tensor.shape());
    if (!reader.as<op::Reshape>()) {
      int64_t rest = std::exchange(matrix, 0);
      int64_t stride = 1;
      for (int axis = reader.type.rank() - 3; axis >= 0; --axis) {
        matrix += rest % reader.type.fixed().shape[axis] % tensor.shape()[axis] * stride;
        rest /= reader.type.fixed().shape[axis];
        stride *= tensor.shape()[axis];
      }
    }
    if (count == 0 || own.rows == 1) std::tie(first, count) = std::pair(0, own.rows);
    const std::byte* start =
        tensor.data() + (matrix * own.rows + first) * own.columns * size_of(tensor.dtype());
    return {{tensor.dtype(), {count, own.columns}}, {std::shared_ptr<void>(), const_cast<std::byte*>(start)}};
  }

  Tensor some_rows(const std::vector<NodeId>& run, int64_t matrix, int64_t first, int64_t count) const {
    std::map<NodeId, Tensor> rows;
    for (const NodeId id : run) {
      const Node& node = graph_[id];
      std::vector<Tensor> inputs;
      for (const NodeId input : node.inputs) {
        const bool all = node.as<op::MatMul>() && inputs.size() == 1;
        inputs.push_back(rows.contains(input) ? rows[input]
                                              : rows_of(input, node, matrix, first, all ? 0 : count));
      }
      Op op = node.as<op::Slice>() ? op::Map{identity_expr(node.type.dtype)} : node.op;
      if (auto* map = std::get_if<op::Map>(&op); map != nullptr && !map->axes.empty()) map->axes = {1};
      const Tensor result = evaluate(op, inputs, {node.type.dtype, {count, node.type.fixed().shape.back()}});
      rows[id] = rounded(node, result, id + first);
    }
    return rows[run.back()];
  }

  Tensor by_rows(const std::vector<NodeId>& run) const {
    Tensor result(graph_[run.back()].type.fixed());
    const Matrices all(result.shape());
    int64_t widest = 1;
    for (const NodeId id : run) widest = std::max(widest, graph_[id].type.fixed().shape.back());
    const int64_t step = std::max<int64_t>(kElementsAtOnce / widest, 1);
    const int64_t pieces = (all.rows + step - 1) / step;
    loop(all.count * pieces, [&](int64_t piece) {
      const int64_t matrix = piece / pieces;
      const int64_t first = piece % pieces * step;
      const Tensor rows = some_rows(run, matrix, first, std::min(step, all.rows - first));
      std::memcpy(result.data() + (matrix * all.rows + first) * all.columns * size_of(result.dtype()),
                  rows.data(), rows.type().bytes());
    });
    return result;
  }

  const Graph& graph_;
  const EvaluationOptions& options_;
  std::vector<Value> values_;
  std::vector<NodeId> last_use_;                // the end of the last run that needs each value
  std::map<NodeId, std::vector<NodeId>> runs_;  // by their last node
  double all_work_ = 0;
  double work_done_ = 0;
  double work_ = 0;  // of the present run
};

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             const EvaluationOptions& options) {
  if (inputs.size() != graph.inputs.size()) throw std::logic_error("a graph needs a tensor for each input");
  if (is_fixed(graph)) return NetworkEvaluator(graph, options).run(inputs);
  return reference::interpret(
      graph, inputs,
      [&](NodeId id, const Op& op, auto operands, const TensorType& type, const SymbolValues&) {
        if (options.progress) options.progress(static_cast<double>(id + 1) / graph.size());
        const Tensor result = reference::evaluate(op, operands, type, [&](int64_t count, const auto& body) {
          parallel_for(count, options.threads, [&](size_t i) { body(static_cast<int64_t>(i)); });
        });
        return expression_of(op) != nullptr ? perturbed(result, options.perturbation, id) : result;
      });
}

}  // namespace graph_tune
