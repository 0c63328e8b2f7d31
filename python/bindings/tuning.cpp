// Records, runners and tune().
#include "graph_tune/tune.h"
#include "python/bindings/arrays.h"
#include "python/bindings/callbacks.h"
#include "python/bindings/module.h"

namespace graph_tune::python {
namespace {

using namespace nb::literals;

std::optional<std::string> failure_of(const Record& record) {
  return record.failure == Record::Failure::kNone ? std::nullopt : std::optional(to_string(record.failure));
}

std::vector<Record> all_of(const Records& records) {
  std::vector<Record> all;
  records.for_each([&](const Record& record) { all.push_back(record); });
  return all;
}

void bind_records(nb::module_& module) {
  nb::class_<Record>(module, "Record")
      .def_static("from_string", [](const std::string& line) { return parse_record(line); })
      .def("__str__", [](const Record& record) { return to_string(record); })
      .def("__repr__", [](const Record& record) { return "<Record " + to_string(record) + ">"; })
      .def(
          "__eq__", [](const Record& a, const Record& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const Record& record) { return std::hash<std::string>()(to_string(record)); })
      .def("__getstate__", [](const Record& record) { return to_string(record); })
      .def("__setstate__",
           [](Record* self, const std::string& line) { new (self) Record(parse_record(line)); })
      .def_prop_ro("kind", [](const Record& record) { return to_string(record.kind); })
      .def_prop_ro("failure", failure_of)
      .def_prop_ro("detail", [](const Record& record) { return text(record.detail); })
      .def_ro("computation", &Record::computation)
      .def_ro("layouts", &Record::layouts)
      .def_ro("schedule", &Record::schedule)
      .def_ro("target", &Record::target)
      .def_ro("threads", &Record::threads)
      .def_ro("ns", &Record::ns)
      .def_ro("checked", &Record::checked)
      .def_ro("disturbed", &Record::disturbed);

  nb::class_<Records>(module, "Records")
      .def(nb::init<>())
      .def_static("open", [](const Path& path) { return Records::open(path, warn); })
      .def_static("read", [](const Path& path) { return Records::read(path, warn); })
      .def("append", &Records::append)
      .def("all", all_of, Released())
      .def("best", best_records, Released())
      .def("merge", [](Records& into, const Records& from) { return merge_records(from, into); }, Released());
}

void bind_options(nb::module_& module) {
  nb::class_<TuneOptions>(module, "TuneOptions")
      .def(nb::init<>())
      .def_rw("machine", &TuneOptions::machine)
      .def_rw("budget_s", &TuneOptions::budget_s)
      .def_rw("trials", &TuneOptions::trials)
      .def_rw("early_stopping", &TuneOptions::early_stopping)
      .def_rw("strategy", &TuneOptions::strategy)
      .def_rw("seed", &TuneOptions::seed)
      .def_rw("winograd", &TuneOptions::winograd)
      .def_rw("remeasure", &TuneOptions::remeasure)
      .def_rw("timeout_s", &TuneOptions::timeout_s)
      .def_rw("parallel", &TuneOptions::parallel)
      .def_rw("solver", &TuneOptions::solver)
      .def_rw("desired_layout", &TuneOptions::desired_layout)
      .def_rw("pins", &TuneOptions::pins)
      .def_rw("max_memory", &TuneOptions::max_memory)
      .def_rw("max_error", &TuneOptions::max_error)
      .def_rw("kl_divergence", &TuneOptions::kl_divergence)
      .def_rw("library", &TuneOptions::library)
      .def_rw("config_path", &TuneOptions::config_path);
}

nb::object fields_of(const Progress& progress) {
  return nb::builtins()["dict"]("phase"_a = progress.phase, "elapsed_s"_a = progress.elapsed_s,
                                "left_s"_a = progress.left_s, "trials"_a = progress.trials,
                                "predicted_ms"_a = progress.predicted_ms);
}

nb::object fields_of(const TuneResult& result) {
  return nb::builtins()["dict"](
      "config"_a = result.config, "solver"_a = result.solver, "optimal"_a = result.optimal,
      "predicted_ms"_a = result.predicted_ms, "lower_bound_ms"_a = result.lower_bound_ms,
      "median_ms"_a = result.median_ms, "error"_a = result.error, "threads"_a = result.search.threads,
      "trials"_a = result.search.trials, "failures"_a = result.search.failures,
      "disturbed"_a = result.search.disturbed, "transforms"_a = result.transforms, "copies"_a = result.copies,
      "measured_steps"_a = result.measured_steps, "estimated_steps"_a = result.estimated_steps,
      "precision_error"_a = result.precision ? std::optional(result.precision->error) : std::nullopt,
      "encodings"_a = result.precision.value_or(PrecisionSummary()).shares);
}

// Copies, since the metric may write to them.
nb::list feeds_of(const std::vector<NamedTensors>& samples) {
  nb::list feeds;
  for (const NamedTensors& sample : samples) {
    nb::dict feed;
    for (const auto& [name, tensor] : sample) feed[text(name)] = to_array(tensor).attr("copy")();
    feeds.append(feed);
  }
  return feeds;
}

nb::object run_tuning(const Model& model, Records& records, TuneOptions options, const NamedArrays& inputs,
                      const Build& build, nb::handle runner, nb::handle progress,
                      const std::vector<NamedArrays>& calibration, nb::handle metric) {
  for (const NamedArrays& sample : calibration) options.calibration.push_back(borrow_tensors(sample));
  if (!metric.is_none()) {
    options.metric = [metric](const auto& samples, const auto& outputs, const auto& expected) {
      return with_gil([&] {
        return nb::cast<double>(nb::float_(metric(samples, feeds_of(outputs), feeds_of(expected))));
      });
    };
  }
  options.inputs = borrow_tensors(inputs);
  options.build = build_function(build, options.timeout_s);
  if (!runner.is_none()) options.runner = runner_of(runner);
  if (!progress.is_none()) {
    options.progress = [progress](const Progress& now) { with_gil([&] { progress(fields_of(now)); }); };
  }
  options.warn = warn;
  options.cancelled = check_signals;
  TuneResult result;
  {
    const GilReleased released;
    result = tune(model, records, options);
  }
  return fields_of(result);
}

}  // namespace

void bind_tuning(nb::module_& module) {
  bind_records(module);
  bind_options(module);
  module.def("tune", run_tuning, "model"_a, "records"_a, "options"_a, "inputs"_a, "build"_a.none(),
             "runner"_a.none(), "progress"_a.none(), "calibration"_a, "metric"_a.none());

  module.def("describe_machine", describe_machine);
  nb::class_<Runner>(module, "LocalRunner")
      .def(
          "__init__",
          [](Runner* self, const Build& build, int parallel) {
            new (self) Runner(local_runner(build_function(build), parallel));
          },
          "build"_a = nb::none(), "parallel"_a = 0)
      .def_ro("machine", &Runner::machine)
      .def(
          "run", [](const Runner& runner, const std::vector<std::string>& jobs) { return runner.run(jobs); },
          "jobs"_a, Released());
}

}  // namespace graph_tune::python
