#include "support/process.h"

#include <gmock/gmock.h>

#include "graph_tune/build.h"
#include "support/files.h"

namespace graph_tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Command, QuotesAndBackslashesGroupWordsAsInAShell) {
  EXPECT_THAT(split_command(R"( cc  'a "b' "c\"d" e\ f '' $HOME;)"),
              ElementsAre("cc", "a \"b", "c\"d", "e f", "", "$HOME;"));
  EXPECT_THAT(split_command("cc \\\n -D\"a\\b\\\\\"'\\' c#d # comment\n e\\\nf"),
              ElementsAre("cc", "-Da\\b\\\\", "c#d", "ef"));
  EXPECT_THROW(split_command("cc \\"), InputError);
  EXPECT_THROW(split_command("cc 'open"), InputError);
  EXPECT_THROW(split_command(" "), InputError);
}

TEST(Command, OnlyAnExecutableFileIsAProgram) {
  for (const char* program : {"sh", "/bin/sh"}) EXPECT_NO_THROW(require_program(program)) << program;
  for (const char* other : {"", ".", "no such program", "/bin", "/proc/self/status"})
    EXPECT_THROW(require_program(other), InputError) << other;
}

TEST(Command, AFailureCarriesTheStatusAndTheOutput) {
  const auto fail = [] { run_command({"sh", "-c", "echo no room >&2; exit 3"}); };
  EXPECT_THAT(fail, ThrowsMessage<BuildError>(HasSubstr("exit status 3: no room")));
}

TEST(Command, TimesOutWhetherItChattersOrClosesItsOutputs) {
  for (const char* script : {"exec yes", "exec sleep 600 >/dev/null 2>&1"}) {
    const auto hang = [&] { run_command({"sh", "-c", script}, 0.1); };
    EXPECT_THAT(hang, ThrowsMessage<BuildError>(HasSubstr("did not finish"))) << script;
  }
}

}  // namespace
}  // namespace graph_tune
