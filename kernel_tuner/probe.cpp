#include "kernel_tuner/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <ctime>
#include <sstream>

#include "codegen/targets.h"
#include "compiler/roofline.h"
#include "graph_tune/error.h"
#include "runtime/cpu.h"
#include "support/cores.h"
#include "support/hash.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

constexpr double kCalmShare = 0.88;
constexpr Rates kTypicalProbe{.l2 = 28, .l3 = 13, .memory = 6};
constexpr std::string_view kDisturbed = " disturbed";
constexpr double kSlowest = 0.1;
constexpr double kFastest = 256;

int64_t thread_cpu_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// The share of `ns` for which the threads run, when each tries to all the time.
double share_of_cores(runtime::ThreadPool& pool, int64_t ns) {
  struct Spin {
    int64_t deadline;
    std::atomic<int64_t> cpu_ns;
  } spin{runtime::now_ns() + ns, 0};
  const auto work = [](void* data, uint32_t, int) {
    Spin& shared = *static_cast<Spin*>(data);
    const int64_t start = thread_cpu_ns();
    while (runtime::now_ns() < shared.deadline) {
    }
    shared.cpu_ns += thread_cpu_ns() - start;
  };
  pool.run(work, &spin, 0, pool.threads());
  return static_cast<double>(spin.cpu_ns) /
         static_cast<double>(ns * std::min(pool.threads(), usable_cores()));
}

// A kernel does not read as the probe does. So a rate is the typical one, times how the probe compares with
// that of the typical machine. It moves in whole steps of 40%, since two probes of a shared machine differ by
// a third.
double scaled(double typical, double ratio) {
  return std::round(100 * typical * std::exp2(std::trunc(2 * std::log2(std::clamp(ratio, 0.125, 4.0))) / 2)) /
         100;
}

Rates probe(const Target& target, runtime::ThreadPool& pool) {
  const double cycles_per_ns = measure_peak_gflops(target, pool, 10) / (4.0 * target.lanes * pool.threads());
  const auto rate = [&](std::optional<size_t> bytes) {
    return measure_bandwidth_gbs(pool, bytes) / (cycles_per_ns * pool.threads());
  };
  const auto l2_bytes = static_cast<size_t>(target.l2_bytes) * pool.threads();
  const Rates typical;
  return {std::max(std::round(10 * cycles_per_ns) / 10, kSlowest),
          scaled(typical.l2, rate(l2_bytes / 2) / kTypicalProbe.l2),
          scaled(typical.l3, rate(l2_bytes * 6) / kTypicalProbe.l3),
          scaled(typical.memory, rate(std::nullopt) / kTypicalProbe.memory)};
}

// A disturbed probe is kept for an hour, so that the commands of one script agree.
Rates cached_probe(const Target& target) {
  namespace fs = std::filesystem;
  const fs::path folder = user_cache_folder();
  const fs::path file = folder / ("rates-" + digest(target.cpu + target.features));
  const std::string stored = folder.empty() ? "" : read_private_file(file);
  std::error_code ignored;
  const bool has_expired =
      stored.ends_with(kDisturbed) &&
      fs::last_write_time(file, ignored) < fs::file_time_type::clock::now() - std::chrono::hours(1);
  if (const auto rates = parse_rates(stored); rates && !has_expired) return *rates;
  Rates rates;
  try {
    runtime::ThreadPool pool(
        std::min(usable_cores(), 2));  // a core that has the memory to itself flatters it
    const Rates probed = probe(target, pool);
    const bool disturbed = is_disturbed(pool);
    if (!disturbed) rates = probed;
    if (folder.empty()) return rates;
    write_private_file(file, to_string(rates).append(disturbed ? kDisturbed : ""));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): typical rates serve
  }
  return rates;
}

}  // namespace

Rates machine_rates(const Target& target) {
  if (target.cpu != host_target().cpu || !host_can_run(target)) return {};
  static const Rates kRates = cached_probe(host_target());
  return kRates;
}

std::string to_string(const Rates& rates) {
  return fmt::format("cycles_per_ns={} l2={} l3={} memory={}", rates.cycles_per_ns, rates.l2, rates.l3,
                     rates.memory);
}

std::optional<Rates> parse_rates(const std::string& text) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  Rates rates;
  for (double* rate : {&rates.cycles_per_ns, &rates.l2, &rates.l3, &rates.memory}) {
    if (!(words.ignore(20, '=') >> *rate) || *rate < kSlowest || *rate > kFastest) return {};
  }
  return rates;
}

bool is_disturbed(runtime::ThreadPool& pool) {
  return std::ranges::all_of(std::array{10, 40, 60}, [&](int ms) {
    return share_of_cores(pool, ms * int64_t{1'000'000}) < kCalmShare;
  });
}

}  // namespace graph_tune
