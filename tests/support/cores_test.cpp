#include "support/cores.h"
#include "runtime/cpus.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

// Of a process whose /proc/self/cgroup is `groups`, with these files under /sys/fs/cgroup.
double quota_with(const std::string& groups, const std::map<std::string, std::string>& files) {
  const fs::path root = fs::temp_directory_path() / ("graph_tune_cores_" + std::to_string(getpid()));
  const auto save = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  save(root / "proc/self/cgroup", groups);
  for (const auto& [name, text] : files) save(root / "sys/fs/cgroup" / name, text);
  const double quota = runtime::cpu_quota(root.c_str());
  fs::remove_all(root);
  return quota;
}

TEST(Cores, TheTightestQuotaOfAGroupAndItsParentsCounts) {
  EXPECT_EQ(quota_with("0::/a/b", {{"a/cpu.max", "150000 100000"}, {"a/b/cpu.max", "400000 100000"}}), 1.5);
  EXPECT_EQ(quota_with("0::/a", {{"a/cpu.max", "max 100000"}}), 0);
}

TEST(Cores, AVersionOneQuotaIsFoundAtTheTopOfAContainersMount) {
  const auto with = [](const char* quota) {
    return quota_with("5:cpuset:/x\n4:cpu,cpuacct:/docker/1f",
                      {{"cpu,cpuacct/cpu.cfs_quota_us", quota}, {"cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(with("300000"), 3);
  EXPECT_EQ(with("-1"), 0);
}

}  // namespace
}  // namespace graph_tune
