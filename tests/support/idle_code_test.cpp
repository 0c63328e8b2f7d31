#include "support/idle_code.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>
#include <string>

namespace graph_tune {
namespace {

constexpr size_t kLargestPage = size_t{64} << 10;
constexpr size_t kTableBytes = size_t{16} << 20;
alignas(kLargestPage) const char kTable[kTableBytes] = {7};

char read_at(size_t offset) { return static_cast<const volatile char*>(kTable)[offset]; }

size_t resident_bytes_of_files() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "RssFile:";) {
  }
  size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes << 10;
}

TEST(IdleCode, ItsPagesLeaveTheProcessAndComeBackWhenTheyAreRead) {
  for (size_t offset = 0; offset < kTableBytes; offset += 1024) read_at(offset);
  const size_t before = resident_bytes_of_files();
  unmap_idle_code();
  EXPECT_LT(resident_bytes_of_files() + kTableBytes / 2, before);
  EXPECT_EQ(read_at(0), 7);
}

TEST(IdleCode, APageThatWasPatchedStays) {
  char* const page = const_cast<char*>(kTable) + kLargestPage;
  ASSERT_EQ(mprotect(page, kLargestPage, PROT_READ | PROT_WRITE), 0);
  *static_cast<volatile char*>(page) = 9;
  unmap_idle_code();
  EXPECT_EQ(read_at(kLargestPage), 9);
}

}  // namespace
}  // namespace graph_tune
