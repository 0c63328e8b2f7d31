// The main form, which tunes a model and writes its config, and graph_tune tune, which only measures.
#include <fmt/format.h>

#include <charconv>
#include <cstring>
#include <utility>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"
#include "cli/report.h"
#include "cli/tuning.h"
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

// Each array has one more leading axis than its input.
std::vector<NamedTensors> samples_from(const std::string& path) {
  std::vector<NamedTensors> samples;
  bool is_first = true;
  for (const auto& [name, all] : load_npz(path)) {
    const Shape& shape = all.shape();
    if (shape.empty() || all.type().elements() == 0 ||
        (!std::exchange(is_first, false) && shape[0] != std::ssize(samples))) {
      throw InputError(fmt::format(
          "{}: \"{}\" is {}, but every array needs the same number of samples along its first axis", path,
          name, to_string(all.type())));
    }
    samples.resize(shape[0]);
    const std::byte* from = all.data();
    for (NamedTensors& sample : samples) {
      Tensor one({all.dtype(), {shape.begin() + 1, shape.end()}});
      std::memcpy(one.data(), from, one.type().bytes());
      from += one.type().bytes();
      sample[name] = std::move(one);
    }
  }
  if (samples.empty()) throw InputError(path + " holds no samples");
  return samples;
}

double max_error_from(const Arguments& arguments) {
  const std::string text = arguments.text("--max-error");
  double value = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || !(value > 0))
    throw InputError("--max-error is \"" + text + "\"; use a number above 0, such as 0.02");
  if (!arguments.has("--calibration"))
    throw InputError("--max-error needs samples of real inputs: give --calibration");
  return value;
}

size_t max_memory_from(const Arguments& arguments) {
  const std::string text = arguments.text("--max-memory");
  const size_t bytes = parse_bytes(text).value_or(0);
  if (bytes == 0) throw InputError("--max-memory is \"" + text + "\"; use a size such as 60M or 1.5G");
  return bytes;
}

// Several feeds keep open what they differ in, and the typical one is then `checked`.
Model load_for(const Arguments& arguments, const NamedTensors& example,
               const std::vector<NamedTensors>& feeds, NamedTensors& checked) {
  LoadOptions options = load_options(arguments, example);
  for (size_t i = 0; feeds.size() > 1 && i < feeds.size(); ++i) {
    NamedShapes& shapes = options.samples.emplace_back();
    for (const auto& [name, tensor] : feeds[i]) shapes[name] = tensor.shape();
  }
  options.supported_parts = arguments.has("--supported-parts");
  Model model = Model::load(arguments.text("MODEL"), options);
  const std::vector<TensorInfo> typical = model.inputs();
  for (const NamedTensors& feed : feeds) {
    const auto is_fed = [&](const TensorInfo& input) {
      return feed.contains(input.name) && feed.at(input.name).type() == input.type;
    };
    if (std::ranges::all_of(typical, is_fed)) checked = feed;
  }
  return model;
}

void print_tasks(const Arguments& arguments, const Model& model) {
  print((arguments.has("--json") ? tasks_json : tasks_table)(list_tasks(model)));
}

void tune_and_select(const Arguments& arguments) {
  TuneOptions options = search_options(arguments);
  options.solver = arguments.choice("--solver", {"auto", "dp", "pbqp", "greedy", "uniform"});
  options.pins = pins_from(arguments);
  options.baselines = arguments.has("--report");
  std::vector<NamedTensors> feeds;
  for (const std::string& path : arguments.all("--inputs")) feeds.push_back(given_inputs(arguments, path));
  if (!feeds.empty()) options.inputs = feeds[0];
  options.config_path = arguments.text("--output", beside_work(arguments, ".best.json"));
  if (arguments.has("--max-memory")) options.max_memory = max_memory_from(arguments);
  if (arguments.has("--max-error")) options.max_error = max_error_from(arguments);
  if (arguments.has("--calibration")) options.calibration = samples_from(arguments.text("--calibration"));
  // Samples of a range must not fix its batch.
  const bool has_range = !load_options(arguments).ranges.empty();
  const NamedTensors& example =
      options.calibration.empty() || has_range ? options.inputs : options.calibration[0];
  const Model model = load_for(arguments, example, feeds, options.inputs);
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
      "graph_tune net.onnx --records kernel.log --budget 2m --threads 4 -o net.json",
      join({model_flags(),
            {{"--records", "FILE", "Measurements, read and appended to; default: STEM.records.jsonl"},
             {"-o,--output", "FILE", "The config to write; default: STEM.best.json"},
             {"--solver", "NAME", "auto (the default), dp, pbqp, or the baselines greedy and uniform"},
             {"--pin", "NODE=LAYOUT",
              "Hold one node to a layout, or to an encoding such as fp32; may be repeated", Flag::kRepeated},
             {"--max-error", "E",
              "Use int16 and int8 as far as the outputs change by at most this, such as 0.02"},
             {"--max-memory", "SIZE", "The most that packed weights and arena may take, such as 60M"},
             {"--calibration", "FILE",
              "For --max-error: an .npz file of inputs, each with a leading axis of samples"},
             {"--inputs", "FILE",
              "An .npz file of inputs to check the outputs on; default: random ones. Several of different "
              "shapes tune for them all",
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
