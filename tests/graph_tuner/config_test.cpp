// Configs as users keep, edit and mistake them. config_v1.json is frozen: every release must open it.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"
#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string text_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

std::string sample() { return text_of(SOURCE_DIR "/tests/graph_tuner/config_v1.json"); }

std::string edited(const std::string& from, const std::string& to) {
  std::string text = sample();
  return text.replace(text.find(from), from.size(), to);
}

// Without the knob that a map never had a use for.
std::string rewritten() {
  std::string text = edited(R"("version": 1)", R"("version": 2)");
  return text.erase(text.find("map pixels=1") + 3, 9);
}

Graph sample_graph(int64_t side = 8, int64_t classes = 10) {
  Sketch s;
  const NodeId x = s.input({1, 20, side, side});
  s.output(s.conv(s.concat({s.conv(x, 32, 3), s.conv(s.conv(x, 24), 24, 3, 24)}), classes));
  return s.graph;
}

std::vector<std::string> steps_of(const std::string& text, const Graph& graph = sample_graph(),
                                  std::vector<std::string>* warnings = nullptr) {
  const Config config = parse_config(text);
  const ScheduleSource fallback = [](const Workload&) { return Schedule(); };
  std::vector<std::string> steps;
  for (const Step& step : make_plan(graph, config, config.target, fallback, warnings).steps) {
    const char* kind = std::array{"kernel", "transform", "copy"}[static_cast<int>(step.kind)];
    steps.push_back(fmt::format("{} {} {}", kind, step.name, layout_key(step.workload)));
  }
  return steps;
}

TEST(Config, VersionOneOpensAndMeansWhatItAlwaysHas) {
  const Config config = parse_config(sample());
  EXPECT_EQ(config.target.cpu, "haswell");
  EXPECT_EQ(config.threads, 2);
  EXPECT_EQ(config.nodes.at(1).schedule,
            parse_schedule("direct pixels=4 vectors=2 unroll=1; pixel_splits=2"));
  EXPECT_EQ(to_json(config), rewritten());
  std::vector<std::string> warnings;
  EXPECT_THAT(steps_of(sample(), sample_graph(), &warnings),
              ElementsAre("transform v0 NCHW>NHWC", "kernel v2 NHWC>NCHW16c", "kernel v6 NHWC>NHWC",
                          "copy v7 NHWC>NCHW16c", "kernel v9 NCHW16c>NCHW"));
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST(Config, AnEditedResultLayoutGetsItsTransform) {
  EXPECT_THAT(steps_of(edited(R"("layout": "NCHW",)", R"("layout": "NHWC",)")),
              testing::IsSupersetOf({"kernel v9 NCHW16c>NHWC", "transform v9 NHWC>NCHW"}));
}

TEST(Config, AnEditedOperandLayoutGetsItsTransform) {
  EXPECT_THAT(steps_of(edited(R"(["NCHW16c"])", R"(["NCHW8c"])")),
              testing::IsSupersetOf({"transform v7 NCHW16c>NCHW8c", "kernel v9 NCHW8c>NCHW"}));
}

TEST(Config, AFieldEditedAwayFromItsConcatIsCopied) {
  EXPECT_THAT(steps_of(edited(R"("NCHW16c", "concat")", R"("NCHW8c", "concat")")),
              testing::IsSupersetOf({"kernel v2 NHWC>NCHW8c", "copy v7 NCHW8c>NCHW16c"}));
}

TEST(Config, AnIllegalScheduleIsReplacedWithAWarning) {
  std::vector<std::string> warnings;
  EXPECT_EQ(steps_of(edited("pixels=4", "pixels=40"), sample_graph(), &warnings), steps_of(sample()));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("\"v2\" gets a default schedule")));
}

