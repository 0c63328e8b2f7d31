#include "frontends/npz.h"

#include "frontends/npy.h"
#include "tests/frontends/models.h"

namespace graph_tune {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Npz = InFolder;

// An array as NumPy writes it, but for the padding of its header.
Tensor read_array(const std::string& fields, const std::string& data) {
  const std::string header = "{" + fields + ", }\n";
  const std::string bytes =
      std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header + data;
  size_t at = 0;
  return read_npy(
      [&](void* buffer, size_t count) { at += bytes.copy(static_cast<char*>(buffer), count, at); },
      bytes.size());
}

TEST(Npy, FortranOrderBecomesRowMajor) {
  expect_outcome(
      outcome_of(read_array("'descr': '|u1', 'fortran_order': True, 'shape': (2, 3)", "\1\2\3\4\5\6")),
      {2, 3}, {1, 3, 5, 2, 4, 6});
}

TEST(Npy, BigEndianBytesAreSwapped) {
  expect_outcome(outcome_of(read_array("'descr': '>i4', 'fortran_order': False, 'shape': ()",
                                       std::string("\0\0\1\2", 4))),
                 {}, {258});
}

TEST(Npy, BadArraysAreRejectedWithTheirCause) {
  const auto rejection = [](const std::string& type, const std::string& shape) {
    return message_of<InputError>(
        [&] { read_array("'descr': " + type + ", 'fortran_order': False, 'shape': " + shape, "12345678"); });
  };
  EXPECT_THAT(rejection("'<u4'", "(1,)"), AllOf(HasSubstr("uint32"), HasSubstr("astype")));
  EXPECT_THAT(rejection("'|O'", "(1,)"), HasSubstr("Python objects"));
  EXPECT_THAT(rejection("[('a', '<f4')]", "(2,)"), HasSubstr("plain numbers"));
  EXPECT_THAT(rejection("'<f4'", "(3,)"), HasSubstr("float32[3]"));
  EXPECT_THAT(rejection("'<f4'", "(4294967296, 4294967296)"), HasSubstr("too large"));
  EXPECT_THAT(rejection("'<f4'", "(2"), HasSubstr("malformed"));
}

// Written by numpy.savez_compressed(path, counts=numpy.arange(6, dtype="int32").reshape(2, 3)).
TEST_F(Npz, ReadsWhatNumPyCompressed) {
  expect_outcome(outcome_of(read_npz(SOURCE_DIR "/tests/frontends/compressed.npz").at("counts")), {2, 3},
                 {0, 1, 2, 3, 4, 5});
}

TEST_F(Npz, KeepsEveryTypeShapeAndName) {
  const std::map<std::string, Tensor> tensors = {
      {"/a/größe:0", tensor_of<float>(DType::kFloat32, {2, 1}, {1.5, -2})},
      {"x.npy", tensor_of<int64_t>(DType::kInt64, {}, {int64_t{1} << 40})},
      {"empty", Tensor({DType::kInt32, {0, 3}})},
      {"pixels", tensor_of<uint8_t>(DType::kUint8, {1}, {255})},
      {"mask", tensor_of<uint8_t>(DType::kBool, {2}, {1, 0})}};
  write_npz(write("out.npz", "an older file"), tensors);
  const auto read = read_npz(folder_ / "out.npz");
  ASSERT_EQ(read.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(read.at(name).type(), tensor.type());
    EXPECT_EQ(outcome_of(read.at(name)).values, outcome_of(tensor).values);
  }
}

TEST_F(Npz, DamageIsNoticed) {
  write_npz(folder_ / "in.npz", {{"x", tensor_of<uint8_t>(DType::kUint8, {4}, {'d', 'a', 't', 'a'})}});
  std::string bytes = contents(folder_ / "in.npz");
  const auto rejection = [&](const std::string& damaged) {
    return message_of<InputError>([&] { read_npz(write("bad.npz", damaged)); });
  };
  EXPECT_THAT(rejection(""), HasSubstr("bad.npz: the file is empty"));
  EXPECT_THAT(rejection(bytes.substr(0, bytes.size() / 2)), HasSubstr("truncated"));
  EXPECT_THAT(rejection(npy_header({DType::kFloat32, {0}})), HasSubstr("numpy.savez"));
  bytes[bytes.find("data")] = 'D';
  EXPECT_THAT(rejection(bytes), HasSubstr("array \"x\": it is damaged"));
}

TEST_F(Npz, AFailedWriteNamesTheFile) {
  const Tensor tensor({DType::kFloat32, {1}});
  EXPECT_THAT(message_of<InputError>([&] { write_npz(folder_ / "none/out.npz", {{"x", tensor}}); }),
              HasSubstr("out.npz: cannot write"));
}

}  // namespace
}  // namespace graph_tune
