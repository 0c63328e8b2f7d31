#include "compiler/executable.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <new>

#include "graph_tune/error.h"
#include "runtime/builtins.h"

namespace graph_tune {
namespace {

runtime::Kernel address_of(const ObjectCode& kernel, const LoadedCode& code) {
  static const std::map<std::string, runtime::Kernel> kBuiltins = {
      {"gt_integers", runtime::gt_integers}, {"gt_find", runtime::gt_find},
      {"gt_suppress", runtime::gt_suppress}, {"gt_top_k", runtime::gt_top_k},
      {"gt_scatter", runtime::gt_scatter},   {"gt_cum_sum", runtime::gt_cum_sum},
      {"gt_append", runtime::gt_append}};
  if (!kernel.bytes) return kBuiltins.at(kernel.symbol);
  void* address = code(kernel.symbol);
  if (address == nullptr) throw std::runtime_error("the loaded code lacks the kernel " + kernel.symbol);
  return reinterpret_cast<runtime::Kernel>(address);
}

LoadedCode load_kernels(std::vector<ObjectCode> kernels) {
  std::erase_if(kernels, [](const ObjectCode& kernel) { return !kernel.bytes; });
  return load_objects(kernels);
}

// Unlike Tensor's own, its memory is not cleared.
Tensor uninitialised(TensorType type) {
  constexpr std::align_val_t kAlignment{runtime::kCacheLine};
  auto* data = static_cast<std::byte*>(::operator new(type.bytes(), kAlignment));
  return {std::move(type), {data, [](std::byte* own) { ::operator delete(own, kAlignment); }}};
}

[[noreturn]] void fail(runtime::Status status, const Program& program, const runtime::Context& context) {
  if (status == runtime::Status::kOutOfMemory) throw std::bad_alloc();
  if (status == runtime::Status::kCancelled) throw Interrupted();
  if (status == runtime::Status::kOverflow) throw InputError("a size overflows 64 bits; check the inputs");
  if (status == runtime::Status::kIndexOutOfRange) {
    throw InputError(fmt::format("an index is out of range where \"{}\" is computed; check the inputs",
                                 program.step_names[program.first_steps[context.culprit()]]));
  }
  const auto& [message, symbols] = program.requirements[context.culprit()];
  std::vector<std::string> values;
  for (const auto& [name, number] : symbols)
    values.push_back(fmt::format("{} is {}", name, context.value_of(number)));
  throw InputError(values.empty() ? message : fmt::format("{} ({})", message, fmt::join(values, ", ")));
}

}  // namespace

void check_type(const TensorInfo& port, const TensorType& given) {
  const auto fits = [](int64_t extent, int64_t own) { return extent < 0 || extent == own; };
  if (given.dtype == port.type.dtype && std::ranges::equal(port.type.shape, given.shape, fits)) return;
  throw InputError(fmt::format("input \"{}\" has the wrong {}: it is {}, but the model takes {}", port.name,
                               given.dtype == port.type.dtype ? "shape" : "type", to_string(given),
                               to_string(port.type)));
}

Executable::Executable(Program program, std::shared_ptr<runtime::ThreadPool> pool, LoadedCode code)
    : program_(std::move(program)),
      pool_(std::move(pool)),
      code_(code ? std::move(code) : load_kernels(program_.kernels)) {
  for (const ObjectCode& kernel : program_.kernels) kernels_.push_back(address_of(kernel, code_));
  for (const PackedConstant& constant : program_.constants) addresses_.push_back(constant.data.get());
  add_context(idle_);
}

void Executable::add_context(std::list<runtime::Context>& contexts) {
  const runtime::Program linked{program_.sizes, program_.script.data(), kernels_.data(), addresses_.data()};
  if (!contexts.emplace_back(linked, *pool_).is_ready()) throw std::bad_alloc();
}

void Executable::serve(const runtime::Request& request) {
  if (library_) return library_(request);
  std::list<runtime::Context> own;
  if (const std::scoped_lock lock(*mutex_); !idle_.empty()) own.splice(own.end(), idle_, idle_.begin());
  if (own.empty()) add_context(own);
  pool_->add_requests(1);
  const auto give_back = [&](runtime::Context*) {
    pool_->add_requests(-1);
    const std::scoped_lock lock(*mutex_);
    idle_.splice(idle_.begin(), own);
  };
  const std::unique_ptr<runtime::Context, decltype(give_back)> context(&own.front(), give_back);
  if (const runtime::Status status = context->run(request); status != runtime::Status::kDone)
    fail(status, program_, *context);
}

void Executable::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                     std::span<const int64_t* const> shapes, int64_t number) {
  serve({.inputs = inputs.data(), .shapes = shapes.data(), .outputs = outputs.data(), .number = number});
}