TEST(Config, AMistakeIsRefusedWithItsPlaceAndCause) {
  const std::vector<std::array<const char*, 3>> mistakes = {
      {R"("version": 1)", R"("version": 5)", "upgrade it"},
      {R"("version": 1)", R"("version": 2, "rounding_limit": 11)", "from 0 to 10"},
      {R"("version": 1)", R"("version": 2, "measured": 1)", "true or false"},
      {R"("threads": 2)", R"("threads": 0)", R"("threads": must be a whole number from 1)"},
      {R"("threads": 2,)", R"("threads": 2)", "line 6"},
      {R"("threads": 2,)", R"("threads": 2, "threads": 4,)", R"("threads" stands twice)"},
      {"graph_tune config", "records", "not a config"},
      {R"("concat")", R"("concatenate")", R"("v2": unknown key "concatenate")"},
      {R"(["NCHW16c"])", R"(["NCHW3c"])", "a block is a power of two"},
      {R"(["NCHW16c"])", R"(["NWC"])", R"(node "v9": the layout NWC does not fit)"},
      {R"(["NCHW16c"])", R"("NCHW16c")", R"("inputs" must be a list)"},
      {R"(["NCHW16c"])", "[]", R"("inputs" needs 1 layouts, not 0)"},
      {"pixels=4", "pixles=4", "pixles"},
      {R"("concat": "v7")", R"("concat": "v9")", R"(cannot be written into "v9")"},
      {R"(["v4"])", R"(["v2"])", R"("v2" cannot be fused into it)"},
      {R"("name": "v7")", R"("name": "v2")", "listed twice"},
      {R"("name": "v7")", R"("name": "v70")", R"(has no node "v70")"},
      {R"("v7", "layout": "NCHW16c")", R"("v7", "layout": "NCHW16c", "schedule": "map")", "only kernels"},
      {R"("layout": "NCHW",)", "", R"(needs a "layout")"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { steps_of(edited(mistake[0], mistake[1])); },
                ThrowsMessage<InputError>(HasSubstr(mistake[2])));
  }
}

TEST(Config, AnotherModelOrShapeIsRefused) {
  EXPECT_THAT([] { steps_of(sample(), sample_graph(9)); },
              ThrowsMessage<InputError>(HasSubstr("another model or shape: its input \"v0\"")));
  EXPECT_THAT([] { steps_of(sample(), sample_graph(8, 11)); },
              ThrowsMessage<InputError>(HasSubstr("another model: \"v9\"")));
}

TEST(Config, NamesOfAnyCharactersSurvive) {
  Config config = parse_config(sample());
  config.nodes[0].name = "a\"b\\\n</script>\xc3\xa9";
  config.nodes[1].concat = std::string("a\0x", 3);
  EXPECT_EQ(parse_config(to_json(config)).nodes, config.nodes);
}

class ConfigOnDisk : public testing::Test {
 protected:
  ConfigOnDisk() { fs::create_directories(folder_); }
  ~ConfigOnDisk() override { fs::remove_all(folder_); }

  const fs::path& saved(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return path_;
  }

  fs::path folder_ = fs::temp_directory_path() / fmt::format("graph_tune_config_{}", getpid());
  fs::path path_ = folder_ / "net.json";
};

TEST_F(ConfigOnDisk, AByteOrderMarkAndCarriageReturnsChangeNothing) {
  const std::string windows = "\xEF\xBB\xBF" + std::regex_replace(sample(), std::regex("\n"), "\r\n");
  EXPECT_EQ(to_json(read_config(saved(windows))), rewritten());
}

TEST_F(ConfigOnDisk, WhatIsNoConfigIsRefusedByName) {
  for (const std::string& bytes : {std::string(), std::string("\x08\x07onnx"), sample().substr(0, 300)}) {
    EXPECT_THAT([&] { read_config(saved(bytes)); },
                ThrowsMessage<InputError>(HasSubstr("net.json: not a config")));
  }
  EXPECT_THAT([&] { read_config(folder_); }, ThrowsMessage<InputError>(HasSubstr("a folder")));
  EXPECT_THAT([&] { read_config(folder_ / "none"); }, ThrowsMessage<InputError>(HasSubstr("No such file")));
}

TEST_F(ConfigOnDisk, WritingGoesThroughALinkAndLeavesNoOtherFile) {
  fs::create_symlink(saved("old"), folder_ / "link.json");
  write_config(parse_config(sample()), folder_ / "link.json");
  EXPECT_EQ(text_of(path_), rewritten());
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 2);
  EXPECT_THAT([&] { write_config({}, folder_ / "none" / "net.json"); },
              ThrowsMessage<InputError>(HasSubstr("none/net.json: No such file")));
}

}  // namespace
}  // namespace graph_tune
