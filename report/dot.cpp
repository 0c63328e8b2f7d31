#include "report/dot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "report/colours.h"
#include "report/columns.h"
#include "report/printable.h"

namespace graph_tune {
namespace {

constexpr std::string_view kPreamble = R"(digraph network {
  graph [ranksep=0.2, nodesep=0.12, pad=0.1, bgcolor=transparent, nslimit=8];
  node [shape=box, style="filled,rounded", fontname="Helvetica,Arial,sans-serif", fontsize=10, fontcolor="#14202b",
        width=0.2, height=0.2, margin="0.06,0.03"];
  edge [color="#97a1ad", arrowsize=0.45];
)";

// The end of a name, as the inside of a string. Graphviz gives meaning to backslashes and to HTML's
// entities, and wants UTF-8.
std::string literal(const std::string& name, size_t most_bytes) {
  const std::string tail = name.size() > most_bytes ? "..." + name.substr(name.size() - most_bytes) : name;
  const std::string json =
      nlohmann::json(printable(tail)).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::string text;
  for (const char c : std::string_view(json).substr(1, json.size() - 2))
    text += c == '&' ? "&amp;" : std::string(1, c);
  return text;
}

// "conv 1x3x96x96 o32 k3x3 s2x2 | pool ..." becomes "conv 3x3/2", and a line for each further stage.
std::string brief(const std::string& computation) {
  std::istringstream words(computation);
  std::string text;
  words >> text;
  for (std::string word; words >> word;) {
    if (word == "|" && words >> word) {
      text += "\\n" + word;
    } else if (word == "norm" || word == "softmax") {
      text += " " + word;
    } else if (word[0] == 'k') {
      text += " " + word.substr(1);
    } else if (word[0] == 's' && word[1] != '1') {
      text += "/" + word.substr(1, word.find('x') - 1);
    } else if (word[0] == 'g') {
      text += " g";
    }
  }
  return text;
}

class Drawing {
 public:
  Drawing(const Explanation& explanation, bool folded)
      : nodes_(explanation.nodes),
        steps_(explanation.steps),
        folded_(folded),
        column_of_(folded ? columns_of(nodes_) : std::vector<int>(nodes_.size())) {
    for (const ExplainedStep& step : steps_) slowest_ms_ = std::max(slowest_ms_, step.ms);
  }

  std::string text() {
    for (int i = 0; i < nodes_.size(); ++i) {
      columns_[column_of_[i]] += fmt::format("    n{0} [id=n{0}, {1}];\n", i, looks(nodes_[i]));
      for (const int input : nodes_[i].inputs) add_edge(input, i);
    }
    std::string text(kPreamble);
    for (const auto& [column, body] : columns_) {
      text += fmt::format("  subgraph cluster_{} {{\n    peripheries=0;\n{}  }}\n", column, body);
    }
    return text + "}\n";
  }

 private:
  std::string label(const ExplainedNode& node) const {
    std::string text = node.kind;
    if (node.kind == "kernel") text = brief(steps_[node.step].title);
    if (node.step >= 0) {
      const ExplainedStep& step = steps_[node.step];
      text += fmt::format("\\n{:.{}f} ms{}", step.ms, step.ms < 0.1 ? 3 : 2, step.is_exact ? "" : " ≈");
    }
    if (!folded_) return fmt::format("{}\\n{}\\n{}", literal(node.name, 200), text, node.layout);
    return node.kind == "input" || node.kind == "output" ? literal(node.name, 14) : text;
  }

  std::string looks(const ExplainedNode& node) const {
    const Paint paint = palette_.paint_of(node);
    const double strength = node.step < 0 ? 0 : 0.12 + 0.88 * steps_[node.step].ms / slowest_ms_;
    std::string shape = R"(style="filled,dotted")";  // a view or a constant, which costs nothing
    if (node.kind == "kernel") {
      shape = "penwidth=1";
    } else if (node.step >= 0) {
      shape = "style=filled, penwidth=2";
    } else if (node.kind == "concat") {
      shape = "penwidth=2.5";
    } else if (node.kind == "input" || node.kind == "output") {
      shape = "shape=ellipse, penwidth=1.5";
    }
    return fmt::format(R"(label="{}", color="{}", fillcolor="{}", {})", label(node), paint.hex(),
                       paint.hex(strength), shape);
  }

  void add_edge(int from, int to) {
    const int column = column_of_[to];
    const std::string tail = column_of_[from] == column ? fmt::format("n{}", from) : carry(from, column);
    const std::string in_place =
        fmt::format(R"( [color="{}", penwidth=2.5, arrowhead=none])", palette_.paint_of(nodes_[to]).hex());
    columns_[column] +=
        fmt::format("    {} -> n{}{};\n", tail, to, nodes_[from].concat == to ? in_place : "");
  }

  // A tensor leaves its column and enters another through two circles of one number. Returns the second.
  std::string carry(int from, int column) {
    const auto [entry, is_new] = carried_.try_emplace(from, carried_.size() + 1);
    const auto circle = [&, number = entry->second](int in) {
      std::string id = fmt::format("c{}_{}", number, in);
      if (circles_.insert(id).second) {
        columns_[in] += fmt::format(
            R"(    {} [label="{}", shape=circle, fixedsize=true, width=0.24, fontsize=9, color="#97a1ad", fillcolor=white];)"
            "\n",
            id, number);
      }
      return id;
    };
    if (is_new) {
      const std::string exit = circle(column_of_[from]);
      columns_[column_of_[from]] += fmt::format("    n{} -> {};\n", from, exit);
    }
    return circle(column);
  }

  const std::vector<ExplainedNode>& nodes_;
  Palette palette_{nodes_};
  const std::vector<ExplainedStep>& steps_;
  bool folded_;
  std::vector<int> column_of_;
  double slowest_ms_ = 1e-9;
  std::map<int, std::string> columns_;
  std::map<int, size_t> carried_;
  std::set<std::string> circles_;
};

}  // namespace

std::string to_dot(const Explanation& explanation) { return Drawing(explanation, false).text(); }
std::string folded_dot(const Explanation& explanation) { return Drawing(explanation, true).text(); }

}  // namespace graph_tune
