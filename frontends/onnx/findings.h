// Collects everything unsupported in a model, so that one message can name it all.
#pragma once

#include "frontends/onnx/model.h"

namespace graph_tune::onnx_import {

class Findings {
 public:
  // `what` is a phrase such as `operator NonZero`, and `where` names one place that needs it.
  void add(const std::string& what, const std::string& where);
  void add_operator(const NodeDef& node);

  // Of places.
  int64_t count() const {
    int64_t sum = 0;
    for (const auto& [what, places] : places_) sum += places.count;
    return sum;
  }
  bool empty() const { return places_.empty(); }
  // Plain words on a quantised or already optimised model come first.
  std::vector<std::string> phrases() const;

 private:
  struct Places {
    std::string first;
    int64_t count = 0;
  };
  std::map<std::string, Places> places_;
  bool quantised_ = false;
  bool optimised_ = false;
};

}  // namespace graph_tune::onnx_import
