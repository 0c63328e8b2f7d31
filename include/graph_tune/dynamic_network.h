// A model with open dimensions, compiled for each set of input shapes when that is first seen.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "graph_tune/declared_tensor.h"
#include "graph_tune/network.h"

namespace graph_tune {

struct DynamicOptions {
  // Each for one set of shapes, which is compiled at once. Other shapes borrow from the nearest.
  std::vector<ConfigFile> configs;
  int threads = 0;     // 0 for the first config's count, or without one the physical cores
  int cache_size = 8;  // sets of shapes that stay compiled; the one that ran longest ago goes first
  Warn warn;
  bool winograd = true;  // false is --no-winograd: a config with an inexact step is refused
};

// All shapes share the threads, and the packed weights that come out equal. Any thread may call any member,
// and runs take turns.
class DynamicNetwork {
 public:
  // Both throw InputError or UnsupportedError. A model without open dimensions is compiled at once.
  static DynamicNetwork load(const std::filesystem::path& path, const DynamicOptions& options = {});
  static DynamicNetwork from_bytes(std::string_view onnx, const DynamicOptions& options = {});

  const std::vector<DeclaredTensor>& inputs() const;
  const std::vector<DeclaredTensor>& outputs() const;

  // An input that has an initializer may be given too. Throws as Model::load() and Network::run() do.
  NamedTensors run(const NamedTensors& inputs);

  // The latest first.
  std::vector<NamedShapes> cached_shapes() const;
  // Of all of them together, with what they share counted once.
  size_t weights_bytes() const;

 private:
  class State;
  explicit DynamicNetwork(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace graph_tune
