#include "provider/claims.h"

#include <cmath>
#include <map>
#include <set>

#include "graph_tune/survey.h"
#include "provider/onnx_writer.h"

namespace graph_tune::provider {
namespace {

// What a partition costs, in flops of the products that must pay for it: a call, and for each element at its
// border a transform, and a fusion of ONNX Runtime's that is lost.
constexpr double kFlopsOfACall = 1e5;
constexpr double kFlopsOfABorder = 24;
constexpr size_t kNodesWorthFusing = 3;

struct Candidate {
  Ort::ConstNode node;
  SurveyedNode survey;
  std::vector<size_t> producers;
  bool has_plain_values = true;  // each is a tensor that could cross a border
  int turn = 0;                  // even for ours and odd for ONNX Runtime's, and no less than any producer's
};

// By an earlier provider, or by this one in a body.
bool is_taken(Ort::ConstNode node) {
  return !node.GetEpName().empty() ||
         std::ranges::any_of(node.GetSubgraphs(), [](const Ort::AttrNameSubgraph& body) {
           return std::ranges::any_of(body.sub_graph.GetNodes(), is_taken);
         });
}

// ONNX Runtime lists the nodes in an order in which they can run.
std::vector<Candidate> candidates_of(Ort::ConstGraph graph, const std::string& onnx) {
  std::map<std::string, SurveyedNode> surveys;
  for (const SurveyedNode& node : survey(onnx)) {
    for (const std::string& output : node.outputs) surveys[output] = node;
  }
  std::map<std::string, size_t> producers;
  std::vector<Candidate> all;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    Candidate candidate{node, {.is_supported = false}};
    for (const Ort::ConstValueInfo& value : operands_of(node)) {
      if (const auto found = producers.find(value.GetName()); found != producers.end())
        candidate.producers.push_back(found->second);
      candidate.has_plain_values &= dtype_of(value).has_value();
    }
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
      if (value == nullptr) continue;
      producers[value.GetName()] = all.size();
      candidate.survey = surveys.at(value.GetName());
      candidate.has_plain_values &= dtype_of(value).has_value();
    }
    candidate.survey.is_supported &= !is_taken(node);
    all.push_back(std::move(candidate));
  }
  return all;
}

bool should_win(const std::vector<Candidate>& all, int turn) {
  double flops = 0;
  std::set<size_t> border;
  for (const Candidate& candidate : all) {
    if (candidate.turn == turn && candidate.survey.multiplies)
      flops += candidate.survey.flops.value_or(INFINITY);
    for (const size_t producer : candidate.producers) {
      if ((candidate.turn == turn) != (all[producer].turn == turn)) border.insert(producer);
    }
  }
  double cost = kFlopsOfACall;
  for (const size_t producer : border) cost += kFlopsOfABorder * all[producer].survey.elements;
  return flops > cost;
}

// A fused node is given only what its nodes read themselves. So one with bodies can be taken only where all
// that those read is in its partition anyway.
bool lacks_operands(const std::vector<Candidate>& all, const Candidate& one) {
  const std::vector<Ort::ConstValueInfo> wanted = one.node.GetImplicitInputs();
  if (wanted.empty()) return false;
  std::set<const OrtValueInfo*> at_hand;
  for (const Candidate& other : all) {
    if (other.turn != one.turn) continue;
    for (const auto& values : {other.node.GetInputs(), other.node.GetOutputs()})
      at_hand.insert(values.begin(), values.end());
  }
  return std::ranges::any_of(wanted, [&](Ort::ConstValueInfo value) {
    return !value.IsConstantInitializer() && !at_hand.contains(value);
  });
}

void take_turns(std::vector<Candidate>& all) {
  for (bool is_settled = false; !is_settled;) {
    for (Candidate& candidate : all) {
      candidate.turn = 0;
      for (const size_t producer : candidate.producers)
        candidate.turn = std::max(candidate.turn, all[producer].turn);
      if ((candidate.turn % 2 == 0) != (candidate.survey.is_supported && candidate.has_plain_values))
        ++candidate.turn;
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

std::vector<std::vector<Ort::ConstNode>> claim_partitions(Ort::ConstGraph graph) {
  const std::optional<std::string> onnx = to_onnx(graph, graph.GetOutputs());
  if (!onnx) return {};
  std::vector<Candidate> all = candidates_of(graph, *onnx);
  // A whole model has no borders, and may hold sequences.
  const auto can_run = [&](const Candidate& one) {
    return one.survey.is_supported && !lacks_operands(all, one);
  };
  if (graph.GetParentNode() == nullptr && has_plain_ports(graph) && std::ranges::all_of(all, can_run)) {
    if (all.size() < kNodesWorthFusing &&
        std::ranges::none_of(all, &SurveyedNode::multiplies, &Candidate::survey))
      return {};
    return {graph.GetNodes()};
  }

  take_turns(all);
  std::map<int, std::vector<Ort::ConstNode>> turns;
  for (const Candidate& candidate : all) {
    if (candidate.turn % 2 == 0) turns[candidate.turn].push_back(candidate.node);
  }
  std::vector<std::vector<Ort::ConstNode>> partitions;
  for (auto& [turn, nodes] : turns) {
    if (should_win(all, turn)) partitions.push_back(std::move(nodes));
  }
  return partitions;
}

}  // namespace graph_tune::provider
