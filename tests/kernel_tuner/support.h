// What the tests of tuning share: a folder for files, small workloads, and stand-ins for broken kernels.
#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <string>
#include <vector>

#include "graph_tune/build.h"
#include "graph_tune/records.h"
#include "plan/workload.h"
#include "support/files.h"
#include "support/process.h"

namespace graph_tune {

// GoogleTest finds this by its name.
inline void PrintTo(const Record& record, std::ostream* out) { *out << to_string(record); }

class WithFiles : public testing::Test {
 protected:
  std::string path(const std::string& name) const { return folder_.path() / name; }
  std::string write(const std::string& name, std::string_view bytes) const {
    write_file(path(name), bytes);
    return path(name);
  }
  Warn collect() {
    return [this](const std::string& message) { warnings_.push_back(message); };
  }

  TemporaryFolder folder_;
  std::vector<std::string> warnings_;
};

inline std::string bytes_in(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline std::string sample(const std::string& name) {
  return SOURCE_DIR "/tests/kernel_tuner/samples/" + name;
}

inline auto refuses(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

inline std::vector<Record> all_of(const Records& records) {
  std::vector<Record> all;
  records.for_each([&](const Record& record) { all.push_back(record); });
  return all;
}

inline Record checked_timing(const std::string& computation, int64_t ns,
                             const std::string& schedule = "map") {
  return {.computation = computation,
          .layouts = "NCHW>NHWC",
          .schedule = schedule,
          .target = "some-cpu",
          .codegen = 1,
          .ns = ns,
          .checked = true};
}

// Keeps the size of a square image.
inline Workload conv_workload(int64_t depth, int64_t side, int64_t channels, int64_t taps) {
  const Layout layout = channels_last_layout(4);
  return {
      {{{DType::kFloat32, {1, depth, side, side}}, layout},
       {{DType::kFloat32, {channels, depth, taps, taps}}, plain_layout(4), true}},
      {{op::Conv{Window(2, {taps, 1, 1, taps / 2})}, {0, 1}, {DType::kFloat32, {1, channels, side, side}}}},
      layout};
}

// Bodies of kernels, in C.
constexpr const char* kCrashes = "__builtin_trap();";
constexpr const char* kHangs = "for (volatile int turns = 1; turns;) {}";
constexpr const char* kComputesNothing = "";

// A build function that puts `body` in the place of every kernel.
inline BuildFunction build_instead(const std::string& body) {
  return [body](const std::filesystem::path& object, const std::filesystem::path& library) {
    const std::string source = object.string() + ".c";
    write_file(source, "int kill(int, int), getpid(void);\nint kernel(void) __asm__(\"" +
                           object.stem().string() + "\");\nint kernel(void) { " + body + " return 0; }\n");
    run_command({"cc", "-shared", "-fPIC", source, "-o", library});
  };
}

}  // namespace graph_tune
