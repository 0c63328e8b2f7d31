// What stands behind a Network, for the rest of driver/.
#pragma once

#include <mutex>

#include "compiler/executable.h"
#include "driver/planning/planning.h"
#include "graph_tune/network.h"

namespace graph_tune {

// A plan compiled in this process, or a library.
struct Network::Impl {
  virtual ~Impl() = default;
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) = 0;
  virtual std::vector<Tensor> evaluate(std::span<const Tensor> inputs) = 0;
  virtual Profile profile(std::span<const Tensor> inputs, int repeat) = 0;
  virtual MemoryUse memory() const = 0;
  virtual void dump_code(const std::filesystem::path& folder, const std::string& format) const = 0;

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> open_inputs;  // with -1 where they take any extent
  bool ports_vary = false;
  int threads = 1;

  // A request outside these ranges runs on the float32 network, which is made when the first one comes.
  std::vector<InputRange> input_ranges;
  std::function<Network()> make_float32;
  std::once_flag has_float32;
  std::optional<Network> float32;
};

// All but its time.
StepProfile describe(const Step& step);

std::unique_ptr<Network::Impl> network_of(const PlannedNetwork& planned, const Target& target);

}  // namespace graph_tune
