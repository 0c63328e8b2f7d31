// The main form, which tunes a model and writes its config, and graph_tune tune, which only measures.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"
#include "cli/report.h"
#include "cli/requests.h"
#include "cli/tuning.h"
#include "graph_tune/inspect.h"
#include "graph_tune/output.h"
#include "report/tuning_text.h"
#include "support/byte_sizes.h"

namespace graph_tune::cli {
namespace {

constexpr const char* kRecordsSuffix = ".records.jsonl";

std::map<std::string, std::string> pins_from(const Arguments& arguments) {
  std::map<std::string, std::string> pins;
  for (const std::string& text : arguments.all("--pin")) {
    const size_t equals = text.rfind('=');  // a node's name may hold one too
    if (equals == std::string::npos) throw InputError("--pin is \"" + text + "\"; use NODE=LAYOUT");
    const std::string layout = text.substr(equals + 1);
    if (pins.try_emplace(text.substr(0, equals), layout).first->second != layout) {
      throw InputError("--pin gives \"" + text.substr(0, equals) + "\" two layouts");
    }
  }
  return pins;
}

double max_error_from(const Arguments& arguments) {
  const std::string text = arguments.text("--max-error");
  double value = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || !(value > 0))
    throw InputError("--max-error is \"" + text + "\"; use a number above 0, such as 0.02");
  return value;
}

size_t max_memory_from(const Arguments& arguments) {
  const std::string text = arguments.text("--max-memory");
  const size_t bytes = parse_bytes(text).value_or(0);
  if (bytes == 0) throw InputError("--max-memory is \"" + text + "\"; use a size such as 60M or 1.5G");
  return bytes;
}

// Of --inputs: one folder, or any number of files.
Requests given_requests(const Arguments& arguments) {
  const std::vector<std::string> paths = arguments.all("--inputs");
  if (paths.size() == 1 && is_folder(paths[0])) return requests_in(arguments, paths[0]);
  Requests requests;
  for (const std::string& path : paths) requests.feeds.push_back(given_inputs(arguments, path));
  return requests;
}

// Several feeds keep open what they differ in, and those of a folder keep all open. Samples of one shape fix
// the model's, but not the batch of a range.
Model load_for(const Arguments& arguments, const Requests& requests,
               const std::vector<NamedTensors>& samples) {
  LoadOptions options = load_options(arguments);
  const std::vector<NamedTensors>& examples =
      samples.empty() || !options.ranges.empty() ? requests.feeds : samples;
  if (requests.usage.empty() && !examples.empty()) options.given_shapes = shapes_in(examples[0]);
  for (size_t i = 0; requests.usage.empty() && requests.feeds.size() > 1 && i < requests.feeds.size(); ++i)
    options.samples.push_back(shapes_in(requests.feeds[i]));
  options.usage = requests.usage;
  if (requests.recorded && options.padding.empty()) options.padding = requests.recorded->padding;
  options.supported_parts = arguments.has("--supported-parts");
  return Model::load(arguments.text("MODEL"), options);
}

// The model was imported for the names and ranks of inputs that most requests have. The other requests can
// neither be timed nor checked on it.
void drop_odd_feeds(const Model& model, std::vector<NamedTensors>& feeds) {
  std::map<std::string, int> ranks;
  for (const auto& [name, type] : model.inputs()) ranks[name] = type.rank();
  const auto is_odd = [&](const NamedTensors& feed) {
    return std::ranges::any_of(feed, [&](const auto& input) {
      return !ranks.contains(input.first) || ranks[input.first] != input.second.type().rank();
    });
  };
  if (std::ranges::all_of(feeds, is_odd)) return;  // tuning says what is wrong with them
  if (const size_t count = std::erase_if(feeds, is_odd); count > 0)
    warn(fmt::format("requests with other inputs or ranks than most are left out: {}", count));
}

// The feed whose size is nearest to that of the model's typical shapes.
NamedTensors typical_feed(const Model& model, const std::vector<NamedTensors>& feeds) {
  const std::vector<TensorInfo> typical = model.inputs();
  const auto distance = [&](const NamedTensors& feed) {
    int64_t sum = 0;
    for (const auto& [name, type] : typical)
      sum += feed.contains(name) ? std::abs(feed.at(name).type().elements() - type.elements()) +
                                       (feed.at(name).type() != type)
                                 : 0;
    return sum;
  };
  return feeds.empty() ? NamedTensors() : std::ranges::min(feeds, {}, distance);
}

void print_tasks(const Arguments& arguments, const Model& model) {
  print((arguments.has("--json") ? tasks_json : tasks_table)(list_tasks(model)));
}

// A recording's records and configs go into its folder.
Arguments with_defaults_of(const RecordedModel& recorded, Arguments arguments) {
  // It has several sizes, which would take minutes to tune to the end for a percent or two.
  constexpr const char* kBudget = "25s";
  arguments.values.try_emplace("--records", std::vector<std::string>{recorded.records});
  arguments.values.try_emplace("--output",
                               std::vector<std::string>{recorded.is_whole ? recorded.config : ""});
  if (!recorded.is_whole) {
    arguments.values["--supported-parts"];
    if (arguments.has("--max-error"))
      warn(fmt::format("{} is tuned in fp32, since ONNX Runtime runs some of it", arguments.text("MODEL")));
    for (const char* flag : {"--max-error", "--metric", "--calibration"}) arguments.values.erase(flag);
  }
  if (recorded.threads > 0 && !arguments.has("--target"))
    arguments.values.try_emplace("--threads", std::vector{std::to_string(recorded.threads)});
  if (!arguments.has("--trials")) arguments.values.try_emplace("--budget", std::vector<std::string>{kBudget});
  return arguments;
}

void tune_model(const Arguments& given, Requests requests) {
  const Arguments arguments = requests.recorded ? with_defaults_of(*requests.recorded, given) : given;
  TuneOptions options = search_options(arguments);
  options.solver = arguments.choice("--solver", {"auto", "dp", "pbqp", "greedy", "uniform"});
  options.pins = pins_from(arguments);
  options.baselines = arguments.has("--report");
  options.config_path = arguments.text("--output", beside_work(arguments, ".best.json"));
  if (arguments.has("--max-memory")) options.max_memory = max_memory_from(arguments);
  if (arguments.has("--max-error")) options.max_error = max_error_from(arguments);
  options.kl_divergence = arguments.choice("--metric", {"rms", "kl"}) == "kl";
  if (const std::string path = arguments.text("--calibration"); is_folder(path)) {
    Requests samples = requests_in(arguments, path);
    options.calibration = std::move(samples.feeds);
    if (requests.usage.empty()) requests.usage = std::move(samples.usage);
  } else if (arguments.has("--calibration")) {
    options.calibration = samples_in(path);
  }
  if (options.max_error && options.calibration.empty() && (requests.usage.empty() || requests.feeds.empty()))
    throw InputError("--max-error needs samples of real inputs: give --calibration, or record a program");
  const Model model = load_for(arguments, requests, options.calibration);
  if (!requests.usage.empty()) drop_odd_feeds(model, requests.feeds);
  options.inputs = typical_feed(model, requests.feeds);
  options.requests = std::move(requests.feeds);
  if (arguments.text("--tasks") == "list") return print_tasks(arguments, model);
  options.tasks = chosen_tasks(arguments, model);
  const std::string records_path = arguments.text("--records", beside_work(arguments, kRecordsSuffix));
  const ReportFiles report{arguments.text("--report"), arguments.text("--dot")};
  std::vector<std::string> keep =
      files_of(model, arguments, {"--inputs", "--tuning-records", "--calibration"});
  keep.insert(keep.end(), {records_path, options.library});
  require_output_path(options.config_path, keep);
  keep.push_back(options.config_path);
  report.require_writable(keep);

  Records records = open_records(records_path, model, arguments);
  ProgressDisplay display(options);
  const TuneResult result = tune(model, records, options);
  display.erase();
  print((arguments.has("--json") ? summary_json : summary_text)(result, records.path(), options.config_path));
  resume_interrupts();
  report.write(model, {result.config, options.config_path}, records, options.inputs);
}

// Why the model cannot be tuned as it was recorded, or "".
std::string obstacle(const RecordedModel& model, const std::string& folder) {
  const std::string path = model.path;
  if (model.is_whole && model.usage.empty())
    return fmt::format("{} got no request", path.empty() ? "a model" : path);
  if (model.is_in(model.path)) return "";
  return fmt::format("{}; tune it with: graph_tune MODEL --inputs {}",
                     path.empty() ? "a model came as bytes" : path + " has moved or changed", folder);
}

std::string heading(const RecordedModel& model) {
  std::string name = fmt::format("model      {}\n", model.path.string());
  if (model.is_whole) return name;
  const std::vector<std::string> lacking = inspect(model.path).unsupported;
  return name + fmt::format("parts      ONNX Runtime runs some of it{}{}\n", lacking.empty() ? "" : ": ",
                            fmt::join(lacking, "; "));
}

void tune_recording(const Arguments& arguments) {
  const std::string folder = arguments.text("MODEL");
  const std::vector<RecordedModel> models = recorded_models(folder);
  for (const char* flag :
       {"--inputs", "--calibration", "--output", "--report", "--dot", "--dim", "--input-shapes", "--pin"}) {
    if (arguments.has(flag))
      throw InputError(fmt::format("{} is for one model; use: graph_tune MODEL --inputs {}", flag, folder));
  }
  int tuned = 0;
  int failed = 0;
  for (const RecordedModel& model : models) {
    if (const std::string why = obstacle(model, folder); !why.empty()) {
      warn(why);
      continue;
    }
    Arguments own = arguments;
    own.values["MODEL"] = {model.path};
    try {
      if (!own.has("--json")) print((tuned > 0 ? "\n" : "") + heading(model));
      tune_model(own, requests_of(model));
      ++tuned;
    } catch (const InputError& error) {
      // The shapes of a model in parts are not recorded, and it may have open dimensions.
      warn(model.is_whole ? error.what()
                          : fmt::format("{} stays untuned: {}", model.path.string(), error.what()));
      failed += model.is_whole ? 1 : 0;
    }
  }
  if (tuned == 0 || failed > 0)
    throw InputError(fmt::format("{} of the {} models in {} could be tuned", tuned, models.size(), folder));
}

void tune_and_select(const Arguments& arguments) {
  is_folder(arguments.text("MODEL")) ? tune_recording(arguments)
                                     : tune_model(arguments, given_requests(arguments));
}

void tune_only(const Arguments& arguments) {
  TuneOptions options = search_options(arguments);
  const Model model = Model::load(arguments.text("MODEL"), load_options(arguments));
  if (arguments.text("--tasks") == "list") return print_tasks(arguments, model);
  options.tasks = chosen_tasks(arguments, model);
  Records records =
      open_records(arguments.text("--output", beside_work(arguments, kRecordsSuffix)), model, arguments);
  ProgressDisplay display(options);
  const SearchSummary search = tune_kernels(model, records, options);
  display.erase();
  print((arguments.has("--json") ? search_json : search_text)(search, records.path()));
}

}  // namespace

