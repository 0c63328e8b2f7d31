// ONNX Runtime sessions that the provider opens for itself.
#pragma once

#include <span>
#include <string>

#include "provider/ort.h"

namespace graph_tune::provider {

// For a session that logs nothing, and whose threads sleep between its runs. 0 threads are all cores.
Ort::SessionOptions quiet_options(int threads);

// Runs a model on ONNX Runtime's CPU provider. Threads may run it at once.
class InnerSession {
 public:
  InnerSession(const std::string& onnx, int threads);

  // Both are in the model's order.
  std::vector<Ort::Value> run(std::span<const OrtValue* const> inputs);

 private:
  Ort::Env environment_;
  Ort::Session session_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace graph_tune::provider
