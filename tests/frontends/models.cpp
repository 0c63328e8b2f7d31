#include "tests/frontends/models.h"

#include <onnx/defs/parser.h>

#include <cstdlib>
#include <fstream>
#include <numeric>

#include "graph/reference.h"

namespace graph_tune {

std::string model_bytes(const std::string& text, int opset) {
  const std::string whole =
      "<ir_version: 8, opset_import: [\"\" : " + std::to_string(opset) + "]> test " + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole);
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model.SerializeAsString();
}

Graph import_text(const std::string& text, int opset, const ImportOptions& options) {
  return import_onnx_bytes(model_bytes(text, opset), "net.onnx", options);
}

Outcome outcome_of(const Tensor& tensor) {
  const auto all = [&](auto values) { return Outcome{tensor.shape(), {values.begin(), values.end()}}; };
  if (tensor.dtype() == DType::kFloat32) return all(tensor.values<float>());
  if (tensor.dtype() == DType::kInt64) return all(tensor.values<int64_t>());
  return tensor.dtype() == DType::kInt32 ? all(tensor.values<int32_t>()) : all(tensor.values<uint8_t>());
}

Outcome on_counting_inputs(const Graph& graph, size_t output) {
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs) {
    const std::span<float> values = inputs.emplace_back(graph[port.node].type).values<float>();
    std::iota(values.begin(), values.end(), 0.0F);
  }
  return outcome_of(evaluate(graph, inputs).at(output));
}

void expect_outcome(const Outcome& actual, const Shape& shape, const std::vector<double>& values) {
  EXPECT_EQ(actual.shape, shape);
  EXPECT_THAT(actual.values, testing::Pointwise(testing::DoubleNear(1e-4), values));
}

void InFolder::SetUp() {
  std::string pattern = std::filesystem::temp_directory_path() / "frontends-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
}

void InFolder::TearDown() { std::filesystem::remove_all(folder_); }

std::filesystem::path InFolder::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories((folder_ / name).parent_path());
  std::ofstream(folder_ / name, std::ios::binary) << bytes;
  return folder_ / name;
}

std::string contents(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace graph_tune
