// graph_tune bench: the latency of a network, and where it goes.
#include <algorithm>
#include <chrono>
#include <future>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inference.h"
#include "graph_tune/compile.h"
#include "report/timing_text.h"

namespace graph_tune::cli {
namespace {

// Requests a second, while so many threads each run one after another. A library is opened once for each.
double throughput(const Arguments& arguments, Network& network, const NamedTensors& inputs, int streams) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::duration<double> kLength(2);
  std::vector<Network> libraries;
  for (int i = 0; is_library(arguments.text("MODEL")) && i < streams; ++i)
    libraries.push_back(open_library(arguments.text("MODEL"), std::max(network.threads() / streams, 1)));
  std::vector<std::future<double>> rates;
  for (int i = 0; i < streams; ++i) {
    rates.push_back(std::async(std::launch::async, [&, i] {
      Network& own = libraries.empty() ? network : libraries[i];
      own.run(inputs);
      const Clock::time_point start = Clock::now();
      double requests = 0;
      for (; Clock::now() - start < kLength; ++requests) own.run(inputs);
      return requests / std::chrono::duration<double>(Clock::now() - start).count();
    }));
  }
  double sum = 0;
  for (std::future<double>& rate : rates) sum += rate.get();
  return sum;
}

void bench(const Arguments& arguments) {
  constexpr int kMaxProfileRuns = 200;
  const int repeat = arguments.integer("--repeat", 0, 1);
  const int streams = arguments.integer("--streams", 0, 1, 1024);
  auto [network, inputs] = prepare_inference(arguments);
  NamedTensors outputs;
  Benchmark result{network.time(inputs, repeat, &outputs), network.threads(), network.memory()};
  if (arguments.has("--profile")) {
    result.profile = network.profile(inputs, std::min(result.latency.runs, kMaxProfileRuns));
  }
  if (streams > 0) result.throughput = {streams, throughput(arguments, network, inputs, streams)};
  const std::string top_values = deliver_outputs(arguments, outputs);
  const std::string extras = (arguments.has("--print-time") ? time_table(result.latency) : "") + top_values;
  if (arguments.has("--json")) {
    std::fputs(extras.c_str(), stderr);
    print(benchmark_json(result));
  } else {
    print(benchmark_text(result) + extras);
  }
}

}  // namespace

Command bench_command() {
  return {"bench", "Time a model, and each of its steps",
          "graph_tune bench net.onnx --config net.best.json --profile",
          join({inference_flags(),
                {{"--profile", "", "Time each step, against this machine's FMA peak and memory bandwidth"},
                 {"--streams", "N", "Also count the requests a second while N threads share the network"},
                 {"--json", "", "Print one JSON object"}}}),
          bench};
}

}  // namespace graph_tune::cli
