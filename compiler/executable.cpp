#include "compiler/executable.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>

#include "graph_tune/error.h"
#include "runtime/builtins.h"
#include "runtime/context.h"
#include "support/fork_guard.h"

namespace graph_tune {
namespace {

runtime::Kernel address_of(const ObjectCode& kernel, const LoadedCode& code) {
  static const std::map<std::string, runtime::Kernel> kBuiltins = {
      {"gt_integers", runtime::gt_integers}, {"gt_find", runtime::gt_find},
      {"gt_suppress", runtime::gt_suppress}, {"gt_top_k", runtime::gt_top_k},
      {"gt_scatter", runtime::gt_scatter},   {"gt_cum_sum", runtime::gt_cum_sum}};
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

}  // namespace

void check_type(const TensorInfo& port, const TensorType& given) {
  const auto fits = [](int64_t extent, int64_t own) { return extent < 0 || extent == own; };
  if (given.dtype == port.type.dtype && std::ranges::equal(port.type.shape, given.shape, fits)) return;
  throw InputError(fmt::format("input \"{}\" has the wrong {}: it is {}, but the model takes {}", port.name,
                               given.dtype == port.type.dtype ? "shape" : "type", to_string(given),
                               to_string(port.type)));
}

struct Executable::State {
  std::unique_ptr<runtime::Context> new_context() const {
    auto context = std::make_unique<runtime::Context>(
        runtime::Program{program.sizes, program.script.data(), kernels.data(), addresses.data()},
        pool->threads());
    if (!context->is_ready()) throw std::bad_alloc();
    return context;
  }

  // A context, for as long as a run has it. The first needs no lock, since most programs run one at a time.
  class Lease {
   public:
    explicit Lease(State& state) : state_(state) {
      ++state.runs;
      if (!state.is_first_taken.exchange(true, std::memory_order_acquire)) return;
      const ForkGuard guard;
      const std::scoped_lock lock(state.spares_mutex);
      is_new_ = state.spares.empty();
      if (is_new_) return;
      spare_ = std::move(state.spares.back());
      state.spares.pop_back();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      --state_.runs;
      if (!spare_ && !is_new_) state_.is_first_taken.store(false, std::memory_order_release);
      if (!spare_) return;
      const ForkGuard guard;
      const std::scoped_lock lock(state_.spares_mutex);
      state_.spares.push_back(std::move(spare_));
    }

    runtime::Context& context() {
      if (is_new_ && !spare_) spare_ = state_.new_context();
      return spare_ ? *spare_ : *state_.first;
    }

   private:
    State& state_;
    std::unique_ptr<runtime::Context> spare_;
    bool is_new_ = false;
  };

  // Where there is a run for every thread, workers would only take the cores from them.
  static void share_threads(void* data, runtime::ParallelFor::Work work, void* context, uint32_t first,
                            uint32_t count) {
    const auto& self = *static_cast<State*>(data);
    if (self.runs.load(std::memory_order_relaxed) < self.pool->threads())
      return self.pool->run(work, context, first, count);
    for (uint32_t task = first; task < first + count; ++task) work(context, task, 0);
  }

  // What the callbacks of a request are given.
  struct Run {
    State& state;
    const RunOptions* options = nullptr;
    std::vector<Tensor> results;
  };

  void run(runtime::Request request, Run& run) {
    request.user = &run;
    request.threads = {share_threads, this, pool->threads()};
    Lease lease(*this);
    runtime::Context& context = lease.context();
    if (const runtime::Status status = context.run(request); status != runtime::Status::kDone)
      fail(status, context);
  }

