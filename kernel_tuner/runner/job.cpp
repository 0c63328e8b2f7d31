#include "kernel_tuner/runner/job.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "algorithms/algorithms.h"
#include "codegen/codegen.h"
#include "codegen/targets.h"
#include "graph_tune/runner.h"
#include "kernel_tuner/records/record_text.h"
#include "support/cores.h"

namespace graph_tune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, triple, cpu, features, lanes, registers, l1_bytes, l2_bytes,
                                   dot_products, has_bfloat16)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Platform, target, host, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimingOptions, number, repeat, min_repeat_ms, timeout_s, weights_bytes)

namespace {

using Json = nlohmann::json;

constexpr size_t kMaxMessageBytes = 4000;

}  // namespace

Platform local_platform() { return {host_target(), host_target(), usable_cores()}; }

std::string describe_machine() { return Json(local_platform()).dump(); }

Platform parse_platform(std::string_view machine) {
  try {
    return Json::parse(machine).get<Platform>();
  } catch (const Json::exception&) {
    throw InputError("the runner's machine is not what describe_machine() returns");
  }
}

std::string target_key(const Platform& platform) {
  const Target& target = platform.target;
  const std::string key = fmt::format("{}-{:08x}", target.cpu, text_hash(target.features) >> 32);
  return target.cpu == platform.host.cpu ? key : key + "@" + platform.host.cpu;
}

Record new_record(const Platform& platform, Record::Kind kind, std::string computation) {
  return {.kind = kind,
          .computation = std::move(computation),
          .target = target_key(platform),
          .threads = platform.threads,
          .codegen = kCodegenVersion,
          .time_ms = now_ms()};
}

std::string serialise(const Job& job) {
  Json json = {{"codegen", kCodegenVersion}, {"platform", job.platform},
               {"timing", job.timing},       {"workload", serialise(job.workload)},
               {"schedules", Json::array()}, {"anchors", Json::array()},
               {"best_ns", job.best_ns}};
  for (const Schedule& schedule : job.schedules) json["schedules"].push_back(to_string(schedule));
  for (const Anchor& anchor : job.anchors) {
    json["anchors"].push_back({{"workload", serialise(anchor.workload)},
                               {"schedule", to_string(anchor.schedule)},
                               {"ns", anchor.ns}});
  }
  return json.dump();
}

Job parse_job(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    if (json.at("codegen") != kCodegenVersion) {
      throw InputError("the job comes from another release of graph_tune; install the same on every machine");
    }
    Job job{.platform = json.at("platform").get<Platform>(),
            .timing = json.at("timing").get<TimingOptions>(),
            .workload = parse_workload(json.at("workload").get<std::string>()),
            .best_ns = json.at("best_ns").get<int64_t>()};
    for (const Json& schedule : json.at("schedules")) {
      job.schedules.push_back(parse_schedule(schedule.get<std::string>()));
    }
    for (const Json& anchor : json.at("anchors")) {
      job.anchors.push_back({parse_workload(anchor.at("workload").get<std::string>()),
                             parse_schedule(anchor.at("schedule").get<std::string>()),
                             anchor.at("ns").get<int64_t>()});
    }
    return job;
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("cannot read the job: {}", error.what()));
  }
}

Record timing_record(const Platform& platform, const Workload& workload, const Schedule& schedule, double ns,
                     bool checked) {
  Record record = new_record(platform, Record::Kind::kTiming, computation_key(workload));
  record.layouts = layout_key(workload);
  record.schedule = to_string(schedule);
  record.ns = std::max<int64_t>(std::llround(ns), 1);
  record.checked = checked;
  return record;
}

Record failure_record(const Job& job, const Schedule& schedule, Record::Failure failure,
                      std::string message) {
  Record record = timing_record(job.platform, job.workload, schedule, job.timing.timeout_s * 1e9, false);
  record.kind = Record::Kind::kFailure;
  record.failure = failure;
  if (failure != Record::Failure::kTimeout) record.ns = 0;
  message.resize(std::min(message.size(), kMaxMessageBytes));
  record.detail = std::move(message);
  return record;
}

std::string join_records(const std::vector<Record>& records) {
  std::string text;
  for (const Record& record : records) text += to_string(record) + '\n';
  return text;
}

std::vector<Record> split_records(std::string_view text) {
  std::vector<Record> records;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    if (end > 1) records.push_back(parse_record(text.substr(0, end)));
    text.remove_prefix(end);
  }
  return records;
}

}  // namespace graph_tune
