#include "driver/running/compiled_library.h"

#include <elf.h>
#include <fmt/format.h>

#include <cstring>
#include <regex>
#include <sstream>

#include "codegen/targets.h"
#include "graph/dtype.h"
#include "runtime/cpus.h"
#include "support/files.h"

namespace graph_tune {
namespace {

constexpr int kVaryingPortsVersion = 2;  // the latest

struct CTensor {
  const char* name;
  const char* type;
  int rank;
  const int64_t* shape;
  size_t bytes;
};

struct CResult {
  const void* data;
  const int64_t* shape;
  size_t bytes;
};

std::vector<TensorInfo> describe(const CTensor* (*tensor_at)(int)) {
  std::vector<TensorInfo> infos;
  while (const CTensor* tensor = tensor_at(static_cast<int>(infos.size()))) {
    const auto dtype = dtype_named(tensor->type);
    if (!dtype)
      throw InputError(fmt::format("the library has a tensor of the unknown type {}", tensor->type));
    infos.push_back({tensor->name, {*dtype, Shape(tensor->shape, tensor->shape + tensor->rank)}});
  }
  return infos;
}

// The system's loader dies of a signal on a library that is cut short, and calls a foreign one missing.
void check_loadable(const std::filesystem::path& path) {
  Elf64_Ehdr header{};
  first_bytes(path, sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
  const std::string name = path;
  if (!first_bytes(path, SELFMAG).starts_with(ELFMAG)) {
    throw InputError(name + " is no shared library; a static one runs only inside a program");
  }
  // Loading runs the file's code, which nobody expects of a file that passes for a model.
  if (!std::regex_search(path.filename().string(), std::regex(R"(\.so(\.[0-9]+)*$)"))) {
    throw InputError(
        name + " is machine code, not a model; it is loaded only under a name that ends in .so or .so.N");
  }
  if (header.e_shoff == 0 ||
      std::filesystem::file_size(path) < header.e_shoff + size_t{header.e_shnum} * header.e_shentsize) {
    throw InputError(name + " is cut short; compile it again");
  }
  if (header.e_machine != (host_target().triple.starts_with("aarch64") ? EM_AARCH64 : EM_X86_64)) {
    throw InputError(name + " was compiled for another architecture than this machine's");
  }
}

// The library's functions, with a context of theirs.
struct Interface {
  template <class Signature>
  Signature* function(const std::string& suffix) const {
    void* address = code(name + "_" + suffix);
    if (address == nullptr) throw InputError(fmt::format("{} does not export {}_{}", path, name, suffix));
    return reinterpret_cast<Signature*>(address);
  }

  void check(int status) const {
    if (status != 0) throw InputError(path + ": " + function<const char*(int)>("status_message")(status));
  }

  void operator()(const runtime::Request& request) {
    if (run_shaped != nullptr &&
        run_shaped(context.get(), request.inputs, request.shapes, results.data()) != 0)
      throw InputError(path + ": " + function<const char*(const void*)>("error")(context.get()));
    for (uint32_t i = 0; i < results.size(); ++i) {
      const auto [data, shape, bytes] = results[i];
      outputs[i] =
          request.allocate != nullptr ? request.allocate(request.user, i, shape, bytes) : request.outputs[i];
      if (run_shaped != nullptr) std::memcpy(outputs[i], data, bytes);
    }
    if (run_shaped == nullptr) check(run(context.get(), request.inputs, outputs.data()));
  }

  std::string path;
  LoadedCode code;
  std::string name;
  int (*run)(void*, const void* const*, void* const*) = nullptr;
  int (*run_shaped)(void*, const void* const*, const int64_t* const*, CResult*) = nullptr;  // if ports vary
  std::shared_ptr<void> context;
  std::vector<CResult> results;
  std::vector<void*> outputs;
};

}  // namespace

CompiledLibrary load_compiled_library(const std::filesystem::path& path, int threads) {
  check_loadable(path);
  Interface library{path, load_libraries({&path, 1})};
  const auto* summary = static_cast<const char*>(library.code("graph_tune_library"));
  if (summary == nullptr)
    throw InputError(library.path + " is a library, but not one that graph_tune compiled");
  int version = 0;
  int own_threads = 1;
  Program program;
  std::istringstream words(summary);
  words >> version >> library.name >> own_threads >> program.sizes.arena_bytes >> program.live_bytes >>
      program.constants.emplace_back().bytes;
  if (version < 1 || version > kVaryingPortsVersion)
    throw InputError(library.path + " comes from a newer graph_tune");
  if (threads == 0) threads = std::min(own_threads, runtime::usable_cpus());

  auto* const output_at = library.function<const CTensor*(int)>("output");
  program.outputs = describe(output_at);
  std::vector<TensorInfo> sample = program.inputs = describe(library.function<const CTensor*(int)>("input"));
  while (const CTensor* output = output_at(static_cast<int>(library.results.size())))
    library.results.push_back({nullptr, output->shape, output->bytes});
  library.outputs.resize(library.results.size());
  library.run = library.function<int(void*, const void* const*, void* const*)>("run");
  if (version == kVaryingPortsVersion) {
    library.run_shaped = library.function<std::remove_pointer_t<decltype(library.run_shaped)>>("run_shaped");
    for (TensorInfo& input : sample) {
      for (int64_t& extent : input.type.shape) words >> extent;
    }
  }
  const auto destroy = library.function<void(void*)>("destroy");
  void* context = nullptr;
  library.check(library.function<int(int, void**)>("create")(threads, &context));
  library.context = {context, destroy};
  return {{std::move(program), Executable::Library(std::move(library))}, threads, std::move(sample)};
}

}  // namespace graph_tune
