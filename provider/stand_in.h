// Most of a start through ONNX Runtime is its own parsing and optimising. For a file that graph_tune wholly
// supports, enable() therefore gives it a stand-in: a model with the same inputs, outputs and metadata, and
// one EPContext node. The provider then runs the file in that node's place.
//
// The stand-in names no file. It means something only on the thread that has prepared it, until that has made
// its session.
#pragma once

#include "driver/running/held_model.h"
#include "provider/ort.h"

namespace graph_tune::provider {

constexpr const char* kContextOperator = "EPContext";
constexpr const char* kContextDomain = "com.microsoft";

// The model that an EPContext node stands for.
struct StandIn {
  HeldModel model;
  std::string random_nodes;  // for seed_for()
};

// The bytes of the stand-in, or none if the model should go to ONNX Runtime as it is. They last until the
// thread's next call. An empty path only forgets the last.
std::string_view prepare_stand_in(const std::filesystem::path& path);

// Whether the graph is the stand-in that this thread has prepared.
bool is_stand_in(Ort::ConstGraph graph);
StandIn take_stand_in();

}  // namespace graph_tune::provider
