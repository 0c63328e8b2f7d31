#include "support/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "graph_tune/error.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::ThrowsMessage;

int mode_of(const fs::path& path) { return static_cast<int>(fs::status(path).permissions()); }

class Files : public testing::Test {
 protected:
  ~Files() override { umask(old_umask_); }

  const mode_t old_umask_ = umask(027);
  const TemporaryFolder folder_;
  const fs::path file_ = folder_.path() / "file";
};

TEST_F(Files, ReadsAllThatWasWritten) {
  for (const size_t size : {0, 1, 65536, 200001}) {
    const std::string bytes(size, static_cast<char>(size));
    write_file(file_, bytes);
    EXPECT_EQ(read_file(file_), bytes);
  }
  EXPECT_THAT(files_in(folder_.path()), ElementsAre(file_));
}

TEST_F(Files, ReadsAFileThatTellsNoSize) { EXPECT_THAT(read_file("/proc/self/status"), HasSubstr("Pid:")); }

TEST_F(Files, ANewFileFollowsTheUmaskAndAnOldOneKeepsItsMode) {
  write_file(file_, "new");
  EXPECT_EQ(mode_of(file_), 0640);
  chmod(file_.c_str(), 0606);
  fs::create_symlink(file_, folder_.path() / "link");
  write_file(folder_.path() / "link", "newer");
  EXPECT_EQ(read_file(file_), "newer");
  EXPECT_EQ(mode_of(file_), 0606);
}

TEST_F(Files, AFailureNamesTheReasonAndLeavesNothingBehind) {
  const auto read = [&] { read_file(file_); };
  EXPECT_THAT(read, ThrowsMessage<InputError>(EndsWith("/file: No such file or directory")));
  fs::create_directory(file_);
  EXPECT_THAT(read, ThrowsMessage<InputError>(EndsWith("/file: Is a directory")));
  EXPECT_THAT([&] { write_file(file_, "text"); },
              ThrowsMessage<InputError>(EndsWith("/file: Is a directory")));
  EXPECT_THAT(files_in(folder_.path()), ElementsAre(file_));
}

TEST_F(Files, PrivateOnesAreClosedToOthers) {
  ASSERT_EQ(make_private_folder(folder_.path() / "a" / "b"), Privacy::kPrivate);
  EXPECT_EQ(mode_of(folder_.path() / "a"), 0700);
  write_file(file_, "open");
  write_private_file(file_, "closed");
  EXPECT_EQ(read_private_file(file_), "closed");
}

}  // namespace
}  // namespace graph_tune