  std::vector<Tensor> evaluate(std::span<const Tensor> tensors, const RunOptions& options,
                               int64_t* phase_ns) {
    const std::vector<TensorInfo>& inputs = program.inputs;
    if (tensors.size() != inputs.size())
      throw InputError(fmt::format("the network takes {} inputs, not {}", inputs.size(), tensors.size()));
    std::vector<const void*> data(tensors.size());
    std::vector<const int64_t*> shapes(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      check_type(inputs[i], tensors[i].type());
      data[i] = tensors[i].data();
      shapes[i] = tensors[i].shape().data();
    }
    const auto allocate = [](void* user, uint32_t output, const int64_t* shape, size_t) -> void* {
      auto& [state, given, results] = *static_cast<Run*>(user);
      const TensorType& declared = state.program.outputs[output].type;
      TensorType type{declared.dtype, {shape, shape + declared.rank()}};
      return (results[output] =
                  given->allocate ? given->allocate(output, std::move(type)) : uninitialised(std::move(type)))
          .data();
    };
    const auto cancelled = [](void* user) { return static_cast<Run*>(user)->options->cancelled(); };
    Run own{*this, &options, std::vector<Tensor>(program.outputs.size())};
    run({.inputs = data.data(),
         .shapes = shapes.data(),
         .allocate = allocate,
         .cancelled = options.cancelled ? +cancelled : nullptr,
         .number = options.number,
         .phase_ns = phase_ns},
        own);
    return std::move(own.results);
  }

  [[noreturn]] void fail(runtime::Status status, const runtime::Context& context) const {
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

  Program program;
  std::shared_ptr<runtime::ThreadPool> pool;
  LoadedCode code;
  std::vector<runtime::Kernel> kernels;
  std::vector<const void*> addresses;  // of the constants

  std::atomic<int> runs = 0;
  std::unique_ptr<runtime::Context> first;
  std::atomic<bool> is_first_taken = false;
  std::mutex spares_mutex;
  std::vector<std::unique_ptr<runtime::Context>> spares;
};

Executable::Executable(Program program, std::shared_ptr<runtime::ThreadPool> pool, LoadedCode code)
    : state_(new State{std::move(program), std::move(pool), std::move(code)}) {
  State& state = *state_;
  if (!state.code) state.code = load_kernels(state.program.kernels);
  for (const ObjectCode& kernel : state.program.kernels)
    state.kernels.push_back(address_of(kernel, state.code));
  for (const PackedConstant& constant : state.program.constants)
    state.addresses.push_back(constant.data.get());
  state.first = state.new_context();
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

void Executable::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                     std::span<const int64_t* const> shapes, int64_t number) {
  State::Run run{*state_};
  state_->run({.inputs = inputs.data(), .shapes = shapes.data(), .outputs = outputs.data(), .number = number},
              run);
}

std::vector<Tensor> Executable::evaluate(std::span<const Tensor> inputs, const RunOptions& options) {
  return state_->evaluate(inputs, options, nullptr);
}

std::vector<double> Executable::profile(std::span<const Tensor> inputs, int repeat) {
  const std::vector<int>& first_steps = state_->program.first_steps;
  const size_t phases = first_steps.size() - 1;
  const std::vector<Tensor> outputs = evaluate(inputs);
  const RunOptions same_memory{.allocate = [&](size_t output, const TensorType&) { return outputs[output]; }};
  std::vector<std::vector<int64_t>> runs(std::max(repeat, 1), std::vector<int64_t>(phases));
  for (std::vector<int64_t>& phase_ns : runs) state_->evaluate(inputs, same_memory, phase_ns.data());
  std::vector<double> step_ns;
  for (const int64_t bytes : state_->program.step_bytes) step_ns.push_back(static_cast<double>(bytes + 1));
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
  for (const PackedConstant& constant : state_->program.constants)
    bytes += constant.is_weights ? runtime::round_up(constant.bytes, runtime::kCacheLine) : 0;
  return bytes;
}

void Executable::rebase_weights(const std::byte* memory) {
  for (size_t i = 0; i < state_->addresses.size(); ++i) {
    const PackedConstant& constant = state_->program.constants[i];
    if (constant.is_weights)
      state_->addresses[i] =
          std::exchange(memory, memory + runtime::round_up(constant.bytes, runtime::kCacheLine));
  }
  state_->first->find_constants(state_->addresses.data());
}

size_t Executable::working_bytes() const { return state_->first->bytes(); }

int Executable::threads() const { return state_->pool->threads(); }
runtime::ThreadPool& Executable::pool() { return *state_->pool; }
const Program& Executable::program() const { return state_->program; }

}  // namespace graph_tune
