#include "provider/claims.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>
#include <cmath>
#include <map>
#include <set>

#include "provider/onnx_writer.h"

namespace graph_tune::provider {
namespace {

// What a partition costs, in flops of the products that must pay for it: a call, and for each element at its
// border a transform, and a fusion of ONNX Runtime's that is lost.
constexpr double kFlopsOfACall = 1e5;
constexpr double kFlopsOfABorder = 24;
constexpr double kWorthOfAnIntegerFlop = 0.5;  // ONNX Runtime's take half the time at most
// How often a layer is taken to use each weight, where the shape of its data is unknown.
constexpr double kUsualRows = 64;
constexpr double kUsualPixels = 1024;

struct Candidate {
  Ort::ConstNode node;
  std::string op;
  SurveyedNode survey;
  std::vector<size_t> producers;
  std::vector<size_t> readers;
  std::vector<size_t> float16_producers;
  double weights = 0;       // the elements that it reads of weights, and of what follows from them alone
  bool is_constant = true;  // it reads nothing else
  bool is_output = false;   // of the graph
  bool has_plain_weights = true;  // of types that graph_tune has
  bool has_plain_values = true;   // each is a tensor that could cross a border
  int turn = 0;                   // even for ours and odd for ONNX Runtime's, and no less than any producer's
};

using Candidates = std::vector<Candidate>;
using Group = std::vector<size_t>;

// By an earlier provider, or by this one in a body.
bool is_taken(Ort::ConstNode node) {
  return !node.GetEpName().empty() ||
         std::ranges::any_of(node.GetSubgraphs(), [](const Ort::AttrNameSubgraph& body) {
           return std::ranges::any_of(body.sub_graph.GetNodes(), is_taken);
         });
}

// A tensor that graph_tune can take from ONNX Runtime. Only weights may have 4 bits.
bool is_plain_operand(Ort::ConstValueInfo value) {
  if (dtype_of(value) || !value.IsConstantInitializer()) return dtype_of(value).has_value();
  const auto type = initializer_of(value).GetTensorTypeAndShapeInfo().GetElementType();
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4 || type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4;
}

void add_operand(Candidates& all, Ort::ConstValueInfo value, const std::map<std::string, size_t>& producers) {
  Candidate& reader = all.back();
  reader.has_plain_values &= is_plain_operand(value);
  const auto found = producers.find(value.GetName());
  if (found == producers.end()) {
    reader.is_constant &= is_weight(value);
    if (!is_weight(value)) return;
    reader.weights +=
        static_cast<double>(initializer_of(value).GetTensorTypeAndShapeInfo().GetElementCount());
    reader.has_plain_weights &= is_plain_operand(value);
    return;
  }
  Candidate& producer = all[found->second];
  producer.readers.push_back(all.size() - 1);
  reader.producers.push_back(found->second);
  if (dtype_of(value) == DType::kFloat16) reader.float16_producers.push_back(found->second);
  reader.is_constant &= producer.is_constant;
  if (producer.is_constant) reader.weights += producer.weights;
}

// ONNX Runtime lists the nodes in an order in which they can run.
bool has_weights_in_a_body(Ort::ConstNode node) {
  return std::ranges::any_of(node.GetSubgraphs(), [](const Ort::AttrNameSubgraph& body) {
    const auto is_own = [](Ort::ConstValueInfo value) { return !value.IsFromOuterScope(); };
    return std::ranges::any_of(body.sub_graph.GetInitializers(), is_own) ||
           std::ranges::any_of(body.sub_graph.GetNodes(), has_weights_in_a_body);
  });
}

Candidates candidates_of(Ort::ConstGraph graph) {
  std::map<std::string, SurveyedNode> surveys;
  const ModelBytes onnx = to_onnx(graph, graph.GetOutputs()).bytes();
  for (const SurveyedNode& node : OnnxSource::parse(onnx, "model").survey({})) {
    for (const std::string& output : node.outputs) surveys[output] = node;
  }
  std::map<std::string, size_t> producers;
  Candidates all;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    Candidate& candidate = all.emplace_back(Candidate{node, node.GetOperatorType(), {.is_supported = false}});
    for (const Ort::ConstValueInfo& value : operands_of(node)) add_operand(all, value, producers);
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
      if (value == nullptr) continue;
      producers[value.GetName()] = all.size() - 1;
      candidate.survey = surveys.at(value.GetName());
      candidate.is_output |= value.IsGraphOutput();
      candidate.has_plain_values &= dtype_of(value).has_value();
    }
    candidate.survey.is_supported &= candidate.has_plain_weights && !is_taken(node);
  }
  return all;
}

