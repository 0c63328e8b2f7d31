#include "runtime/cpus.h"

#include <linux/limits.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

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

// Of a list between commas.
bool names_cpu(const char* controllers) {
  char list[PATH_MAX];
  std::snprintf(list, sizeof list, ",%s,", controllers);
  return std::strstr(list, ",cpu,") != nullptr;
}

// 0 stands for no limit.
double tighter(double a, double b) { return a > 0 && b > 0 ? std::min(a, b) : std::max(a, b); }

// The tightest quota of a group and its parents, in the hierarchy that is mounted at `mount`.
double quota_under(const char* root, const char* mount, const char* group) {
  char path[PATH_MAX];
  const size_t top = std::strlen(root) + std::strlen(mount);
  if (std::snprintf(path, sizeof path, "%s%s%s", root, mount, group) >= PATH_MAX) return 0;
  double tightest = 0;
  for (char* end = path + std::strlen(path); end != nullptr; end = std::strrchr(path + top, '/')) {
    *end = '\0';
    tightest = tighter(tightest, quota_of(path));
  }
  return tightest;
}

// Of a file in /proc/self, without their line breaks.
template <class Visit>
void for_each_line(const char* root, const char* name, const Visit& visit) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return;
  char* line = nullptr;
  for (size_t room = 0; getline(&line, &room, file) > 0;) {
    line[std::strcspn(line, "\n")] = '\0';
    visit(line);
  }
  std::free(line);
  std::fclose(file);
}

// Takes a field from a line of mountinfo, in which a space or a backslash is written in octal, as in \040.
const char* take_field(char*& line) {
  char* const field = strsep(&line, " ");
  if (field == nullptr) return "";
  char* to = field;
  for (const char* from = field; *from != '\0'; ++to) {
    const bool is_escape = *from == '\\' && std::strspn(from + 1, "01234567") >= 3;
    *to = is_escape ? static_cast<char>((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0')) : *from;
    from += is_escape ? 4 : 1;
  }
  *to = '\0';
  return field;
}

// The path of a group below the one that a mount shows at its top.
const char* below(const char* top, const char* group) {
  const size_t length = std::strlen(top);
  const bool is_inside =
      std::strncmp(group, top, length) == 0 && (group[length] == '/' || group[length] == '\0');
  return is_inside ? group + length : group;
}

// Only a group of version 1 has `controllers`.
double quota_of_group(const char* root, const char* controllers, const char* group) {
  const bool is_unified = controllers[0] == '\0';
  double tightest = 0;
  bool is_listed = false;
  for_each_line(root, "mountinfo", [&](char* line) {
    char* system = std::strstr(line, " - ");
    if (system == nullptr) return;
    system += std::strlen(" - ");
    if (std::strcmp(take_field(system), is_unified ? "cgroup2" : "cgroup") != 0) return;
    take_field(system);  // the source
    if (!is_unified && !names_cpu(take_field(system))) return;
    for (int number = 0; number < 3; ++number) take_field(line);  // of the mount, its parent and its device
    const char* top = take_field(line);
    tightest = tighter(tightest, quota_under(root, take_field(line), below(top, group)));
    is_listed = true;
  });
  if (is_listed) return tightest;
  // A sandbox may hide the list of mounts.
  if (is_unified) return quota_under(root, "/sys/fs/cgroup", group);
  for (const char* name : {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"}) {
    char mount[PATH_MAX];
    std::snprintf(mount, sizeof mount, "/sys/fs/cgroup/%s", name);
    tightest = tighter(tightest, quota_under(root, mount, group));
  }
  return tightest;
}

}  // namespace

double cpu_quota(const char* root) {
  double tightest = 0;
  for_each_line(root, "cgroup", [&](char* group) {
    strsep(&group, ":");
    const char* controllers = strsep(&group, ":");
    if (group != nullptr && (controllers[0] == '\0' || names_cpu(controllers)))
      tightest = tighter(tightest, quota_of_group(root, controllers, group));
  });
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
