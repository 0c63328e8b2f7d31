// The precision of each layer of a float32 graph, as a config holds it, and the graph that it leads to.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/precision/input_range.h"

namespace graph_tune {

// The numbers that a layer's data becomes. Int8 stands for bytes of either sign.
enum class DataForm : uint8_t {
  kFloat32,
  // With fixed scales. Such data is a tensor of its own, which a Map or the producer's epilogue writes.
  kInt16,
  kInt8,
  // With a scale for each row, which is found at run time. The layer reads the float32 tensor and rounds it
  // itself (graph/scaled_rows.h), so the graph gets no conversion. Nothing is clamped, and NaN stays NaN.
  kInt16Rows,
  kInt8Rows,
  // Likewise with a scale for each block of a row, to meet weights in blocks (graph/block_weights.h).
  kInt8Blocks,
};

constexpr bool has_fixed_scales(DataForm form) { return form == DataForm::kInt16 || form == DataForm::kInt8; }
constexpr bool has_row_scales(DataForm form) {
  return form == DataForm::kInt16Rows || form == DataForm::kInt8Rows;
}
constexpr bool is_bytes(DataForm form) {
  return form == DataForm::kInt8 || form == DataForm::kInt8Rows || form == DataForm::kInt8Blocks;
}

// The types that one Conv, MatMul or Attention multiplies.
struct Encoding {
  std::string_view name;
  DataForm form = DataForm::kFloat32;
  DType weights = DType::kFloat32;
  int tile_h = 0;  // as Limits has them
  int tile_w = 0;
  int block_bits = 0;  // of weights in blocks

  Blocks blocks() const;
  bool operator==(const Encoding&) const = default;
};

inline constexpr Encoding kFp32{"fp32"};
inline constexpr Encoding kInt16{"int16", DataForm::kInt16, DType::kInt16};
inline constexpr Encoding kInt8{"int8", DataForm::kInt8, DType::kInt8};
inline constexpr Encoding kBf16{"bf16"};  // the one for Attention, which rounds its float32 operands itself
inline constexpr std::array kEncodings = {
    kFp32,
    kBf16,
    Encoding{"fp16-weights", DataForm::kFloat32, DType::kFloat16},
    Encoding{"int8-weights", DataForm::kFloat32, DType::kInt8},
    kInt16,
    Encoding{"int16-2x2", DataForm::kInt16, DType::kInt16, 2, 2},
    Encoding{"int16-2x4", DataForm::kInt16, DType::kInt16, 2, 4},
    Encoding{"int16-4x4", DataForm::kInt16, DType::kInt16, 4, 4},
    Encoding{"int16-rows", DataForm::kInt16Rows, DType::kInt16},
    kInt8,
    Encoding{"int8-rows", DataForm::kInt8Rows, DType::kInt8},
    Encoding{"int8-blocks", DataForm::kInt8Blocks, DType::kUint8, 0, 0, 8},
    Encoding{"int6-blocks", DataForm::kInt8Blocks, DType::kUint8, 0, 0, 6},
    Encoding{"int5-blocks", DataForm::kInt8Blocks, DType::kUint8, 0, 0, 5},
    Encoding{"int4-blocks", DataForm::kInt8Blocks, DType::kUint8, 0, 0, 4}};

std::optional<Encoding> find_encoding(std::string_view name);

// How a tensor becomes integers: x * factor + offset is rounded, and clamped from `low` to `high`. With
// row scales there are only factors, and each row's largest magnitude becomes `high`. For blocks, the factors
// are the channels' root mean squares, which say where the rounding of weights matters most.
struct Scaling {
  std::string tensor;
  int axis = 0;  // of the channels, each of which has an entry in the lists
  DataForm form = DataForm::kInt8;
  DType dtype = DType::kUint8;
  int low = 0;
  int high = 0;
  std::vector<float> factors;
  std::vector<float> offsets;  // empty if all are 0
  std::vector<float> means;    // of the tensor; the bias makes up for what rounding the weights does to them
  bool in_producer = true;  // the node that computes the tensor quantises it, if it can and all readers agree

  // Of the node that quantises, unless the tensor's producer does. Only fixed scales have one.
  std::string name() const;
};

struct LayerPrecision {
  std::string name;
  Encoding encoding = kFp32;
  std::string reason;  // why it is not narrower

  std::string key() const { return name + "/" + std::string(encoding.name); }
};

// What selection expected of a plan. Selection gives the sum of the layers' errors, which tuning converts to
// the unit of the budget before it writes the config.
struct TradePoint {
  double ms = 0;
  double error = 0;
};

struct Precision {
  double max_error = 0;
  double error = 0;     // as verified
  std::string weights;  // their digest
  int byte_weights_limit = 127;
  std::vector<LayerPrecision> layers;
  std::vector<Scaling> scalings;
  std::vector<TradePoint> trade;   // from the least error to the least time
  std::vector<InputRange> inputs;  // of those that a scaled tensor depends on
  // By LayerPrecision::key(): weights that were rounded with the samples at hand. Others are rounded anew. A
  // config holds only the path and the digest of their file.
  std::map<std::string, Tensor> rounded;
  std::string rounded_file;
  std::string rounded_digest;
  // The mean number of tokens in a request, to show times as tokens a second. 0 unless the metric is KL.
  double tokens = 0;

  bool is_narrow() const;
};

// Why the node cannot have the encoding, or "".
std::string why_not_encoded(const Graph& graph, NodeId id, const Encoding& encoding);
// The axis of a layer's data that it sums over.
int depth_axis(const Node& layer);

// Rounding takes time, and is not needed to learn a layer's workload.
enum class NarrowWeights : uint8_t { kRounded, kUnset };

// `graph` is optimised, and so is the result. Layers keep their names. Throws InputError if `precision` does
// not suit the graph.
Graph narrowed(Graph graph, const Precision& precision, NarrowWeights weights = NarrowWeights::kRounded);

}  // namespace graph_tune
