#include "compiler/script.h"

#include <set>
#include <utility>

#include <fmt/format.h>

namespace graph_tune {
namespace {

using runtime::Instruction;

constexpr Instruction kJump{.kind = Instruction::kJumpIfEqual};
// Symbols from this number on stand for the extents of the inputs as they are given, without bounds.
constexpr int kFirstGiven = 1 << 30;

// Makes the jump at `from` end at the next instruction to be added.
void land(std::vector<Instruction>& instructions, size_t from) {
  instructions[from].value = static_cast<int64_t>(instructions.size() - from - 1);
}

size_t add(std::vector<Instruction>& instructions, const Instruction& instruction) {
  instructions.push_back(instruction);
  return instructions.size() - 1;
}

void jump_back(std::vector<Instruction>& instructions, size_t to) {
  instructions.push_back(kJump);
  instructions.back().value = static_cast<int64_t>(to) - std::ssize(instructions);
}

uint64_t bit_of(size_t place) { return uint64_t{1} << place % 64; }

void move_all(std::vector<Instruction>& from, std::vector<Instruction>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

}  // namespace

// A formula of the dimensions is checked once they all are set.
ScriptWriter::ScriptWriter(std::span<const PortType> inputs, Program& out) : out_(out) {
  for (const bool symbols : {true, false}) {
    for (uint32_t port = 0; port < inputs.size(); ++port) {
      for (int axis = 0; axis < inputs[port].type.rank(); ++axis) {
        const Extent& extent = inputs[port].type.shape[axis];
        if (!extent.is_fixed() && (extent.symbol() != nullptr) == symbols)
          take_extent(inputs[port], port, axis);
      }
    }
  }
  flush_arithmetic();
}

void ScriptWriter::take_extent(const PortType& input, uint32_t port, int axis) {
  const Extent& extent = input.type.shape[axis];
  const Symbol* symbol = extent.symbol();
  const bool is_first = symbol != nullptr && !out_.symbol_registers.contains(symbol->number);
  const Extent given({kFirstGiven + static_cast<int>(out_.symbol_registers.size()),
                      fmt::format("axis {} of \"{}\"", axis, input.name)});
  const uint32_t number = register_of(given);
  arithmetic_.push_back({Kind::kExtent, number, port, axis});
  if (!is_first)
    return require(equal(given, extent),
                   fmt::format("the inputs disagree on the dimension {}", to_string(extent)));
  require(given >= symbol->least, symbol->why_least);
  require(given <= symbol->most, symbol->why_most);
  out_.symbol_registers[symbol->number] = number;
}

uint32_t ScriptWriter::new_register() {
  if (out_.sizes.registers == runtime::kMaxRegisters)
    throw UnsupportedError("the network has too many extents that vary");
  return out_.sizes.registers++;
}

uint32_t ScriptWriter::define(Instructions& where, Instruction instruction) {
  instruction.to = new_register();
  where.push_back(instruction);
  return instruction.to;
}

uint32_t ScriptWriter::register_of(const Symbol& symbol) {
  out_.sizes.is_fixed = false;
  const auto [entry, is_new] = out_.symbol_registers.try_emplace(symbol.number);
  if (is_new) entry->second = new_register();
  return entry->second;
}

ScriptWriter::Value ScriptWriter::value_of(const Extent& extent) {
  const uint64_t key = extent.fingerprint();
  for (const Registers* known : {&known_, &known_in_loop_}) {
    if (const auto found = known->find(key); found != known->end()) return found->second;
  }
  if (extent.is_fixed())
    return known_[key] = {define(arithmetic_, {.kind = Kind::kSet, .value = extent.fixed()})};
  if (const Symbol* symbol = extent.symbol()) {
    const SymbolBits bit = bit_of(symbols_read_.size());
    return known_[key] = {symbols_read_.emplace_back(register_of(*symbol)), false, bit};
  }
  const Extent::Parts parts = extent.parts();
  const Value a = value_of(parts.a);
  const Value b = value_of(parts.b);
  const bool in_loop = a.follows_counter || b.follows_counter;
  const uint32_t number =
      define(in_loop ? calls_ : arithmetic_, {static_cast<Kind>(parts.operation), 0, a.number, b.number});
  return (in_loop ? known_in_loop_ : known_)[key] = {number, in_loop, a.symbols | b.symbols};
}

uint32_t ScriptWriter::register_of(const Extent& extent) {
  const Value value = value_of(extent);
  symbols_of_calls_ |= value.symbols;
  return value.number;
}

void ScriptWriter::require(const Condition& condition, std::string message) {
  if (condition.always()) return;
  Requirement requirement{std::move(message)};
  const uint32_t margin = register_of(condition.margin);
  for (const auto& [number, symbol] : condition.margin.symbols()) {
    if (!symbol->name.empty()) requirement.symbols.emplace_back(symbol->name, register_of(*symbol));
  }
  arithmetic_.push_back({.kind = Kind::kRequire, .a = margin, .value = std::ssize(out_.requirements)});
  out_.requirements.push_back(std::move(requirement));
  out_.sizes.is_fixed = false;
}

void ScriptWriter::add_argument(const Extent& extent, int64_t more) {
  const uint32_t base = extent.is_fixed() ? runtime::kZeroRegister : register_of(extent);
  calls_.push_back(
      {.kind = Kind::kArgument, .a = base, .value = more + (extent.is_fixed() ? extent.fixed() : 0)});
}

void ScriptWriter::add_calls(const Task& task, std::span<const Condition> conditions,
                             std::span<const uint32_t> kernels, const OriginOf& origin_of) {
  if (std::ranges::any_of(conditions, &Condition::never)) return;
  std::vector<size_t> tests;
  for (const Condition& condition : conditions) {
    if (!condition.always())
      tests.push_back(add(calls_, {Kind::kJumpUnlessLess, register_of(condition.margin), register_of(-1)}));
  }
  std::vector<std::pair<size_t, Registers>> loops;  // the test of each, and what was known before it
  for (const auto& item : task.items) {
    if (const auto* call = std::get_if<KernelCall>(&item)) {
      // Arithmetic may stand between the arguments.
      calls_.push_back({.kind = Kind::kCall, .value = kernels[call->kernel]});
      for (const auto& argument : call->arguments) {
        const auto* pointer = std::get_if<Pointer>(&argument);
        const runtime::Reference origin = pointer != nullptr ? origin_of(*pointer) : runtime::Reference{};
        if (pointer != nullptr) add_argument(origin.base, 0);
        add_argument(pointer != nullptr ? pointer->bytes : std::get<Extent>(argument), origin.bytes);
      }
    } else if (const auto* loop = std::get_if<LoopStart>(&item)) {
      const uint32_t end = register_of(loop->range.end);
      const uint32_t counter = define(calls_, {.kind = Kind::kSet, .a = register_of(loop->range.begin)});
      loops.emplace_back(add(calls_, {Kind::kJumpUnlessLess, end, counter}), known_in_loop_);
      known_in_loop_[loop->counter.fingerprint()] = {counter, true};
    } else {
      const size_t test = loops.back().first;
      const uint32_t counter = calls_[test].a;
      calls_.push_back({Kind::kSet, counter, counter, 1});
      jump_back(calls_, test);
      land(calls_, test);
      known_in_loop_ = std::move(loops.back().second);
      loops.pop_back();
    }
  }
  for (const size_t test : tests) land(calls_, test);
}

void ScriptWriter::end_phase(size_t number) {
  calls_.push_back({.kind = Kind::kEndPhase, .value = static_cast<int64_t>(number)});
  const SymbolBits symbols = std::exchange(symbols_of_calls_, 0);
  if (segments_.empty() || segments_.back().symbols != symbols) segments_.push_back({symbols});
  move_all(calls_, segments_.back().calls);
}

void ScriptWriter::reserve(Kind kind, uint32_t block, std::span<const Extent> sizes) {
  int64_t fixed = 0;
  std::set<uint32_t> varying;
  for (const Extent& size : sizes) {
    if (size.is_fixed()) {
      fixed = std::max(fixed, size.fixed());
    } else {
      varying.insert(register_of(size));
    }
  }
  uint32_t most = register_of(fixed);
  for (const uint32_t size : varying) most = define(arithmetic_, {Kind::kMax, 0, most, size});
  memory_.push_back({.kind = kind, .a = most, .value = block});
}

void ScriptWriter::add_output(int port, const ValueType& type) {
  const uint32_t bytes = register_of(type.bytes());
  std::vector<uint32_t> extents;
  for (const Extent& extent : type.shape) extents.push_back(register_of(extent));
  const uint32_t shape = extents.empty() ? 0 : out_.sizes.registers;
  for (const uint32_t extent : extents) define(arithmetic_, {.kind = Kind::kSet, .a = extent});
  memory_.push_back({Kind::kOutput, bytes, shape, port});
}

void ScriptWriter::flush_arithmetic() {
  move_all(arithmetic_, out_.script);
  known_.clear();
  symbols_read_.clear();
  symbols_of_calls_ = 0;
}

void ScriptWriter::if_changed(uint32_t is_bound, SymbolBits symbols,
                              std::span<const std::pair<uint32_t, uint32_t>> copies,
                              const std::function<void()>& body) {
  Instructions& script = out_.script;
  std::vector<size_t> to_body = {add(script, {.kind = Kind::kJumpIfEqual, .a = is_bound})};
  for (size_t place = 0; place < copies.size(); ++place) {
    if ((symbols & bit_of(place)) == 0) continue;
    script.push_back({Kind::kJumpIfEqual, copies[place].first, copies[place].second, 1});
    to_body.push_back(add(script, kJump));
  }
  const size_t past_body = add(script, kJump);
  for (const size_t jump : to_body) land(script, jump);
  body();
  land(script, past_body);
}

// A run that fails on its way leaves `is_bound` at 0, so the next one binds all segments.
void ScriptWriter::end_basic_block() {
  if (arithmetic_.empty() && segments_.empty() && memory_.empty()) return;
  Instructions& script = out_.script;
  const uint32_t is_bound = new_register();
  const uint32_t first = std::exchange(out_.sizes.segments, out_.sizes.segments + segments_.size());
  std::vector<std::pair<uint32_t, uint32_t>> copies;
  for (const uint32_t symbol : symbols_read_) copies.emplace_back(symbol, new_register());
  if_changed(is_bound, ~SymbolBits{0}, copies, [&] {
    const uint32_t was_bound = define(script, {.kind = Kind::kSet, .a = is_bound});
    script.push_back({Kind::kSet, is_bound});
    flush_arithmetic();
    for (uint32_t i = 0; i < segments_.size(); ++i) {
      if_changed(was_bound, segments_[i].symbols, copies, [&] {
        script.push_back({.kind = Kind::kBind, .value = first + i});
        move_all(segments_[i].calls, script);
      });
    }
    for (const auto& [symbol, copy] : copies) script.push_back({Kind::kSet, copy, symbol});
    script.push_back({.kind = Kind::kSet, .to = is_bound, .value = 1});
  });
  move_all(memory_, script);
  for (uint32_t i = 0; i < segments_.size(); ++i) script.push_back({.kind = Kind::kRun, .value = first + i});
  segments_.clear();
}

void ScriptWriter::follow(const op::Control& control, uint32_t base) {
  using Control = op::Control::Kind;
  Instructions& script = out_.script;
  out_.sizes.is_fixed = false;
  if (control.opens_region()) {
    const size_t start = script.size();
    const Instruction test{Kind::kJumpUnlessLess, register_of(control.condition.margin), register_of(-1)};
    flush_arithmetic();
    regions_.push_back({start, add(script, test), control.kind == Control::kWhile});
  } else if (control.kind == Control::kEnd) {
    if (regions_.back().repeats) {
      script.push_back({.kind = Kind::kPoll});
      jump_back(script, regions_.back().start);
    }
    land(script, regions_.back().test);
    regions_.pop_back();
  } else {
    // All values are taken before any symbol changes.
    std::vector<uint32_t> values;
    for (const Extent& value : control.values)
      values.push_back(define(arithmetic_, {.kind = Kind::kSet, .a = register_of(value)}));
    flush_arithmetic();
    for (int i = 0; i < std::ssize(control.symbols); ++i) {
      const uint32_t symbol = register_of(*control.symbols[i].symbol());
      script.push_back(control.kind == Control::kBind ? Instruction{Kind::kRead, symbol, base, i}
                                                      : Instruction{Kind::kSet, symbol, values[i]});
    }
  }
}

}  // namespace graph_tune
