#include "provider/skeleton.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <fcntl.h>
#include <array>
#include <set>
#include <span>

#include "graph_tune/error.h"
#include "support/files.h"

namespace graph_tune::provider {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

// No shape follows from the values of a larger tensor.
constexpr int kMostBytes = 1024;

// Copies a message. `way` has the numbers of the fields that lead down to a tensor's raw data. Where that is
// large, it is left out.
bool copy_message(io::CodedInputStream& in, std::span<const int> way, std::string& copy) {
  io::StringOutputStream stream(&copy);
  io::CodedOutputStream out(&stream);
  while (const uint32_t tag = in.ReadTag()) {
    if (tag != Wire::MakeTag(way[0], Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::SkipField(&in, tag, &out)) return false;
      continue;
    }
    int size = 0;
    if (!in.ReadVarintSizeAsInt(&size)) return false;
    if (way.size() == 1 && size > kMostBytes) {
      if (!in.Skip(size)) return false;
      continue;
    }
    std::string inner;
    const io::CodedInputStream::Limit limit = in.PushLimit(size);
    if (!(way.size() == 1 ? in.ReadString(&inner, size) : copy_message(in, way.subspan(1), inner)))
      return false;
    in.PopLimit(limit);
    Wire::WriteBytes(way[0], inner, &out);
  }
  return true;
}

bool has_values(const onnx::TensorProto& tensor) {
  return !tensor.raw_data().empty() || std::ranges::count(tensor.dims(), 0) > 0 ||
         tensor.float_data_size() + tensor.int32_data_size() + tensor.int64_data_size() +
                 tensor.double_data_size() + tensor.uint64_data_size() >
             0;
}

}  // namespace

onnx::ModelProto read_skeleton(const std::filesystem::path& path) {
  constexpr std::array<int, 3> kWay = {onnx::ModelProto::kGraphFieldNumber,
                                       onnx::GraphProto::kInitializerFieldNumber,
                                       onnx::TensorProto::kRawDataFieldNumber};
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  io::FileInputStream stream(file.get());
  io::CodedInputStream in(&stream);
  std::string bytes;
  onnx::ModelProto model;
  if (!copy_message(in, kWay, bytes) || !model.ParseFromString(bytes))
    throw InputError("cannot read " + path.string());

  onnx::GraphProto& graph = *model.mutable_graph();
  std::set<std::string> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) inputs.insert(input.name());
  google::protobuf::RepeatedPtrField<onnx::TensorProto> all;
  all.Swap(graph.mutable_initializer());
  for (onnx::TensorProto& tensor : all) {
    if (has_values(tensor)) {
      *graph.add_initializer() = std::move(tensor);
    } else if (inputs.insert(tensor.name()).second) {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(tensor.name());
      auto& type = *input.mutable_type()->mutable_tensor_type();
      type.set_elem_type(tensor.data_type());
      auto& shape = *type.mutable_shape();
      for (const int64_t extent : tensor.dims()) shape.add_dim()->set_dim_value(extent);
    }
  }
  return model;
}

}  // namespace graph_tune::provider
