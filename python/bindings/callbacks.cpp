#include "python/bindings/callbacks.h"

#include "support/memory.h"

namespace graph_tune::python {
namespace {

void raise(const char* name, const std::exception& error) {
  PyErr_SetObject(error_class(name).ptr(), text(error.what()).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (PythonInterrupt& interrupt) {
    interrupt.error.restore();
  } catch (const BuildError& error) {
    raise("BuildError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const std::filesystem::filesystem_error& error) {
    raise("InputError", error);
  } catch (const UnsupportedError& error) {
    raise("UnsupportedError", error);
  } catch (const MachineError& error) {
    raise("MachineError", error);
  } catch (const std::bad_alloc&) {
    raise("MachineError", out_of_memory());
  }
}

}  // namespace

void warn(const std::string& message) {
  with_gil([&] { nb::module_::import_("graph_tune.errors").attr("warn")(text(message)); });
}

bool check_signals() {
  return with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return false;
  });
}

nb::object error_class(const char* name) { return nb::module_::import_("graph_tune.errors").attr(name); }

void register_errors() { nb::register_exception_translator(translate); }

nb::str text(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

BuildFunction build_function(const Build& build, double timeout_s) {
  if (!build) return {};
  if (const auto* command = std::get_if<std::string>(&*build)) return build_command(*command, timeout_s);
  return [call = std::get<BuildFunction>(*build)](const auto& object, const auto& library) {
    with_gil([&] { call(object, library); });
  };
}

Runner runner_of(nb::handle runner) {
  using Strings = std::vector<std::string>;
  // Unlike an nb::object, this may be copied and dropped without the GIL.
  std::function<nb::object(const Strings&)> run;
  std::string machine;
  if (!nb::try_cast(nb::getattr(runner, "run", nb::none()), run) || !run ||
      !nb::try_cast(nb::getattr(runner, "machine", nb::none()), machine)) {
    throw nb::type_error("a runner needs a string `machine` and a method `run`");
  }
  return {machine, [run](const Strings& jobs) {
            return with_gil([&] {
              Strings results;
              if (nb::try_cast(run(jobs), results)) return results;
              throw nb::type_error("a runner's run() must return a list of strings");
            });
          }};
}

}  // namespace graph_tune::python