Command main_command() {
  return {
      "",
      "Tune an ONNX model for this CPU: measure kernels, select layouts, check, and write the best config",
      "graph_tune net.onnx --records kernel.log\n"
      "graph_tune net.onnx --records kernel.log --budget 2m --threads 4 -o net.json\n"
      "graph_tune recording/ --max-error 0.02",
      join({model_flags(),
            {{"--records", "FILE", "Measurements, read and appended to; default: STEM.records.jsonl"},
             {"-o,--output", "FILE", "The config to write; default: STEM.best.json"},
             {"--solver", "NAME", "auto (the default), dp, pbqp, or the baselines greedy and uniform"},
             {"--pin", "NODE=LAYOUT",
              "Hold one node to a layout, or to an encoding such as fp32; may be repeated", Flag::kRepeated},
             {"--max-error", "E",
              "Use narrower numbers as far as the outputs change by at most this, such as 0.02"},
             {"--metric", "NAME",
              "The measure of that error: rms (the default), or kl for a language model's logits"},
             {"--max-memory", "SIZE", "The most that packed weights and arena may take, such as 60M"},
             {"--calibration", "FILE",
              "For --max-error: an .npz file of inputs, each with a leading axis of samples, or a folder of "
              ".npz files"},
             {"--inputs", "FILE",
              "An .npz file of inputs to check the outputs on; default: random ones. Several of different "
              "shapes, a folder of them or a recording tune for them all",
              Flag::kRepeated},
             {"--supported-parts", "",
              "Tune those of a model that is not wholly supported, for the provider to read the records"},
             {"--report", "FILE", "Also write an HTML page of what the tuner did"},
             dot_flag()},
            search_flags()}),
      tune_and_select};
}

Command tune_command() {
  return {"tune", "Measure kernels only, with the flags of tvmc tune",
          "graph_tune tune net.onnx -o kernel.log --trials 500 --tuner ga\n"
          "graph_tune tune net.onnx --tasks list",
          join({model_flags(),
                {{"-o,--output", "FILE", "The records to append to; default: STEM.records.jsonl"}},
                search_flags()}),
          tune_only};
}

}  // namespace graph_tune::cli
