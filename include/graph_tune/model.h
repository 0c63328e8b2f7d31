// An ONNX model, imported and optimised: what is tuned, compiled and run.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph_tune/error.h"
#include "graph_tune/tensor.h"

namespace graph_tune {

// Receives notices and warnings, one sentence at a time. An empty function drops them.
using Warn = std::function<void(const std::string& message)>;

// A model's input or output.
struct TensorInfo {
  std::string name;
  TensorType type;
};

using NamedTensors = std::map<std::string, Tensor>;
using NamedShapes = std::map<std::string, Shape>;

struct LoadOptions {
  NamedShapes input_shapes;             // fixes the open dimensions of these inputs
  std::map<std::string, int64_t> dims;  // fixes open dimensions by their names
  NamedShapes given_shapes;  // of tensors at hand, or a config's: fixes what the two above leave open
  Warn warn;
  // Either of these keeps dimensions open: the least and the greatest extent by name, or several sets of
  // shapes.
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  std::vector<NamedShapes> samples;
  // Of a model that is only partly supported, loads those parts, so that their kernels can be tuned.
  bool supported_parts = false;
  // How often a program's requests have each set of shapes. It takes the place of `samples`, and every
  // dimension then stays open, unless `input_shapes` or `dims` is given.
  std::map<NamedShapes, double> usage;
  // An input of the shape [batch, length], such as "attention_mask". Nobody reads the outputs where it is 0,
  // so they are zeros there, and those tokens are not computed. A model without that input is not affected.
  std::string padding;
};

// Read "images:[1,3,640,640] mask:[1,128]", "batch=8" and "length=8:512". Throw InputError.
NamedShapes parse_input_shapes(std::string_view text);
std::pair<std::string, int64_t> parse_dim(std::string_view text);
std::pair<std::string, std::pair<int64_t, int64_t>> parse_dim_range(std::string_view text);

// Immutable; copies share their data.
class Model {
 public:
  // Both throw InputError or UnsupportedError. Bytes cannot refer to external data.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  static Model from_bytes(std::string_view onnx, const LoadOptions& options = {});

  // The path that it was loaded from, or "model".
  const std::string& name() const;
  // Those that were read: its own, and its external data.
  const std::vector<std::filesystem::path>& files() const;
  // Where dimensions are open, these are for typical ones. An extent that depends on data is -1.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;

  struct Impl;  // not part of the API
  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

// NumPy's .npz files, compressed or not. Saving replaces the file in one step.
NamedTensors load_npz(const std::filesystem::path& path);
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors);

enum class FillMode : uint8_t { kRandom, kZeros, kOnes };

// A tensor for each of `inputs`: the given one, or else one that is filled. Random floats are standard
// normal, and random integers 0 or 1. Throws InputError on a given tensor of an unknown name or the wrong
// type.
NamedTensors fill_inputs(const std::vector<TensorInfo>& inputs, NamedTensors given = {},
                         FillMode mode = FillMode::kRandom, uint64_t seed = 0);

}  // namespace graph_tune
