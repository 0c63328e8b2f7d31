#include "driver/machine.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "codegen/targets.h"
#include "graph_tune/error.h"
#include "runtime/thread_pool.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

// Whether the word is an option that we know.
bool read_option(const std::string& word, Machine& machine) {
  const size_t equals = word.find('=');
  const size_t start = word.find_first_not_of('-');
  if (equals == std::string::npos || equals + 1 == word.size()) return false;
  const std::string name = word.substr(start, equals - start);
  const std::string value = word.substr(equals + 1);
  if (name == "mcpu") {
    machine.cpu = value;
  } else if (name == "mtriple") {
    machine.triple = value;
  } else if (name == "num-cores") {
    const char* end = value.data() + value.size();
    return std::from_chars(value.data(), end, machine.threads).ptr == end && machine.threads > 0;
  } else {
    return (name == "mattr" && value == "+neon") || name == "keys" || name == "device";  // all implied
  }
  return true;
}

}  // namespace

Machine parse_machine(const std::string& target) {
  Machine machine;
  std::istringstream words(target);
  bool is_first = true;
  for (std::string word; words >> word; is_first = false) {
    if (is_first && word == "llvm") continue;
    if (is_first && (word.starts_with("aarch64") || word.starts_with("x86_64"))) {
      machine.triple = word.find('-') == std::string::npos ? word + "-linux-gnu" : word;
    } else if (!word.starts_with('-') || !read_option(word, machine)) {
      throw InputError(fmt::format(
          "the target \"{}\" has \"{}\"; write a triple such as aarch64-linux-gnu, or \"llvm\" with any of "
          "-mcpu=NAME, -mtriple=TRIPLE and -num-cores=N",
          target, word));
    }
  }
  return machine;
}

Target target_of(const Machine& machine) {
  if (machine.cpu.empty() && machine.triple.empty()) return host_target();
  return named_target(machine.cpu, machine.triple);
}

Target runnable_target_of(const Machine& machine) {
  Target target = as_run_here(target_of(machine));
  if (!host_can_run(target)) {
    throw InputError(
        fmt::format("this machine cannot run code for {} ({}); `graph_tune compile` can build it", target.cpu,
                    target.triple));
  }
  return target;
}

Platform platform_of(const TuneOptions& options) {
  Platform platform = options.runner ? parse_platform(options.runner->machine) : local_platform();
  if (!options.machine.cpu.empty() || !options.machine.triple.empty())
    platform.target = options.runner ? target_of(options.machine) : as_run_here(target_of(options.machine));
  platform.threads = threads_of(options.machine, platform.threads);
  return platform;
}

int threads_of(const Machine& machine, int fallback) {
  const int threads = machine.threads != 0 ? machine.threads : fallback;
  if (threads < 0 || threads > runtime::kMaxThreads) {
    throw InputError(fmt::format("{} threads were asked for; use 1 to {}", threads, runtime::kMaxThreads));
  }
  return threads != 0 ? threads : usable_cores();
}

}  // namespace graph_tune
