// A model compiled for this machine: run it, time it, profile it.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph_tune/machine.h"
#include "graph_tune/model.h"

namespace graph_tune {

// The text of a best-config file. Empty text stands for no config: schedules are then chosen by estimate.
struct ConfigFile {
  std::string text;
  std::string name = "config";  // for messages

  static ConfigFile read(const std::filesystem::path& path);
  // The shapes that it was tuned for; of several, the typical ones.
  NamedShapes input_shapes() const;
};

struct NetworkOptions {
  ConfigFile config;
  Machine machine;
  bool winograd = true;  // false is --no-winograd: a config with an inexact step is refused
  Warn warn;
};

// Of whole inferences, from the caller's inputs to its outputs.
struct Latency {
  int runs = 0;
  double median_ms = 0;
  double mean_ms = 0;
  double std_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  double p10_ms = 0;
  double p90_ms = 0;
};

struct StepProfile {
  std::string name;         // of the tensor that it writes
  std::string kind;         // "kernel", "transform" or "copy"
  std::string computation;  // "conv 1x64x56x56 o64 k3x3 s1x1"
  std::string layouts;      // "NHWC>NCHW8c"
  std::string schedule;
  bool is_plain = false;  // plain C++, not generated code
  double ms = 0;
  double flops = 0;      // by the definition, so an inexact step can pass the peak
  double bytes = 0;      // of operands and result
  bool is_exact = true;  // each sum is made of its own products
  std::string title;     // `computation` in a user's words: "layer norm 1x128x384", "transform 1x64x56x56"
};

struct Profile {
  std::vector<StepProfile> steps;
  // Measured here, on the network's threads.
  double peak_gflops = 0;
  double bandwidth_gbs = 0;
};

struct MemoryUse {
  size_t arena_bytes = 0;
  size_t live_bytes = 0;  // the most that is alive at once
  size_t weights_bytes = 0;
};

// Keeps packed weights only, so the model may be dropped. Threads may run it at once, unless it is a library.
class Network {
 public:
  explicit Network(const Model& model, const NetworkOptions& options = {});
  Network(Network&&) noexcept;
  Network& operator=(Network&&) noexcept;
  ~Network();

  // As the model has them.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  int threads() const;
  MemoryUse memory() const;

  // Takes any extents where the model or its config keeps them open. Throws InputError on an input that is
  // missing, unknown or of the wrong type, or an index out of range.
  NamedTensors run(const NamedTensors& inputs);
  // Row-major buffers as inputs() and outputs() describe them, which must not overlap. At fixed shapes it
  // allocates nothing.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs);

  // Times `repeat` runs after a warm-up; with 0, as many as fit in a second. `outputs` receives the last's.
  Latency time(const NamedTensors& inputs, int repeat = 0, NamedTensors* outputs = nullptr);
  // Each step's median time over `repeat` runs. Throws InputError for a library, which has no step names.
  Profile profile(const NamedTensors& inputs, int repeat);
  // Writes each kernel to `folder` in one format, "ll" or "asm", and steps.txt, which says who calls them.
  void dump_code(const std::filesystem::path& folder, const std::string& format) const;

  struct Impl;  // not part of the API
  explicit Network(std::unique_ptr<Impl> impl);

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace graph_tune
