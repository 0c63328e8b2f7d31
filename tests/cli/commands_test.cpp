#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands.h"
#include "cli/parser.h"
#include "runtime/cpus.h"
#include "tests/cli/shell.h"

namespace graph_tune {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

using Help = Shell;
using Usage = Shell;
using BadInput = Shell;
using Running = Shell;

constexpr const char* kRelu = "(float[1,8] x) => (float[1,8] y) { y = Relu(x) }";
constexpr const char* kEstimate = "graph_tune net.onnx --records k.log --budget 0";

TEST_F(Help, OfEveryCommandHasAnExampleThatParses) {
  const std::string overview = ok("graph_tune --help");
  for (const cli::Command& command : cli::all_commands()) {
    const std::string name = cli::full_name(command);
    EXPECT_THAT(overview, HasSubstr("  " + command.name));
    EXPECT_THAT(ok(name + " --help"), HasSubstr("Example:\n  " + name + " "));
    std::istringstream examples(command.example);
    for (std::string example; std::getline(examples, example);) {
      std::istringstream line(example.substr(name.size()));
      const std::vector<std::string> words(std::istream_iterator<std::string>(line), {});
      EXPECT_NO_THROW(cli::parse_arguments(command, words, "")) << example;
    }
  }
}

TEST_F(Help, IsTheSameHoweverItIsAskedFor) {
  const std::string help = ok("graph_tune bench --help");
  EXPECT_EQ(ok("graph_tune help bench"), help);
  EXPECT_EQ(ok("graph_tune bench net.onnx -h"), help);
  EXPECT_THAT(ok("graph_tune records --help"), HasSubstr("records merge"));
  EXPECT_THAT(ok("graph_tune --version"), testing::MatchesRegex("graph_tune [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Usage, AMistypedCommandOrFlagIsNamed) {
  expect_refusal("graph_tune", "give a model or a command");
  expect_refusal("graph_tune bnech net.onnx", "\"bnech\"; did you mean bench?");
  expect_refusal("graph_tune records marge", "\"records marge\"; did you mean merge?");
  expect_refusal("graph_tune records", "needs one of show");
  expect_refusal("graph_tune net.onnx --recods k.log", "unknown flag --recods; did you mean --records?");
  expect_refusal("graph_tune compile net.onnx --ouput=libnet.so", "--ouput; did you mean --output?");
  expect_refusal("graph_tune bench net.onnx extra", "unexpected argument \"extra\"");
  expect_refusal("graph_tune bench", "MODEL");
  expect_refusal("graph_tune bench net.onnx --config", "--config");
}

TEST_F(Usage, ABadValueIsNamedWithItsFlag) {
  expect_refusal("graph_tune bench net.onnx --threads 0", "--threads is \"0\"");
  expect_refusal("graph_tune bench net.onnx --repeat many", "--repeat is \"many\"");
  expect_refusal("graph_tune bench net.onnx --mcpu pentium9", "pentium9");
  expect_refusal("graph_tune bench net.onnx --target riscv64-linux-gnu", "riscv64");
  expect_refusal("graph_tune net.onnx --budget soon", "--budget is \"soon\"");
  expect_refusal("graph_tune net.onnx --solver best", "--solver is \"best\"");
  expect_refusal("graph_tune run net.onnx", "would discard its results");
}

TEST_F(BadInput, AMissingOrDamagedModelIsNamedByEveryCommand) {
  ok("head -c 5000 net.onnx >cut.onnx; : >empty.onnx; echo hello >text.onnx; mkdir folder.onnx");
  for (const char* command : {"", "bench", "run -o out.npz", "compile -o libnet.so", "inspect"}) {
    for (const char* model : {"missing.onnx", "cut.onnx", "empty.onnx", "text.onnx", "folder.onnx"}) {
      expect_refusal(fmt::format("graph_tune {} {}", command, model), model);
    }
  }
  EXPECT_EQ(ok("ls"), "cut.onnx\nempty.onnx\nfolder.onnx\nnet.onnx\ntext.onnx\n");
}

TEST_F(BadInput, UnsupportedOperatorsAreAllNamedWithStatus3) {
  write("odd.onnx", model_bytes("(float[2,2] x) => (float y) { d = Det(x) y = Multinomial(d) }"));
  for (const char* name : {"Det", "Multinomial"}) expect_refusal("graph_tune bench odd.onnx", name, 3);
}

TEST_F(BadInput, AConfigThatIsDamagedOrForAnotherModelIsRefused) {
  write("relu.onnx", model_bytes(kRelu));
  ok("graph_tune relu.onnx --records k.log --budget 0; head -c 40 relu.best.json >cut.json; : >empty.json");
  for (const char* command : {"bench", "compile -o libnet.so"}) {
    const std::string start = fmt::format("graph_tune {} net.onnx --config ", command);
    expect_refusal(start + "relu.best.json", "another model");
    for (const char* config : {"missing.json", "cut.json", "empty.json"})
      expect_refusal(start + config, config);
  }
}

TEST_F(BadInput, WrongInputsAreNamedAndOldOutputsKept) {
  const auto expect_refused = [&](const NamedTensors& inputs, const std::string& cause) {
    save_npz(folder_ / "in.npz", inputs);
    expect_refusal("graph_tune run relu.onnx --inputs in.npz --outputs out.npz", cause);
  };
  write("relu.onnx", model_bytes(kRelu));
  write("out.npz", "precious");
  expect_refused({{"x", Tensor({DType::kFloat32, {1, 9}})}}, "float32[1,9]");
  expect_refused({{"x", Tensor({DType::kInt64, {1, 8}})}}, "int64[1,8]");
  expect_refused({{"z", Tensor({DType::kFloat32, {1, 8}})}}, "\"z\"");
  expect_refusal("graph_tune run relu.onnx --inputs relu.onnx --outputs out.npz", "relu.onnx");
  EXPECT_EQ(contents(folder_ / "out.npz"), "precious");
}

TEST_F(BadInput, AnOutputThatCannotBeWrittenIsNamed) {
  write("relu.onnx", model_bytes(kRelu));
  expect_refusal("graph_tune run relu.onnx -o nowhere/out.npz", "nowhere/out.npz");
  expect_refusal("graph_tune bench relu.onnx --repeat 1 >/dev/full", "standard output");
}

TEST_F(BadInput, OutputsNeverReplaceAFileThatTheCommandReads) {
  write("relu.onnx", model_bytes(kRelu));
  prepare_inputs("relu.onnx");
  const std::string before = ok("cksum relu.onnx in.npz");
  expect_refusal("graph_tune run relu.onnx -o ./relu.onnx", "would overwrite");
  expect_refusal("graph_tune bench relu.onnx -i in.npz -o in.npz", "would overwrite");
  EXPECT_EQ(ok("cksum relu.onnx in.npz"), before);
}

TEST_F(Running, GivesTheReferenceOutputOn1And2And7Threads) {
  const Tensor expected = prepare_inputs("net.onnx")[0];
  for (const int threads : {1, 2, 7}) {
    EXPECT_EQ(ok(fmt::format("graph_tune run net.onnx --threads {} -i in.npz -o out.npz 2>&1", threads)), "");
    expect_output("out.npz", expected);
  }
}

TEST_F(Running, JsonIsOneObjectAndBenchTakesTheThreadsOfTheConfig) {
  const Tensor expected = prepare_inputs("net.onnx")[0];
  const json tuned = json::parse(ok(std::string(kEstimate) + " --threads 3 --json"));
  for (const char* key : {"solver", "predicted_ms", "lower_bound_ms", "median_ms", "transforms", "copies"}) {
    EXPECT_TRUE(tuned.contains(key)) << key;
  }
  EXPECT_EQ(tuned.at("trials"), 0);

  const json timed =
      json::parse(ok("graph_tune bench net.onnx --config net.best.json --repeat 4 -i in.npz -o out.npz "
                     "--print-top 2 --json"));
  EXPECT_EQ(timed.at("runs"), 4);
  EXPECT_EQ(timed.at("threads"), std::min(3, runtime::usable_cpus()));
  EXPECT_GT(timed.at("median_ms"), 0);
  expect_output("out.npz", expected);
}

TEST_F(Running, WritesNoEscapeCodesToAPipeAndSurvivesOneThatCloses) {
  write("relu.onnx", model_bytes(kRelu));
  const std::string text =
      ok("graph_tune relu.onnx --trials 3 2>&1; graph_tune bench relu.onnx --repeat 1 2>&1");
  EXPECT_THAT(text, HasSubstr("latency"));
  EXPECT_THAT(text, Not(testing::ContainsRegex("[\033\r]")));
  EXPECT_EQ(ok("(graph_tune inspect net.onnx | true) 2>&1"), "");
}

}  // namespace
}  // namespace graph_tune