std::vector<Tensor> Executable::evaluate(std::span<const Tensor> inputs, const RunOptions& options) {
  if (inputs.size() != program_.inputs.size())
    throw InputError(
        fmt::format("the network takes {} inputs, not {}", program_.inputs.size(), inputs.size()));
  std::vector<const void*> data(inputs.size());
  std::vector<const int64_t*> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_type(program_.inputs[i], inputs[i].type());
    data[i] = inputs[i].data();
    shapes[i] = inputs[i].shape().data();
  }
  // What the callbacks are given.
  struct Run {
    const Program& program;
    const RunOptions& options;
    std::vector<Tensor> results;
  } own{program_, options, std::vector<Tensor>(program_.outputs.size())};
  const auto allocate = [](void* user, uint32_t output, const int64_t* shape, size_t) -> void* {
    auto& [program, given, results] = *static_cast<Run*>(user);
    const TensorType& declared = program.outputs[output].type;
    TensorType type{declared.dtype, {shape, shape + declared.rank()}};
    results[output] =
        given.allocate ? given.allocate(output, std::move(type)) : uninitialised(std::move(type));
    return results[output].data();
  };
  const auto cancelled = [](void* user) { return static_cast<Run*>(user)->options.cancelled(); };
  serve({.inputs = data.data(),
         .shapes = shapes.data(),
         .allocate = allocate,
         .cancelled = options.cancelled ? +cancelled : nullptr,
         .user = &own,
         .number = options.number,
         .phase_ns = options.phase_ns});
  return std::move(own.results);
}

std::vector<double> Executable::profile(std::span<const Tensor> inputs, int repeat) {
  const std::vector<int>& first_steps = program_.first_steps;
  const size_t phases = first_steps.size() - 1;
  const std::vector<Tensor> outputs = evaluate(inputs);
  const auto same_memory = [&](size_t output, const TensorType&) { return outputs[output]; };
  std::vector<std::vector<int64_t>> runs(std::max(repeat, 1), std::vector<int64_t>(phases));
  for (std::vector<int64_t>& phase_ns : runs)
    evaluate(inputs, {.allocate = same_memory, .phase_ns = phase_ns.data()});
  std::vector<double> step_ns;
  for (const int64_t bytes : program_.step_bytes) step_ns.push_back(static_cast<double>(bytes + 1));
  const auto median = runs.begin() + std::ssize(runs) / 2;
  for (size_t phase = 0; phase < phases; ++phase) {
    std::ranges::nth_element(runs, median, {}, [&](const std::vector<int64_t>& ns) { return ns[phase]; });
    const std::span steps(step_ns.begin() + first_steps[phase], step_ns.begin() + first_steps[phase + 1]);
    double bytes = 0;
    for (const double share : steps) bytes += share;
    for (double& share : steps) share *= static_cast<double>((*median)[phase]) / bytes;
  }
  return step_ns;
}

size_t Executable::weights_bytes() const {
  size_t bytes = 0;
  for (const PackedConstant& constant : program_.constants)
    bytes += constant.is_weights ? runtime::round_up(constant.bytes, runtime::kCacheLine) : 0;
  return bytes;
}

void Executable::rebase_weights(const std::byte* memory) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const PackedConstant& constant = program_.constants[i];
    if (constant.is_weights)
      addresses_[i] = std::exchange(memory, memory + runtime::round_up(constant.bytes, runtime::kCacheLine));
  }
  for (runtime::Context& context : idle_) context.find_constants(addresses_.data());
}

SymbolValues Executable::symbol_values() const {
  const std::scoped_lock lock(*mutex_);
  SymbolValues values;
  if (idle_.empty()) return values;
  for (const auto& [symbol, number] : program_.symbol_registers)
    values[symbol] = idle_.front().value_of(number);
  return values;
}

size_t Executable::working_bytes() const {
  const std::scoped_lock lock(*mutex_);
  return idle_.empty() ? program_.sizes.arena_bytes : idle_.front().bytes();
}

}  // namespace graph_tune
