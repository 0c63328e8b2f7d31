// What one step is lowered to: kernels, calls and packed weights. All of it is data, so the same step can be
// timed in a runner, run in a network, or linked into a library.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "graph_tune/tensor.h"
#include "plan/fields.h"
#include "plan/ranges.h"
#include "runtime/kernel.h"

namespace graph_tune {

struct KernelSpec;  // plan/kernel_spec.h

// A function of the signature runtime::Kernel.
struct Kernel {
  // Equal for equal code on one target. Generated kernels are "gt_" and a hash of their spec.
  std::string symbol;
  std::shared_ptr<const KernelSpec> spec;
  std::vector<Extent> parameters;     // what varies in the spec; each call starts with these
  runtime::Kernel builtin = nullptr;  // of runtime/builtins.h, in place of a spec
};

struct Pointer {
  enum class Space : uint8_t {
    kOperand,   // the buffer of operand `index`, from its start: a placement's offset is in `bytes`
    kResult,    // the result's buffer, likewise
    kPacked,    // packing number `index`
    kScratch,   // the running thread's own memory
    kArgument,  // to an emitter: whatever the words of the arguments from `index` on refer to
  };

  Space space = Space::kOperand;
  int index = 0;
  DType dtype = DType::kFloat32;
  Extent bytes;  // may be negative or past the end, where the kernel adds to it

  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
  Pointer operator+(const Extent& elements) const {
    return {space, index, dtype, bytes + elements * element_bytes()};
  }
};

struct Region {
  Pointer start;
  int64_t bytes = 0;
};
using Regions = std::vector<Region>;

// For so many register tiles, each turn of the innermost loop prefetches `step` bytes further on.
struct Prefetch {
  Pointer start;
  Extent tiles;  // negative: for all that remain
  Extent step;

  auto fields() { return std::tie(start, tiles, step); }
};

struct KernelCall {
  int kernel = 0;
  std::vector<std::variant<Pointer, Extent>> arguments;
};

// Repeats all up to the matching LoopEnd.
struct LoopStart {
  Extent counter;
  Interval range;
};
struct LoopEnd {};

// Calls that run in order on one thread. The tasks of a step are independent of each other.
class Task {
 public:
  // `arguments` is the kernel's own list, which its emitter reads too.
  template <class Arguments>
  void call(int kernel, Arguments arguments) {
    KernelCall call{kernel};
    for_each_field(arguments,
                   Overloaded{[&](const Pointer& pointer) { call.arguments.emplace_back(pointer); },
                              [&](const Extent& extent) { call.arguments.emplace_back(extent); }});
    items.emplace_back(std::move(call));
  }

  // Runs `body` for each number of a fixed range. Of one that varies, it runs it once, on a loop's counter.
  void loop(const Interval& range, const std::function<void(const Extent&)>& body);
  // Cuts a range that runs through consecutive lines of `length`, and visits (line, range within the line).
  void for_each_line(const Interval& whole, const Extent& length,
                     const std::function<void(const Extent&, const Interval&)>& visit);

  // Visits even pieces of at most `limit` elements, unless the range is empty. A limit of 0 is none.
  void for_each_piece(const Interval& whole, const Extent& limit,
                      const std::function<void(const Interval&)>& visit);
  void unless_empty(const Interval& range, const std::function<void()>& body) {
    loop({0, (range.size() > 0).indicator()}, [&](const Extent&) { body(); });
  }

  std::vector<std::variant<KernelCall, LoopStart, LoopEnd>> items;

 private:
  int depth_ = 0;
};

// Constant data in the order that a kernel reads it.
struct Packing {
  size_t bytes = 0;
  int operand = -1;  // the constant that it is made from, if any
  // Fills zeroed memory that is aligned to 64 bytes, given that operand in row-major order. Safe to call from
  // any thread.
  std::function<void(const Tensor& operand, std::byte* packed)> fill;
  // Set when any finite floats would take the same time, so a runner may point the step at other memory.
  bool is_weights = false;
  // Equal for two packings of one computation and operand exactly when they fill the same bytes.
  std::string key;
  bool is_verbatim = false;  // the operand has these very bytes
};

struct StepCode {
  std::vector<Kernel> kernels;
  std::vector<Packing> packings;  // best laid out in this order: kernels prefetch past their own
  std::vector<Task> tasks;        // neighbours touch neighbouring data
  Extent scratch_bytes;
};

}  // namespace graph_tune
