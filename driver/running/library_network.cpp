// The Network that runs a compiled library through its C interface (compiler/templates/header.h.in).
#include <elf.h>
#include <fmt/format.h>

#include <cstring>
#include <regex>
#include <sstream>

#include "codegen/loader.h"
#include "codegen/targets.h"
#include "driver/running/network.h"
#include "graph/dtype.h"
#include "graph_tune/compile.h"
#include "runtime/cpus.h"
#include "support/files.h"
#include "support/memory.h"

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

class LibraryNetwork : public Network::Impl {
 public:
  LibraryNetwork(const std::filesystem::path& path, int wanted_threads)
      : path_(path), code_(load_libraries({&path, 1})) {
    const auto* summary = static_cast<const char*>(code_("graph_tune_library"));
    if (summary == nullptr) throw InputError(path_ + " is a library, but not one that graph_tune compiled");
    int version = 0;
    std::istringstream words(summary);
    words >> version >> name_ >> threads >> memory_.arena_bytes >> memory_.live_bytes >>
        memory_.weights_bytes;
    if (version < 1 || version > kVaryingPortsVersion)
      throw InputError(path_ + " comes from a newer graph_tune");
    threads = wanted_threads != 0 ? wanted_threads : std::min(threads, runtime::usable_cpus());
    open_inputs = inputs = describe(function<const CTensor*(int)>("input"));
    ports_vary = version == kVaryingPortsVersion;
    for (size_t i = 0; ports_vary && i < inputs.size(); ++i) {
      for (int64_t& extent : inputs[i].type.shape) words >> extent;
    }
    outputs = describe(function<const CTensor*(int)>("output"));
    run_ = function<int(void*, const void* const*, void* const*)>("run");
    if (ports_vary)
      run_shaped_ = function<int(void*, const void* const*, const int64_t* const*, CResult*)>("run_shaped");

    const auto destroy = function<void(void*)>("destroy");
    void* context = nullptr;
    check(function<int(int, void**)>("create")(threads, &context));
    context_ = {context, destroy};
  }

  void run(std::span<const void* const> from, std::span<void* const> to) override {
    if (!ports_vary) return check(run_(context_.get(), from.data(), to.data()));
    std::vector<const int64_t*> shapes;
    for (const TensorInfo& input : inputs) shapes.push_back(input.type.shape.data());
    const std::vector<CResult> results = run_shaped(from, shapes);
    for (size_t i = 0; i < results.size(); ++i) std::memcpy(to[i], results[i].data, results[i].bytes);
  }

  std::vector<Tensor> evaluate(std::span<const Tensor> tensors) override {
    std::vector<const void*> from;
    std::vector<const int64_t*> shapes;
    for (const Tensor& tensor : tensors) {
      from.push_back(tensor.data());
      shapes.push_back(tensor.shape().data());
    }
    const std::vector<CResult> results = ports_vary ? run_shaped(from, shapes) : std::vector<CResult>();
    std::vector<Tensor> own;
    std::vector<void*> to;
    for (size_t i = 0; i < outputs.size(); ++i) {
      TensorType type = outputs[i].type;
      if (ports_vary) std::copy_n(results[i].shape, type.rank(), type.shape.begin());
      to.push_back(own.emplace_back(type).data());
      if (ports_vary) std::memcpy(to[i], results[i].data, results[i].bytes);
    }
    if (!ports_vary) run(from, to);
    return own;
  }

  MemoryUse memory() const override { return memory_; }

  Profile profile(std::span<const Tensor> /*inputs*/, int /*repeat*/) override {
    throw InputError(path_ + " is a library, whose steps have no names; profile its model and config");
  }

  void dump_code(const std::filesystem::path& /*folder*/, const std::string& /*format*/) const override {
    throw InputError(path_ + " is a library; dump the code of its model and config");
  }

 private:
  template <class Signature>
  Signature* function(const std::string& suffix) const {
    void* address = code_(name_ + "_" + suffix);
    if (address == nullptr) throw InputError(fmt::format("{} does not export {}_{}", path_, name_, suffix));
    return reinterpret_cast<Signature*>(address);
  }

  std::vector<CResult> run_shaped(std::span<const void* const> from, std::span<const int64_t* const> shapes) {
    std::vector<CResult> results(outputs.size());
    if (run_shaped_(context_.get(), from.data(), shapes.data(), results.data()) != 0)
      throw InputError(path_ + ": " + function<const char*(const void*)>("error")(context_.get()));
    return results;
  }

  void check(int status) const {
    if (status != 0) throw InputError(path_ + ": " + function<const char*(int)>("status_message")(status));
  }

  std::string path_;
  LoadedCode code_;
  std::string name_;
  MemoryUse memory_;
  int (*run_)(void*, const void* const*, void* const*) = nullptr;
  int (*run_shaped_)(void*, const void* const*, const int64_t* const*, CResult*) = nullptr;
  std::shared_ptr<void> context_;
};

}  // namespace

Network open_library(const std::filesystem::path& path, int threads) try {
  check_loadable(path);
  return Network(std::make_unique<LibraryNetwork>(path, threads));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
