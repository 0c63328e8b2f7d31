// What needs the protobuf messages or real files: encodings, functions, external data and damage.
#include <onnx/onnx_pb.h>

#include <fstream>

#include "tests/frontends/models.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

onnx::ModelProto model_proto(const std::string& text) {
  onnx::ModelProto model;
  model.ParseFromString(model_bytes(text));
  return model;
}

Graph import_proto(const onnx::ModelProto& model) {
  return import_onnx_bytes(model.SerializeAsString(), "net.onnx");
}

std::string rejection(const onnx::ModelProto& model) {
  return message_of<InputError>([&] { import_proto(model); });
}

// Its weights "w" have two elements, and no data yet.
onnx::ModelProto model_with_weights(int type, const std::string& nodes = "y = Cast<to=1>(w)") {
  onnx::ModelProto model = model_proto("(float[2] x) => (float[] y) {" + nodes + "}");
  onnx::TensorProto& weights = *model.mutable_graph()->add_initializer();
  weights.set_name("w");
  weights.set_data_type(type);
  weights.add_dims(2);
  return model;
}

onnx::TensorProto& weights_of(onnx::ModelProto& model) {
  return *model.mutable_graph()->mutable_initializer(0);
}

TEST(Weights, Float16IsReadBehindViewsAndACast) {
  onnx::ModelProto model =
      model_with_weights(onnx::TensorProto::FLOAT16, "t = Transpose(w) y = Cast<to=1>(t)");
  weights_of(model).set_raw_data(std::string("\x00\xbe\x01\x00", 4));
  EXPECT_THAT(on_counting_inputs(import_proto(model)).values, testing::ElementsAre(-1.5, 0x1p-24));
}

TEST(Weights, NarrowTypesAreReadFromTheInt32List) {
  onnx::ModelProto model = model_with_weights(onnx::TensorProto::BFLOAT16);
  weights_of(model).add_int32_data(0x3FC0);
  weights_of(model).add_int32_data(0xC000);
  expect_outcome(on_counting_inputs(import_proto(model)), {2}, {1.5, -2});
}

TEST(Weights, ShortRawDataIsRejected) {
  onnx::ModelProto model = model_with_weights(onnx::TensorProto::FLOAT);
  weights_of(model).set_raw_data("abcd");
  EXPECT_THAT(rejection(model), HasSubstr("4 bytes of data, but its shape [2] needs 8"));
}

TEST(Names, MayHoldSlashesAndLettersButNotStrayBytes) {
  onnx::ModelProto model = model_proto("(float[2] x) => (float[] y) { y = Neg(x) }");
  const auto rename = [&](const std::string& name) {
    model.mutable_graph()->mutable_node(0)->set_output(0, name);
    model.mutable_graph()->mutable_output(0)->set_name(name);
  };
  rename("/größe/出力:0");
  EXPECT_EQ(import_proto(model).outputs[0].name, "/größe/出力:0");
  rename("\x1b\xff");
  EXPECT_THAT(rejection(model), HasSubstr("\"\\x1b\\xff\" is not valid UTF-8"));
}

// Adds local.NAME, from x to y.
onnx::FunctionProto& add_function(onnx::ModelProto& model, const std::string& name,
                                  const std::string& nodes) {
  onnx::FunctionProto& function = *model.add_functions();
  function.set_domain("local");
  function.set_name(name);
  function.add_input("x");
  function.add_output("y");
  *function.mutable_node() = model_proto("(float[1] x) => (float[] y) {" + nodes + "}").graph().node();
  return function;
}

TEST(Functions, TakeAttributesFromTheCallOrFromTheirDefaults) {
  onnx::ModelProto model =
      model_proto("(float[2] x) => (float[] y) { a = local.Scale<by=3.0>(x) y = local.Scale(a) }");
  onnx::FunctionProto& function =
      add_function(model, "Scale", "k = Constant<value_float=0.0>() y = Mul(x, k)");
  function.mutable_node(0)->mutable_attribute(0)->set_ref_attr_name("by");
  onnx::AttributeProto& fallback = *function.add_attribute_proto();
  fallback.set_name("by");
  fallback.set_f(10);
  expect_outcome(on_counting_inputs(import_proto(model)), {2}, {0, 30});
}

TEST(Functions, OverloadsAreToldApart) {
  onnx::ModelProto model = model_proto("(float[3] x) => (float[] y) { a = local.F(x) y = local.F(a) }");
  add_function(model, "F", "y = Mul(x, x)");
  add_function(model, "F", "y = Neg(x)").set_overload("second");
  model.mutable_graph()->mutable_node(1)->set_overload("second");
  expect_outcome(on_counting_inputs(import_proto(model)), {3}, {0, -1, -4});
}

