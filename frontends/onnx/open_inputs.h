// Gives symbols to the dimensions that stay open, and refines them by what lowering the model shows.
#pragma once

#include "frontends/onnx.h"
#include "frontends/onnx/lowering.h"

namespace graph_tune::onnx_import {

// What `ranges` and `samples` leave open, beside the other options. A range becomes a few samples. A batch
// that nothing fixes stays open too. Throws InputError.
OpenShapes open_shapes_of(const std::vector<PortDef>& inputs, const ImportOptions& options,
                          const std::map<std::string, std::pair<int64_t, int64_t>>& ranges,
                          const std::vector<std::map<std::string, Shape>>& samples);

// Dimensions are related only where every sample bears that out: some exporters give unrelated ones one name,
// and others give related ones none.
class OpenInputs {
 public:
  // Throws InputError if the shapes are not those of the inputs.
  OpenInputs(const std::vector<PortDef>& inputs, const ImportOptions& options);

  const std::vector<std::optional<Extents>>& shapes() const { return shapes_; }
  Specialisation specialisation() const;

  // Keeps what a lowering has assumed. What is learned from it holds only under that, so it stays in force
  // even where later lowerings take it for a fact.
  void note_assumptions(const Lowered& lowered);
  const std::vector<Condition>& assumptions() const { return assumptions_; }

  // Narrows ranges, unites dimensions that had to match, and fixes those that had to be fixed. Returns
  // whether anything changed.
  bool learn(const Lowered& lowered);

 private:
  bool is_kept(int number) const;
  bool is_open(const Extent& extent) const;
  Shape sampled(const Extent& extent) const;
  void replace(int number, const Extent& by);
  Extent current(const Extent& extent) const;
  bool narrow(const op::Control& requirement);

  std::vector<std::optional<Extents>> shapes_;
  std::vector<SymbolValues> samples_;
  size_t typical_;
  bool specialises_;  // as in ImportOptions
  std::vector<Condition> assumptions_;
  int last_number_ = 0;
  std::map<int, Extent> meanings_;  // what each symbol has become
};

}  // namespace graph_tune::onnx_import
