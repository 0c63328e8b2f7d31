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
double quota_with(const std::string& groups, const std::map<std::string, std::string>& files,
                  const std::string& mounts = "") {
  const fs::path root = fs::temp_directory_path() / ("graph_tune_cores_" + std::to_string(getpid()));
  const auto save = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  save(root / "proc/self/cgroup", groups);
  save(root / "proc/self/mountinfo", mounts);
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

TEST(Cores, AMountNeedNotBeNamedAfterItsControllers) {
  for (const std::string name : {"cpuacct,cpu", "cpu"}) {
    EXPECT_EQ(quota_with("4:cpu,cpuacct:/a", {{name + "/a/cpu.cfs_quota_us", "200000"},
                                              {name + "/a/cpu.cfs_period_us", "100000"}}),
              2);
  }
}

TEST(Cores, AGroupIsFoundWhereverItsHierarchyIsMounted) {
  EXPECT_EQ(
      quota_with("4:cpuacct,cpu:/docker/1f/job",
                 {{"my cpus/job/cpu.cfs_quota_us", "50000"},
                  {"my cpus/job/cpu.cfs_period_us", "100000"},
                  {"sets/cpu.max", "10000 100000"}},
                 "30 25 0:26 / /sys/fs/cgroup/sets rw - cgroup cgroup rw,cpuset\n"
                 "31 25 0:27 /docker/1f /sys/fs/cgroup/my\\040cpus rw shared:9 - cgroup none rw,cpu,cpuacct"),
      0.5);
  EXPECT_EQ(quota_with("0::/a", {{"unified/a/cpu.max", "300000 100000"}},
                       "29 25 0:25 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"),
            3);
}

}  // namespace
}  // namespace graph_tune
