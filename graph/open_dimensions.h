// Solves for a model's open dimensions while its graph is built. Each starts as a symbol of its own. The
// builder reports what must be equal and what is bounded, and each dimension becomes a symbol with a narrower
// range, a formula of the others, or a constant.
//
// Dimensions are related only where every sample bears that out: some exporters give unrelated ones one name,
// and others give related ones none.
#pragma once

#include <optional>
#include <set>

#include "graph/symbols.h"

namespace graph_tune {

class OpenDimensions {
 public:
  OpenDimensions() = default;
  // Unless it `specialises` for speed, it takes for granted only what one graph for all shapes needs.
  OpenDimensions(const OpenShapes& open, bool specialises)
      : samples_(open.samples.size()), typical_(open.typical()), specialises_(specialises) {}

  // Numbers the symbol, from 1 on. `values` are its extents in the samples.
  Extent add(Symbol symbol, const Shape& values);
  int count() const { return static_cast<int>(solution_.size()); }
  bool specialises() const { return specialises_; }
  Shape sampled(const Extent& extent) const;

  // These three ignore extents that depend on data.

  // The extents were meant to be equal. That is not required of every run if a broadcast also takes a 1, or
  // if they meet in a branch.
  void equate(const Extent& a, const Extent& b, bool is_required);
  // Every run needs the condition, and else fails with the message. Returns false if no run can meet it.
  bool bound(const Condition& condition, const std::string& message);
  // Gives the extent's symbols their sampled values, where all samples agree.
  void fix(const Extent& extent);

  // Assumes the typical sample's answer. Nothing if the condition depends on data.
  std::optional<bool> decide(const Condition& condition);

  // Counts the changes of the solution.
  int revision() const { return revision_; }
  // Replaces each dimension by what it has become. It is valid until the next change.
  Substitution solution() const;
  // The bounds of the dimensions that were replaced by others, as far as the solution does not imply them.
  std::vector<op::Control> leftover_bounds() const;
  // What decide() has assumed. Shapes that break one of these need another graph.
  std::vector<Condition> assumptions() const;

 private:
  bool is_open(const Extent& extent) const;
  void replace(const Symbol& symbol, const Extent& by);
  void eliminate(const Symbol& symbol, const Extent& by);

  std::vector<SymbolValues> samples_;
  size_t typical_ = 0;
  bool specialises_ = true;
  std::map<int, Extent> solution_;  // by the symbols' numbers
  int revision_ = 0;
  std::set<uint64_t> applied_bounds_;  // by the fingerprints of their margins
  std::vector<op::Control> eliminated_bounds_;
  std::vector<Condition> assumptions_;
};

}  // namespace graph_tune
