#include "report/timing_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "graph/dtype.h"
#include "report/printable.h"

namespace graph_tune {
namespace {

double billions_a_second(double amount, double ms) { return ms > 0 ? amount / ms * 1e-6 : 0; }

std::string size_text(size_t bytes) {
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? fmt::format("{:.1f} KiB", kib) : fmt::format("{:.1f} MiB", kib / 1024);
}

std::string computation_text(const StepProfile& step) {
  return step.is_plain ? step.title + " (plain C++)" : step.title;
}

std::string profile_text(const Profile& profile) {
  constexpr size_t kMaxWidth = 56;  // a chain's description may overflow its column
  StepProfile total{.title = "total"};
  size_t computation_width = total.title.size();
  size_t layouts_width = std::string_view("layouts").size();
  for (const StepProfile& step : profile.steps) {
    total.ms += step.ms;
    total.flops += step.flops;
    total.bytes += step.bytes;
    computation_width = std::max(computation_width, std::min(computation_text(step).size(), kMaxWidth));
    layouts_width = std::max(layouts_width, step.layouts.size());
  }
  const auto row = [&](const std::string& number, const StepProfile& step) {
    const double gflops = billions_a_second(step.flops, step.ms);
    const double gbs = billions_a_second(step.bytes, step.ms);
    return fmt::format("{:>4} {:8.3f} {:5.1f}% {:8.1f} {:4.0f}% {:6.1f} {:4.0f}%  {:{}}  {:{}}  {}", number,
                       step.ms, total.ms > 0 ? 100 * step.ms / total.ms : 0, gflops,
                       100 * gflops / profile.peak_gflops, gbs, 100 * gbs / profile.bandwidth_gbs,
                       computation_text(step), computation_width, step.layouts, layouts_width, step.schedule);
  };
  std::string text =
      fmt::format("step       ms   time  GFLOP/s  peak   GB/s  DRAM  {:{}}  {:{}}  schedule -> tensor\n",
                  "what", computation_width, "layouts", layouts_width);
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    text += row(std::to_string(i), profile.steps[i]) + " -> " + printable(profile.steps[i].name) + "\n";
  }
  text += row("", total);
  text.erase(text.find_last_not_of(' ') + 1);
  return text + fmt::format("\n\npeak      {:.1f} GFLOP/s of FMAs, {:.1f} GB/s from memory\n",
                            profile.peak_gflops, profile.bandwidth_gbs);
}

template <class T>
std::string top_values(const Tensor& tensor, int count) {
  const std::span<const T> values = tensor.values<T>();
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const std::span top(order.data(), std::min<size_t>(count, order.size()));
  // A NaN comes first: it is what the reader most needs to see.
  std::partial_sort(order.begin(), order.begin() + std::ssize(top), order.end(), [&](size_t a, size_t b) {
    if (std::isnan(values[a]) != std::isnan(values[b])) return std::isnan(values[a]);
    return values[a] > values[b] || (!(values[b] > values[a]) && a < b);
  });
  std::string text;
  for (const size_t position : top) text += fmt::format("{:>10}  {}\n", position, values[position]);
  return text;
}

}  // namespace

std::string benchmark_text(const Benchmark& benchmark) {
  const auto& [latency, threads, memory, profile, throughput] = benchmark;
  return (profile ? profile_text(*profile) : "") +
         fmt::format(
             "latency   {:.3f} ms median, {:.3f} to {:.3f} ms from p10 to p90, {} run{} on {} thread{}\n"
             "arena     {}, for {} alive at once\n"
             "weights   {} packed\n",
             latency.median_ms, latency.p10_ms, latency.p90_ms, latency.runs, latency.runs == 1 ? "" : "s",
             threads, threads == 1 ? "" : "s", size_text(memory.arena_bytes), size_text(memory.live_bytes),
             size_text(memory.weights_bytes)) +
         (throughput ? fmt::format("streams   {}, with {:.1f} requests a second in all\n",
                                   throughput->streams, throughput->requests_per_s)
                     : "");
}

std::string benchmark_json(const Benchmark& benchmark) {
  const auto& [latency, threads, memory, profile, throughput] = benchmark;
  nlohmann::ordered_json json;
  json["median_ms"] = latency.median_ms;
  json["mean_ms"] = latency.mean_ms;
  json["std_ms"] = latency.std_ms;
  json["min_ms"] = latency.min_ms;
  json["max_ms"] = latency.max_ms;
  json["p10_ms"] = latency.p10_ms;
  json["p90_ms"] = latency.p90_ms;
  json["runs"] = latency.runs;
  json["threads"] = threads;
  json["arena_bytes"] = memory.arena_bytes;
  json["live_bytes"] = memory.live_bytes;
  json["weights_bytes"] = memory.weights_bytes;
  if (throughput) {
    json["streams"] = throughput->streams;
    json["requests_per_s"] = throughput->requests_per_s;
  }
  if (profile) {
    json["peak_gflops"] = profile->peak_gflops;
    json["bandwidth_gbs"] = profile->bandwidth_gbs;
    auto& steps = json["steps"] = nlohmann::ordered_json::array();
    for (const StepProfile& step : profile->steps) {
      auto& entry = steps.emplace_back();
      entry["name"] = step.name;
      entry["kind"] = step.kind;
      entry["computation"] = step.computation;
      entry["title"] = step.title;
      entry["layouts"] = step.layouts;
      entry["schedule"] = step.schedule;
      entry["plain"] = step.is_plain;
      entry["ms"] = step.ms;
      entry["flops"] = step.flops;
      entry["bytes"] = step.bytes;
    }
  }
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

std::string time_table(const Latency& latency) {
  return fmt::format(
      "  mean (ms)  median (ms)     max (ms)     min (ms)     std (ms)\n"
      "{:11.4f}{:13.4f}{:13.4f}{:13.4f}{:13.4f}\n",
      latency.mean_ms, latency.median_ms, latency.max_ms, latency.min_ms, latency.std_ms);
}

std::string top_values_text(const NamedTensors& tensors, int count) {
  std::string text;
  for (const auto& [name, tensor] : tensors) {
    text += fmt::format("{} {}\n", printable(name), to_string(tensor.type()));
    const Tensor values = tensor.dtype() == DType::kFloat16 ? converted(tensor, DType::kFloat32) : tensor;
    text += with_type(values.dtype(), [&]<class T>(T) { return top_values<T>(values, count); });
  }
  return text;
}

}  // namespace graph_tune
