// An ONNX file as plain structs, so that only the two files that fill them need protobuf.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph_tune/declared_tensor.h"
#include "graph_tune/tensor.h"
#include "support/shared_bytes.h"

namespace graph_tune::onnx_import {

inline constexpr int64_t kNewestOpset = 28;
inline constexpr int64_t kMaxNodes = 1'000'000;  // with every function call expanded
inline constexpr int kMaxNesting = 30;           // of function calls and branches

// The codes of TensorProto.DataType that we can read. A file may hold any other.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kUint4 = 21,
  kInt4 = 22,
};

inline bool is_nibble(ElementType type) { return type == ElementType::kUint4 || type == ElementType::kInt4; }

std::string name_of(ElementType type);
std::optional<DType> dtype_of(ElementType type);

// A tensor whose size has been checked against its data, which is only decoded on demand.
struct StoredTensor {
  ElementType type = ElementType::kUndefined;
  Shape shape;
  // Gives the values in the nearest DType. Empty for a type that we cannot read.
  std::function<Tensor()> load;
};

struct GraphDef;

struct Attribute {
  std::string name;
  std::string reference;  // inside a function: the call's attribute that gives the value
  // Empty for the kinds that no supported operator takes.
  std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
               std::vector<std::string>, StoredTensor, std::shared_ptr<GraphDef>>
      value;
};

struct NodeDef {
  std::string name;
  std::string domain;  // empty for the standard one
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;  // an empty name is an optional input or output left out
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct Dimension {
  std::optional<int64_t> extent;
  std::string name;
};

struct PortDef {
  std::string name;
  std::string kind;  // "sequence", "map", ...; empty for a tensor
  ElementType type = ElementType::kUndefined;
  std::optional<std::vector<Dimension>> shape;
};

struct Initializer {
  std::string name;
  StoredTensor tensor;
  bool sparse = false;
};

struct GraphDef {
  std::vector<PortDef> inputs;           // without those that have an initializer
  std::vector<PortDef> optional_inputs;  // those others, where the caller may give another value
  std::vector<PortDef> outputs;
  std::vector<PortDef> values;  // inner ones whose types the file states
  std::vector<Initializer> initializers;
  std::vector<NodeDef> nodes;
};

struct FunctionDef {
  GraphDef body;
  std::optional<int64_t> opset;
  std::vector<Attribute> defaults;
};

struct ModelFiles {
  std::filesystem::path model;  // empty for a model that was given as bytes
  std::set<std::filesystem::path> data;
  std::map<std::string, std::string> stamps;     // by location
  std::map<std::string, SharedBytes> in_memory;  // by location, in place of the files
  std::vector<std::function<Tensor()>>
      unread;  // the `load` of each tensor that lies in a file of external data
};

struct ModelDef {
  ModelFiles files;
  std::string producer;
  ModelMetadata metadata;
  std::optional<int64_t> opset;  // of the standard domain
  GraphDef graph;
  std::map<std::string, FunctionDef> functions;  // by full_name()
};

// "Relu", "com.microsoft.FusedConv" or "local.Block:overload".
std::string full_name(const NodeDef& node);
// `Conv node "stem"`, or `Conv node that gives "t3"` for one without a name.
std::string describe(const NodeDef& node);
// "float32[batch,3,224,224]"
std::string type_text(const PortDef& port);
// Null when the attribute holds no graph.
GraphDef* subgraph(const Attribute& attribute);

// These throw InputError without the file's name.
ModelDef read_model(const std::filesystem::path& path);
ModelDef parse_model(std::string_view bytes, std::map<std::string, SharedBytes> external_data = {});
// Puts every graph's nodes in an order in which they can run, which is the file's if that will do. Rejects
// cycles, dangling inputs, names given twice, and a model past the limits above.
void check_structure(ModelDef& model);

// A digest of what the checked model computes: its operators, their attributes and connections, and the
// shapes of its weights. It depends on no learned value, on no inner name, and on nothing that graph_tune
// does with it.
std::string fingerprint_of(const ModelDef& model);

}  // namespace graph_tune::onnx_import
