// A model with open dimensions, compiled once for all shapes, at its first run.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph_tune/declared_tensor.h"
#include "graph_tune/network.h"

namespace graph_tune {

struct DynamicOptions {
  // Each is for a range or for one set of shapes, and is compiled at once. Other shapes borrow from the
  // nearest.
  std::vector<ConfigFile> configs;
  int threads = 0;     // 0 for the first config's count, or without one the physical cores
  int cache_size = 8;  // specialisations that are kept; the least recently used goes first
  Warn warn;
  bool winograd = true;  // false is --no-winograd: a config with an inexact step is refused
  // Asked now and then inside a Loop. Once it returns true, the run throws Interrupted.
  std::function<bool()> cancelled;
  bool borrows_threads = false;  // it starts none, and has only those that a Host lends
  bool compiles_ahead = false;   // for usual extents where it can, rather than for those of the first run
  // For the random operators that have none. Without it, each network draws other numbers.
  std::optional<uint32_t> seed;
  // A folder to record the requests in. A failure to do so only gives a warning.
  std::filesystem::path record;
  // A recording that has been tuned. Those of its configs that are for this model join `configs`.
  std::filesystem::path config_folder;
  std::string padding;  // as in LoadOptions
};

// What a program that has threads and memory of its own lends to one run. Either may be empty.
struct Host {
  // Calls `work` `count` times, on as many threads as are free, and returns when all calls have.
  std::function<void(int count, const std::function<void()>& work)> lend_threads;
  // Memory for the output with this number, or null to leave that to the network. It may be an input's,
  // at the cost of a copy. It may be called on a thread that was lent.
  std::function<void*(size_t output, const Shape& shape)> allocate;
};

// A further specialisation is compiled only for inputs that differ from the first in a rank, in which of
// their dimensions are equal, or in an extent that the model needs fixed. All share the threads, and the
// packed weights that come out equal. Any thread may call any member, and runs go on side by side.
class DynamicNetwork {
 public:
  // Both throw InputError or UnsupportedError. A model without open dimensions is compiled at once.
  static DynamicNetwork load(const std::filesystem::path& path, const DynamicOptions& options = {});
  static DynamicNetwork from_bytes(std::string_view onnx, const DynamicOptions& options = {});

  const std::vector<DeclaredTensor>& inputs() const;
  const std::vector<DeclaredTensor>& outputs() const;

  const ModelMetadata& metadata() const;

  // An input that has an initializer may be given too. Throws as Model::load() and Network::run() do.
  NamedTensors run(const NamedTensors& inputs, const Host& host = {});

  // Of each specialisation, the latest first, with -1 where it takes any extent.
  std::vector<NamedShapes> cached_shapes() const;
  // Of all of them together, with what they share counted once.
  size_t weights_bytes() const;

 private:
  class State;
  explicit DynamicNetwork(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace graph_tune
