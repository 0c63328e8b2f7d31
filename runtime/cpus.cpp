#include "runtime/cpus.h"

#include <linux/limits.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace graph_tune::runtime {
namespace {

struct Numbers {
  double first = 0;
  double second = 0;
};

// Those that the file starts with; 0 for any that is missing.
Numbers read_numbers(const char* folder, const char* name) {
  char path[PATH_MAX + 32];
  std::snprintf(path, sizeof path, "%s/%s", folder, name);
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return {};
  char text[64] = {};
  char* rest = std::fgets(text, sizeof text, file);
  std::fclose(file);
  if (rest == nullptr) return {};
  const double first = std::strtod(text, &rest);
  return {first, std::strtod(rest, nullptr)};
}

// No limit is written "max" in version 2, and -1 in version 1.
double quota_of(const char* group) {
  Numbers limit = read_numbers(group, "cpu.max");
  if (limit.second <= 0)
    limit = {read_numbers(group, "cpu.cfs_quota_us").first, read_numbers(group, "cpu.cfs_period_us").first};
  return limit.first > 0 && limit.second > 0 ? limit.first / limit.second : 0;
}

bool controls_cpu(const char* controllers) {
  char list[PATH_MAX];
  std::snprintf(list, sizeof list, ",%s,", controllers);
  return controllers[0] == '\0' || std::strstr(list, ",cpu,") != nullptr;
}

}  // namespace

double cpu_quota(const char* root) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
  std::FILE* groups = std::fopen(path, "re");
  if (groups == nullptr) return 0;
  double tightest = 0;
  for (char line[PATH_MAX / 2]; std::fgets(line, sizeof line, groups) != nullptr;) {
    char* group = line;
    strsep(&group, ":");
    const char* controllers = strsep(&group, ":");
    if (group == nullptr || !controls_cpu(controllers)) continue;
    group[std::strcspn(group, "\n")] = '\0';
    // A container may see the host's path while its own group is mounted at the top.
    for (char* end = group + std::strlen(group); end != nullptr; end = std::strrchr(group, '/')) {
      *end = '\0';
      std::snprintf(path, sizeof path, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
      const double quota = quota_of(path);
      if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
    }
  }
  std::fclose(groups);
  return tightest;
}

int usable_cpus() {
  cpu_set_t allowed;
  double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  if (const double quota = cpu_quota(); quota > 0) cpus = std::min(cpus, quota);
  // Rounded down: threads that spin past the quota get the whole process throttled.
  return std::max(1, static_cast<int>(cpus));
}

}  // namespace graph_tune::runtime
