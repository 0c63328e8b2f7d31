// Runs the passes, and checks what they promise for any graph.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/views.h"
#include "graph/reference.h"

namespace graph_tune {

inline void expect_tidy(const Graph& graph) {
  const std::vector<int> uses = passes::count_uses(graph);
  std::set<std::string> names;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    EXPECT_TRUE(!node.name.empty() && names.insert(node.name).second) << node.name;
    if (node.as<op::Input>()) continue;
    EXPECT_GT(uses[id], 0) << node.name;
    if (node.as<op::Constant>()) continue;
    EXPECT_FALSE(node.as<op::Split>() || node.as<op::Tuple>() || node.as<op::Project>()) << node.name;
    EXPECT_FALSE(node.type.is_empty()) << node.name;
    const auto varies = [&](NodeId input) { return !graph[input].as<op::Constant>(); };
    EXPECT_TRUE(passes::is_broadcast(node) || std::ranges::any_of(node.inputs, varies)) << node.name;
  }
}

inline Graph checked_optimise(const Graph& graph) {
  Graph optimised = optimise(graph);
  expect_tidy(optimised);
  std::vector<Tensor> inputs;
  for (const Port& input : graph.inputs) inputs.push_back(random_tensor(graph[input.node].type, input.node));
  const std::vector<Tensor> expected = evaluate(graph, inputs);
  const std::vector<Tensor> actual = evaluate(optimised, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(optimised.outputs.at(i).name, graph.outputs[i].name);
    EXPECT_LT(relative_error(actual.at(i), expected[i]), 2e-4) << "output " << i;
  }
  return optimised;
}

}  // namespace graph_tune