// Whether a border between the two would cost speed or digits. ONNX Runtime runs a layer in integers only if
// it has the DequantizeLinear nodes before it and the QuantizeLinear after it. And it keeps a float16 value
// in float32 between its own nodes, as graph_tune does, but a border would round it or make it infinite.
bool is_bound_to(const Candidates& all, const Candidate& reader, size_t number) {
  const Candidate& producer = all[number];
  const auto quantises = [&](size_t other) { return all[other].op == "QuantizeLinear"; };
  const bool is_activation = reader.op == "Relu" || reader.op == "Clip";
  return producer.op == "DequantizeLinear" || reader.op == "QuantizeLinear" ||
         (is_activation && std::ranges::any_of(reader.readers, quantises)) ||
         (producer.is_constant && producer.readers.size() == 1) ||
         std::ranges::count(reader.float16_producers, number) > 0;
}

// Every node leads to its producers, and a producer back to the readers that `joins` picks. Gives the strong
// components of that graph, each after those that it reads from.
std::vector<Group> groups_of(const Candidates& all,
                             const std::function<bool(const Candidate&, size_t)>& joins) {
  boost::adjacency_list<> edges(all.size());
  for (size_t reader = 0; reader < all.size(); ++reader) {
    for (const size_t producer : all[reader].producers) {
      boost::add_edge(reader, producer, edges);
      if (joins(all[reader], producer)) boost::add_edge(producer, reader, edges);
    }
  }
  std::vector<size_t> numbers(all.size());
  std::vector<Group> groups(boost::strong_components(edges, numbers.data()));
  for (size_t i = 0; i < all.size(); ++i) groups[numbers[i]].push_back(i);
  return groups;
}

double flops_of(const Candidates& all, const Candidate& one) {
  if (!one.survey.multiplies) return 0;
  const double uses = one.op.find("Conv") != std::string::npos ? kUsualPixels : kUsualRows;
  const double flops = one.survey.flops.value_or(one.weights > 0 ? 2 * uses * one.weights : INFINITY);
  const auto dequantises = [&](size_t producer) { return all[producer].op == "DequantizeLinear"; };
  const bool is_integer = one.op.starts_with("QLinear") || one.op.ends_with("Integer") ||
                          std::ranges::count_if(one.producers, dequantises) > 1;
  return is_integer ? kWorthOfAnIntegerFlop * flops : flops;
}

// What the products of a connected part have left once they have paid for its borders.
double gain_of(const Candidates& all, const Group& part) {
  const auto is_outside = [&](size_t other) { return all[other].turn != all[part[0]].turn; };
  double gain = 0;
  std::set<size_t> border;
  for (const size_t member : part) {
    gain += flops_of(all, all[member]);
    std::ranges::copy_if(all[member].producers, std::inserter(border, border.end()), is_outside);
    if (std::ranges::any_of(all[member].readers, is_outside)) border.insert(member);
  }
  for (const size_t producer : border) gain -= kFlopsOfABorder * all[producer].survey.elements;
  return gain;
}

bool is_read(const Candidates& all, const Group& part) {
  const auto is_outside = [&](size_t other) { return all[other].turn != all[part[0]].turn; };
  return std::ranges::any_of(part, [&](size_t member) {
    return all[member].is_output || std::ranges::any_of(all[member].readers, is_outside);
  });
}

// Older versions give a fused node only what its nodes read themselves, and not what their bodies do.
bool passes_implicit_inputs() {
  constexpr int kKnownToFrom = 32;
  return runtime_version >= kKnownToFrom;
}

