#include "kernel_tuner/runner/builder.h"

#include <utility>

#include "algorithms/algorithms.h"
#include "graph_tune/build.h"
#include "support/files.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

// None for a schedule that cannot be lowered.
std::vector<Kernel> kernels_of(const Job& job, const Schedule& schedule) {
  const Workload& workload = job.workload;
  std::vector<Placement> operands;
  operands.reserve(workload.operands.size());
  for (const Operand& operand : workload.operands)
    operands.push_back(padded_placement(operand.type, operand.layout));
  try {
    return lower_step(workload, schedule, job.platform.target, operands,
                      padded_placement(workload.type(), workload.layout))
        .kernels;
  } catch (const std::exception&) {
    return {};
  }
}

ObjectCode object_or_nothing(const Kernel& kernel, const Target& target) {
  try {
    return shared_object_cache().get(kernel, target);
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

CandidateBuilder::CandidateBuilder(Activity& activity, std::filesystem::path folder, Link link)
    : activity_(activity), folder_(std::move(folder)), link_(std::move(link)) {}

void CandidateBuilder::build_ahead(std::span<const Job> jobs, int threads) {
  activity_.set(Activity::kCompiling);
  std::vector<std::pair<Kernel, const Target*>> work;
  std::map<std::string, bool> seen;
  for (const Job& job : jobs) {
    for (const Schedule& schedule : job.schedules) {
      for (const Kernel& kernel : kernels_of(job, schedule)) {
        if (kernel.spec && !std::exchange(seen[kernel.symbol], true))
          work.emplace_back(kernel, &job.platform.target);
      }
    }
  }
  std::vector<ObjectCode> objects(work.size());
  parallel_for(work.size(), threads, [&](size_t i) {
    objects[i] = object_or_nothing(work[i].first, *work[i].second);
    activity_.set(Activity::kCompiling);
  });
  std::erase_if(objects, [](const ObjectCode& object) { return !object.bytes; });
  if (!folder_.empty()) link(objects);
}

void CandidateBuilder::link(std::span<const ObjectCode> objects) {
  std::vector<std::string> symbols;
  for (const ObjectCode& object : objects) {
    if (link_errors_.contains(object.symbol)) continue;
    try {
      write_file(folder_ / (object.symbol + ".o"), *object.bytes);
      symbols.push_back(object.symbol);
    } catch (const InputError& error) {
      link_errors_[object.symbol] = error.what();
    }
  }
  if (symbols.empty()) return;
  const std::vector<std::string> errors = link_(symbols);
  for (size_t i = 0; i < symbols.size(); ++i) link_errors_[symbols[i]] = errors.at(i);
}

LoadedCode CandidateBuilder::load(std::span<const Kernel> kernels, const Target& target) {
  const std::vector<ObjectCode> objects = shared_object_cache().get(kernels, target, 1);
  if (folder_.empty()) return load_objects(objects);
  link(objects);
  std::vector<std::filesystem::path> libraries;
  for (const ObjectCode& object : objects) {
    if (const std::string& error = link_errors_[object.symbol]; !error.empty()) throw BuildError(error);
    libraries.push_back(folder_ / (object.symbol + ".so"));
  }
  try {
    LoadedCode code = load_libraries(libraries);
    for (const ObjectCode& object : objects) {
      if (code(object.symbol) == nullptr)
        throw InputError("the built library does not export " + object.symbol);
    }
    return code;
  } catch (const InputError& error) {
    throw BuildError(error.what());
  }
}

}  // namespace graph_tune