TEST(Functions, RecursionIsRejected) {
  onnx::ModelProto model = model_proto("(float[1] x) => (float[] y) { y = local.F(x) }");
  add_function(model, "F", "y = local.F(x)");
  EXPECT_THAT(rejection(model), HasSubstr("calls itself"));
}

TEST(Functions, AnExplosionOfCallsIsRejectedBeforeItIsExpanded) {
  onnx::ModelProto model = model_proto("(float[1] x) => (float[] y) { y = local.F28(x) }");
  add_function(model, "F0", "y = Neg(x)");
  for (int level = 1; level <= 28; ++level) {
    const std::string callee = "local.F" + std::to_string(level - 1);
    add_function(model, "F" + std::to_string(level), "a = " + callee + "(x) y = " + callee + "(a)");
  }
  EXPECT_THAT(rejection(model), HasSubstr("more nodes than the limit"));
}

TEST(Import, AChainOfAHundredThousandNodesInReverseNeedsNoDeepStack) {
  constexpr int kLength = 100'000;
  onnx::ModelProto model = model_proto("(float[2] t0) => (float[] t100000) {}");
  for (int i = kLength; i > 0; --i) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_op_type("Neg");
    node.add_input("t" + std::to_string(i - 1));
    node.add_output("t" + std::to_string(i));
  }
  EXPECT_EQ(import_proto(model).size(), kLength + 1);
}

class Files : public InFolder {
 protected:
  static std::string external_model(const std::string& location, uint64_t offset = 0) {
    onnx::ModelProto model = model_with_weights(onnx::TensorProto::UINT8);
    weights_of(model).set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", std::to_string(offset)}}) {
      auto& entry = *weights_of(model).add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return model.SerializeAsString();
  }

  std::string rejection_of(const std::string& bytes) const {
    const fs::path path = write("model/net.onnx", bytes);
    std::string message = message_of<InputError>([&] { import_onnx(path); });
    EXPECT_THAT(message, StartsWith(path.string() + ": "));
    return message;
  }
};

TEST_F(Files, ExternalDataIsReadPastFourGibibytes) {
  constexpr uint64_t kOffset = uint64_t{5} << 30;
  const fs::path data = write("weights.bin", "");
  fs::resize_file(data, kOffset);  // a hole, which takes no space
  std::ofstream(data, std::ios::app) << "AB";
  expect_outcome(on_counting_inputs(import_onnx(write("net.onnx", external_model("weights.bin", kOffset)))),
                 {2}, {65, 66});
}

TEST_F(Files, ExternalDataIsFoundThroughTheLinksOfAHuggingFaceCache) {
  write("blobs/1111", external_model("model.onnx_data"));
  write("blobs/2222", "AB");
  const fs::path snapshot = folder_ / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/1111", snapshot / "model.onnx");
  fs::create_symlink("../../blobs/2222", snapshot / "model.onnx_data");
  expect_outcome(on_counting_inputs(import_onnx(snapshot / "model.onnx")), {2}, {65, 66});
}

TEST_F(Files, ExternalDataMustBeWholeAndInTheModelsFolder) {
  const fs::path outside = write("outside.bin", "AB");
  write("model/weights.bin", "AB");
  EXPECT_THAT(rejection_of(external_model("gone.bin")), AllOf(HasSubstr("gone.bin"), HasSubstr("missing")));
  EXPECT_THAT(rejection_of(external_model("weights.bin", 1)), HasSubstr("too short"));
  EXPECT_THAT(rejection_of(external_model("weights.bin", UINT64_MAX)), HasSubstr("too short"));
  EXPECT_THAT(rejection_of(external_model(outside)), HasSubstr("absolute"));
  EXPECT_THAT(rejection_of(external_model("../outside.bin")), HasSubstr("through \"..\""));
}

TEST_F(Files, OtherKindsOfFileAreNamed) {
  EXPECT_THAT(rejection_of(""), HasSubstr("empty"));
  EXPECT_THAT(rejection_of("version https://git-lfs.github.com/spec/v1\r\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(rejection_of("PK\x03\x04 and so on"), HasSubstr("zip archive"));
  EXPECT_THAT(rejection_of("\x80\x02 and so on"), HasSubstr("PyTorch"));
  EXPECT_THAT(rejection_of("<!DOCTYPE html>"), HasSubstr("HTML"));
  EXPECT_THAT(message_of<InputError>([&] { import_onnx(folder_); }), HasSubstr("folder"));
  EXPECT_THAT(message_of<InputError>([&] { import_onnx(folder_ / "none"); }), HasSubstr("No such file"));
}

TEST_F(Files, EveryTruncationIsCalledThat) {
  const std::string whole = model_bytes("(float[2] x) => (float[] y) <float[2] w = {1,2}> { y = Add(x, w) }");
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(rejection_of(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

}  // namespace
}  // namespace graph_tune
