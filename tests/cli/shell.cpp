#include "tests/cli/shell.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>

#include "graph/reference.h"
#include "support/process.h"

namespace graph_tune {

void Shell::SetUp() {
  InFolder::SetUp();
  std::filesystem::copy(SOURCE_DIR "/data/example.onnx", folder_ / "net.onnx");
}

Ending Shell::sh(const std::string& command) const {
  // The tests share one cache of kernels, which is not the user's.
  constexpr const char* kScript = R"(cd "$1"
    export SOURCE=$2 BUILD=$3 PATH=$3:$PATH XDG_CACHE_HOME=$3/tests/cache TERM=xterm
    unset GRAPH_TUNE_LIBRARY
    (eval "$4") >.out 2>.err
    echo $? >.status)";
  run_command({"bash", "-o", "pipefail", "-c", kScript, "bash", folder_, SOURCE_DIR, BUILD_DIR, command});
  return {std::stoi(contents(folder_ / ".status")), contents(folder_ / ".out"), contents(folder_ / ".err")};
}

std::string Shell::ok(const std::string& command) const {
  const Ending ending = sh(command);
  EXPECT_EQ(ending.status, 0) << command << "\n" << ending.out << ending.err;
  return ending.out;
}

void Shell::expect_refusal(const std::string& command, const std::string& cause, int status) const {
  SCOPED_TRACE(command);
  const Ending ending = sh(command);
  EXPECT_EQ(ending.status, status);
  EXPECT_EQ(ending.out, "");
  EXPECT_THAT(ending.err, testing::MatchesRegex("graph_tune: [^\n]*\n(  [^\n]*\n)*"));
  EXPECT_THAT(ending.err, testing::HasSubstr(cause));
}

std::vector<Tensor> Shell::prepare_inputs(const std::string& model) const {
  const Graph graph = import_onnx(folder_ / model);
  std::vector<Tensor> inputs;
  NamedTensors named;
  for (const Port& port : graph.inputs) {
    const Tensor tensor = random_tensor(graph[port.node].type, inputs.size());
    write(fmt::format("in{}.bin", inputs.size()),
          {reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes()});
    inputs.push_back(tensor);
    named[port.name] = tensor;
  }
  save_npz(folder_ / "in.npz", named);
  return evaluate(graph, inputs);
}

void Shell::expect_output(const std::string& file, const Tensor& expected) const {
  Tensor actual(expected.type());
  if (file.ends_with(".npz")) {
    const NamedTensors outputs = load_npz(folder_ / file);
    ASSERT_EQ(outputs.size(), 1) << file;
    actual = outputs.begin()->second;
  } else {
    const std::string bytes = contents(folder_ / file);
    ASSERT_EQ(bytes.size(), expected.type().bytes()) << file;
    std::memcpy(actual.data(), bytes.data(), bytes.size());
  }
  EXPECT_LT(relative_error(actual, expected), 1e-4) << file;
}

}  // namespace graph_tune
