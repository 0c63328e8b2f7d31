// Reads ONNX models into graphs of primitives. Nothing else knows the format.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/symbols.h"
#include "graph_tune/declared_tensor.h"
#include "graph_tune/survey.h"
#include "support/shared_bytes.h"

namespace graph_tune {

namespace onnx_import {
struct ModelDef;
}

// What fixes a model's open dimensions. An open batch that none of these fixes is 1, with a notice.
struct ImportOptions {
  std::map<std::string, Shape> input_shapes;  // by input name (--input-shapes); an unknown name is an error
  std::map<std::string, int64_t> dims;        // by dimension name (--dim); likewise
  // The shapes of the tensors that will be fed (or that a config remembers), by input name. They fix only
  // what is still open, and other names are ignored: the caller checks the tensors against the graph. An
  // input that has an initializer is a constant, unless it is named here or above.
  std::map<std::string, Shape> given_shapes;
  std::function<void(const std::string&)> notice;  // may be empty
  std::optional<int64_t> max_folded_bytes;         // in place of the limit in graph/builder.h
  OpenShapes open;                                 // if it has samples, it takes the place of the first three
  bool supported_parts = false;  // imports those, side by side, in place of refusing the model
  // Whether a graph with open dimensions may be made faster by taking for granted what its samples show, such
  // as that two extents which broadcast are equal. It then refuses some shapes that the model takes.
  bool specialises = true;
  // Gets the conditions on the open dimensions that the graph needs and the model does not, such as that an
  // axis which a Squeeze keeps is not 1. Shapes that break one need another import. May be empty.
  std::function<void(const Condition&)> assumed;
  // Whether schedules are chosen for extents that are usual for such inputs, and not for those of the
  // samples. The sample of a session is only its first request, which may be a warm-up.
  bool guesses_typical_extents = false;
};

// The graph is not optimised. Its ports are the model's, in order, without the inputs that are
// constants. Throws InputError for a bad file or option and UnsupportedError for a valid model that needs
// something we lack. Both messages start with the file's name.
Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});
// `name` stands for the file in messages. Such a model can have no external data.
Graph import_onnx_bytes(std::string_view bytes, const std::string& name, const ImportOptions& options = {});

// A model's files are known by their locations: "" for its own, and for external data as the model names it.
using ModelBytes = std::map<std::string, SharedBytes>;
using FileStamps = std::map<std::string, std::string>;  // each as stamp_of() gives it
// Throws InputError if it is missing, or does not lie where external data may.
std::filesystem::path locate_file(const std::string& location, const std::filesystem::path& model);

// A model that is parsed once, and imported under many shapes. Its members throw as import_onnx() does.
class OnnxSource {
 public:
  static OnnxSource read(const std::filesystem::path& path);
  static OnnxSource parse(std::string_view bytes, const std::string& name);
  // Weights in external data stay where they are, if they can be read there.
  static OnnxSource parse(const ModelBytes& bytes, const std::string& name);

  std::vector<DeclaredTensor> inputs() const;
  std::vector<DeclaredTensor> optional_inputs() const;  // those with an initializer
  std::vector<DeclaredTensor> outputs() const;
  // All that were read: the model's, and those of its external data.
  std::vector<std::filesystem::path> files() const;
  // From before they were read.
  FileStamps stamps() const;
  // Equal for files that differ only in their learned values.
  const std::string& fingerprint() const { return fingerprint_; }
  const std::string& name() const { return name_; }
  const ModelMetadata& metadata() const;
  // The input at whose zeros nobody reads the outputs, if the user has named one. import() ignores it.
  const std::string& padding() const { return padding_; }
  OnnxSource with_padding(std::string input) const {
    OnnxSource source = *this;
    source.padding_ = std::move(input);
    return source;
  }
  std::vector<SurveyedNode> survey(const ImportOptions& options) const;

  // A quick test that reads no weight. The external data of a model that fails it is read only on demand.
  bool has_only_known_operators() const;
  // Finds what is unsupported whatever the shapes.
  void require_support() const;
  Graph import(const ImportOptions& options) const;
  // What the options leave open, given ranges for some dimensions, or several sets of shapes.
  OpenShapes open_shapes(const ImportOptions& options,
                         const std::map<std::string, std::pair<int64_t, int64_t>>& ranges,
                         const std::vector<std::map<std::string, Shape>>& samples) const;

 private:
  OnnxSource(const std::function<onnx_import::ModelDef()>& parse, std::string name);

  std::string name_;
  std::shared_ptr<const onnx_import::ModelDef> model_;
  std::string fingerprint_;
  std::string padding_;
};

// An input or output as the file declares it.
struct DeclaredPort {
  std::string name;
  std::string type;  // "float32[batch,3,224,224]"; "?" is an open dimension without a name
};

struct OnnxDescription {
  std::string producer;
  int64_t opset = 0;
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  std::map<std::string, int64_t> operator_counts;  // of the main graph
  std::vector<std::string> unsupported;            // one phrase for each thing that we lack
  std::string open_dimensions;                     // which flag to pass, if shapes are still open
  std::optional<Graph> graph;                      // when neither of the two above is in the way
};

// Throws InputError for a bad file or option, but never UnsupportedError. Open dimensions are tried at a few
// extents, to find what only shows with shapes.
OnnxDescription describe_onnx(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace graph_tune
