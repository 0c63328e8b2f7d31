// Calls from C++, which runs without the GIL, into Python, and the errors that cross in either direction.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "graph_tune/runner.h"
#include "python/bindings/gil.h"

namespace graph_tune::python {

namespace nb = nanobind;

using Path = std::filesystem::path;
using Released = nb::call_guard<GilReleased>;

// A KeyboardInterrupt or a SystemExit. C++ winds up as for any cancellation, and Python gets it back.
struct PythonInterrupt : Interrupted {
  explicit PythonInterrupt(nb::python_error raised) : error(std::move(raised)) {}
  nb::python_error error;
};

template <class Call>
auto with_gil(const Call& call) {
  const GilHeld gil;
  try {
    return call();
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_Exception)) throw;
    throw PythonInterrupt(std::move(error));
  }
}

// A Warn, which issues a GraphTuneWarning.
void warn(const std::string& message);

// For the `cancelled` of an options struct: runs Python's signal handlers, and throws what they raise.
bool check_signals();

// A class of graph_tune.errors.
nb::object error_class(const char* name);
void register_errors();

// Paths and the names in a model need not be UTF-8.
nb::str text(const std::string& bytes);

// A command, which gets `timeout_s` as in build_command(), or a callable.
using Build = std::optional<std::variant<std::string, BuildFunction>>;
BuildFunction build_function(const Build& build, double timeout_s = 0);

// Of an object with the members `machine` and `run`.
Runner runner_of(nb::handle runner);

}  // namespace graph_tune::python