// In older versions of ONNX Runtime, a node with bodies can be taken only where all that they read is in its
// partition anyway.
bool lacks_operands(const Candidates& all, const Candidate& one) {
  const std::vector<Ort::ConstValueInfo> wanted = one.node.GetImplicitInputs();
  if (wanted.empty() || passes_implicit_inputs()) return false;
  std::set<const OrtValueInfo*> at_hand;
  for (const Candidate& other : all) {
    if (other.turn != one.turn) continue;
    for (const auto& values : {other.node.GetInputs(), other.node.GetOutputs()})
      at_hand.insert(values.begin(), values.end());
  }
  return std::ranges::any_of(wanted, [&](Ort::ConstValueInfo value) { return !at_hand.contains(value); });
}

// Nodes that are bound to each other, and all that lie between them, have one turn.
void take_turns(Candidates& all) {
  const std::vector<Group> groups = groups_of(
      all, [&](const Candidate& reader, size_t producer) { return is_bound_to(all, reader, producer); });
  for (bool is_settled = false; !is_settled;) {
    for (Candidate& candidate : all) candidate.turn = 0;
    for (const Group& group : groups) {
      int turn = 0;
      bool is_ours = true;
      for (const size_t member : group) {
        for (const size_t producer : all[member].producers) turn = std::max(turn, all[producer].turn);
        is_ours &= all[member].survey.is_supported && all[member].has_plain_values;
      }
      if ((turn % 2 == 0) != is_ours) ++turn;
      for (const size_t member : group) all[member].turn = turn;
    }
    is_settled = true;
    for (Candidate& candidate : all) {
      if (candidate.turn % 2 == 0 && lacks_operands(all, candidate))
        is_settled = candidate.survey.is_supported = false;
    }
  }
}

bool has_plain_ports(Ort::ConstGraph graph) {
  const auto is_plain = [](Ort::ConstValueInfo value) { return dtype_of(value).has_value(); };
  return std::ranges::all_of(graph.GetInputs(), is_plain) &&
         std::ranges::all_of(graph.GetOutputs(), is_plain);
}

}  // namespace

std::vector<std::vector<Ort::ConstNode>> claim_partitions(Ort::ConstGraph graph, const Options& options) {
  const bool forbids_cpu = options.forbids_cpu;
  const bool is_in_body = graph.GetParentNode() != nullptr;
  // A node whose body has a partition would have to run on the CPU provider.
  // And a compiled model keeps the bodies of the nodes that it leaves as they were.
  if (is_in_body && (forbids_cpu || options.writes_compiled_model)) return {};
  Candidates all = candidates_of(graph);
  // The session may replace those weights, and only a run of the body itself would show that.
  for (Candidate& one : all)
    one.survey.is_supported &= options.keeps_weights || forbids_cpu || !has_weights_in_a_body(one.node);
  // A whole model has no borders, and may hold sequences.
  const auto can_run = [&](const Candidate& one) {
    return one.survey.is_supported && !lacks_operands(all, one);
  };
  if (!is_in_body && has_plain_ports(graph) && std::ranges::all_of(all, can_run)) {
    const bool is_worthwhile = forbids_cpu || all.size() >= kNodesWorthFusing ||
                               std::ranges::any_of(all, &SurveyedNode::multiplies, &Candidate::survey);
    if (!is_worthwhile || std::ranges::none_of(all, &Candidate::is_output)) return {};
    return {graph.GetNodes()};
  }

  take_turns(all);
  // The connected parts of one turn share a call.
  std::map<int, std::pair<double, std::vector<Ort::ConstNode>>> turns;
  const auto shares_turn = [&](const Candidate& reader, size_t producer) {
    return reader.turn == all[producer].turn;
  };
  for (const Group& part : groups_of(all, shares_turn)) {
    const int turn = all[part[0]].turn;
    const double gain = forbids_cpu ? INFINITY : gain_of(all, part);
    if (turn % 2 != 0 || gain <= 0 || !is_read(all, part)) continue;
    turns[turn].first += gain;
    for (const size_t member : part) turns[turn].second.push_back(all[member].node);
  }
  std::vector<std::vector<Ort::ConstNode>> partitions;
  for (auto& [turn, claim] : turns) {
    if (claim.first > kFlopsOfACall) partitions.push_back(std::move(claim.second));
  }
  return partitions;
}

}  // namespace graph_tune::provider
