#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "graph/reference.h"
#include "graph_tune/compile.h"
#include "runtime/cpus.h"
#include "tests/cli/shell.h"

namespace graph_tune {
namespace {

using testing::HasSubstr;

using Compile = Shell;
using Package = Shell;

constexpr const char* kRelu = "(float[1,8] x) => (float[1,8] y) { y = Relu(x) }";
constexpr const char* kLinkExample = "-std=c11 -Wall -Wextra -Werror -I. \"$SOURCE/examples/run_network.c\"";

// An initializer in ONNX's text syntax.
std::string weights(const std::string& name, const Shape& shape) {
  const Tensor tensor = random_tensor({DType::kFloat32, shape}, shape.size(), 0.2F);
  return fmt::format("float[{}] {} = {{{:.4f}}}", fmt::join(shape, ","), name,
                     fmt::join(tensor.values<float>(), ","));
}

// Reaches every emitter and a plain C++ step, with extents that fill no vector evenly.
std::string varied_model() {
  return model_bytes(fmt::format(
      R"((float[1,19,13,11] x, int64[5] ids) => (float[1] a, float[1] b, float[1] c, int64[1] d) <{}, {}, {}, {},
          {}, float[4] scales = {{1, 1, 2, 2}}, int64[2] rows = {{21, 143}}, int64[1] k = {{3}}> {{
        wide = Conv<pads = [1, 1, 1, 1]>(x, w)
        gate = Sigmoid(wide)
        swish = Mul(wide, gate)
        deep = Conv<pads = [1, 1, 1, 1], group = 21>(swish, depthwise)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(deep)
        up = ConvTranspose<strides = [2, 2]>(pooled, transposed)
        a = Resize<mode = "linear">(up, , scales)
        flat = Reshape(deep, rows)
        tokens = Transpose(flat)
        normal = LayerNormalization(tokens, gain)
        mixed = MatMul(normal, dense)
        bent = Erf(mixed)
        scores = MatMul(bent, flat)
        b = Softmax(scores)
        picked = Gather(bent, ids)
        c, d = TopK(picked, k)
      }})",
      weights("w", {21, 19, 3, 3}), weights("depthwise", {21, 1, 3, 3}), weights("transposed", {21, 6, 2, 2}),
      weights("gain", {21}), weights("dense", {21, 21})));
}

TEST_F(Compile, ASharedLibraryNeedsOnlyLibcAndRunsFromCAndFromBench) {
  const Tensor expected = prepare_inputs("net.onnx")[0];
  ok("graph_tune net.onnx --budget 0 --threads 3");
  EXPECT_EQ(ok("graph_tune compile net.onnx --config net.best.json -o libnet.so; rm net.onnx"),
            "wrote libnet.so and net.h\n");
  EXPECT_EQ(ok("readelf -d libnet.so | grep NEEDED | grep -Ev 'lib[cm]\\.so|ld-linux' || true"), "");
  EXPECT_EQ(ok("nm -D --defined-only --format=just-symbols libnet.so | grep -v ^net_"),
            "graph_tune_library\n");

  ok(fmt::format("cc {} -L. -lnet -Wl,-rpath,. && ./a.out 2 in0.bin out.bin", kLinkExample));
  expect_output("out.bin", expected);
  ok("graph_tune run libnet.so --threads 7 -i in.npz -o out.npz");
  expect_output("out.npz", expected);
  EXPECT_EQ(nlohmann::json::parse(ok("graph_tune bench libnet.so --repeat 2 --json")).at("threads"),
            std::min(3, runtime::usable_cpus()));

  expect_refusal("graph_tune bench libnet.so --config net.best.json", "--config does not apply");
  expect_refusal("head -c 9000 libnet.so >cut.so; graph_tune bench cut.so", "cut short");
  expect_refusal("cc -shared -xc /dev/null -o empty.so; graph_tune bench empty.so",
                 "not one that graph_tune");
}

TEST_F(Compile, ANetworkRunsOnTheCallersBuffersFromAModelAndFromALibrary) {
  write("relu.onnx", model_bytes("(float[n,2] x) => (float[n,2] y) { y = Relu(x) }"));
  ok("graph_tune compile relu.onnx --dim n=2 -o libfixed.so");
  ok("graph_tune compile relu.onnx --dim n=1:2 -o libopen.so");
  Network networks[] = {Network(Model::load(folder_ / "relu.onnx", {.dims = {{"n", 2}}})),
                        open_library(folder_ / "libfixed.so")};
  const std::array<float, 4> x = {-1, 2, -3, 4};
  std::array<float, 4> y{};
  const std::array<const void*, 1> inputs = {x.data()};
  const std::array<void*, 1> outputs = {y.data()};
  for (Network& network : networks) {
    y.fill(9);
    network.run(inputs, outputs);
    EXPECT_THAT(y, testing::ElementsAre(0, 2, 0, 4));
  }
  EXPECT_THROW(open_library(folder_ / "libopen.so").run(inputs, outputs), InputError);
}

TEST_F(Compile, TwoStaticNetworksLinkIntoOneProgramAndRunFromSeveralContextsAtOnce) {
  write("other.onnx", model_bytes("(float[1,3,96,96] x) => (float[1,3,96,96] y) { y = Softmax(x) }"));
  const Tensor net = prepare_inputs("net.onnx")[0];
  const Tensor other = prepare_inputs("other.onnx")[0];
  ok("graph_tune compile net.onnx -o libnet.a && graph_tune compile other.onnx -o second.a --name other");
  ok("cc -std=c11 -pedantic-errors -I. \"$SOURCE/tests/cli/two_networks.c\" libnet.a second.a && ./a.out");
  expect_output("net.bin", net);
  expect_output("other.bin", other);
  expect_refusal("graph_tune bench libnet.a", "a static one runs only inside a program");
}

TEST_F(Compile, LinksThroughTheBuildCommandAndAFailureKeepsTheOldLibrary) {
  write("relu.onnx", model_bytes(kRelu));
  ok("graph_tune compile relu.onnx -o 'my lib.so' --build-cmd 'cc -shared -Wl,-soname,marked {obj} -o "
     "{lib}'");
  EXPECT_THAT(ok("readelf -d 'my lib.so'"), HasSubstr("[marked]"));
  const std::string before = ok("cksum *; ls -A");
  expect_refusal("graph_tune compile net.onnx -o 'my lib.so' --build-cmd 'false {obj} {lib}'",
                 "false failed");
  EXPECT_EQ(ok("cksum *; ls -A"), before);
}

TEST_F(Compile, RefusesWhatWouldLoseAFileOrCannotWork) {
  write("net.h", "int mine;");
  expect_refusal("graph_tune compile net.onnx -o libnet.so", "the header would replace net.h");
  expect_refusal("graph_tune compile net.onnx -o net.onnx", "would overwrite net.onnx");
  expect_refusal("graph_tune compile net.onnx -o .", "is a folder");
  expect_refusal("graph_tune compile net.onnx -o nowhere/liba.so", "cannot write in nowhere");
  expect_refusal("graph_tune compile net.onnx -o lib3d.so", "pass --name");
  expect_refusal("graph_tune compile net.onnx -o libx.so", "X_OK, which <unistd.h> defines too");
  expect_refusal("graph_tune compile net.onnx -o liba.so --cross-compiler no-such-g++", "no-such-g++");
  expect_refusal("graph_tune compile net.onnx -o liba.so --build-cmd 'cc {obj}'", "lacks {lib}");
  EXPECT_EQ(ok("ls; cat net.h"), "net.h\nnet.onnx\nint mine;");
}

TEST_F(Compile, ANameFromTheModelStaysTextInTheLibraryAndItsHeader) {
  const std::string name = "*/\"\\\n@name@?\?/\xc3\xa9";
  const std::string placeholder(name.size(), 'q');
  std::string model =
      model_bytes(fmt::format("(float[8] x) => (float[8] {0}) {{ {0} = Relu(x) }}", placeholder));
  for (size_t at = 0; (at = model.find(placeholder)) != std::string::npos;)
    model.replace(at, name.size(), name);
  write("odd.onnx", model);
  EXPECT_THAT(
      ok(fmt::format("graph_tune compile odd.onnx -o libnet.a && cc {} libnet.a && ./a.out", kLinkExample)),
      HasSubstr("\n" + name + "[0] = 0\n"));
}

#ifdef __x86_64__
TEST_F(Compile, CreateFailsOnACpuWithoutTheInstructions) {
  write("relu.onnx", model_bytes(kRelu));
  ok(fmt::format("graph_tune compile relu.onnx --mcpu haswell -o libnet.a && cc {} libnet.a", kLinkExample));
  ok("qemu-x86_64 -cpu Haswell ./a.out");
  const Ending old = sh("qemu-x86_64 -cpu Nehalem ./a.out");
  EXPECT_EQ(old.status, 1);
  EXPECT_THAT(old.err, HasSubstr("this CPU lacks instructions"));
}

TEST_F(Compile, AnAArch64LibraryGivesTheReferenceOutputsUnderQemu) {
  const auto expect_right = [&](const std::string& model, const std::string& flags,
                                const std::string& files) {
    const std::vector<Tensor> expected = prepare_inputs(model);
    ok(fmt::format("graph_tune compile {} --target aarch64-linux-gnu -o libnet.so {}", model, flags));
    ok(fmt::format("aarch64-linux-gnu-gcc {} -L. -lnet -Wl,-rpath,.", kLinkExample));
    ok("qemu-aarch64 -L /usr/aarch64-linux-gnu ./a.out 1 " + files);
    for (size_t i = 0; i < expected.size(); ++i) expect_output(fmt::format("out{}.bin", i), expected[i]);
  };
  expect_right("net.onnx", "--threads 2", "in0.bin out0.bin");
  write("varied.onnx", varied_model());
  expect_right("varied.onnx", "--mcpu cortex-a72 --cross-compiler 'aarch64-linux-gnu-g++ -g0'",
               "in{0,1}.bin out{0..3}.bin");
  expect_refusal("graph_tune bench libnet.so", "another architecture");
}
#endif

TEST_F(Package, AMovedInstallationServesTheCommandAndFindPackage) {
#ifdef GRAPH_TUNE_SANITIZED
  GTEST_SKIP() << "an ordinary program cannot link to a sanitized library";
#endif
  write("relu.onnx", model_bytes(kRelu));
  ok("cmake --install \"$BUILD\" --component graph_tune --prefix first && mv first prefix");
  ok("prefix/bin/graph_tune relu.onnx --trials 2");
  ok(R"(cmake -S "$SOURCE/examples/cmake_project" -B example -DCMAKE_PREFIX_PATH="$PWD/prefix")");
  ok("cmake --build example");
  EXPECT_THAT(ok("example/tune_and_run relu.onnx k.log 2"),
              testing::MatchesRegex("measured [12] schedules\ny: float32\\[1,8\\]\nlatency: .* ms\n"));
  // The errors of the library are caught by their types.
  EXPECT_THAT(sh("example/tune_and_run missing.onnx k.log").err, HasSubstr("tune_and_run: missing.onnx"));
  ok(R"(cmake -S "$SOURCE/tests/released/programs" -B released -DCMAKE_PREFIX_PATH="$PWD/prefix")");
  EXPECT_EQ(ok("cmake --build released >&2 && released/from_cpp relu.onnx"), "y\ny\ny\n");
}

}  // namespace
}  // namespace graph_tune
