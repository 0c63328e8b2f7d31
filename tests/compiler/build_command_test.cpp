#include <gmock/gmock.h>

#include "graph_tune/build.h"
#include "support/files.h"

namespace graph_tune {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(BuildCommand, APathStaysOneWordWhateverItHolds) {
  const TemporaryFolder folder;
  const auto object = folder.path() / "a b; {lib} $x'.o";
  write_file(object, "code");
  build_command("cp {obj} {lib}")(object, folder.path() / "{obj}.so");
  EXPECT_EQ(first_bytes(folder.path() / "{obj}.so", 9), "code");
}

TEST(BuildCommand, ThatWritesNothingHasFailed) {
  const TemporaryFolder folder;
  const auto build = [&] { build_command("true {obj} {lib}")("a.o", folder.path() / "a.so"); };
  EXPECT_THAT(build, ThrowsMessage<BuildError>(HasSubstr("did not write")));
}

}  // namespace
}  // namespace graph_tune
