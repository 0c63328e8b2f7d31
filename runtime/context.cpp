#include "runtime/context.h"

#include <algorithm>
#include <memory>

#include "runtime/cpu.h"

namespace graph_tune::runtime {

Context::Context(const Program& program, ThreadPool& pool)
    : program_(program),
      pool_(pool),
      bases_stride_(round_up(program.constant_base(program.constants), 2 * kCacheLine / sizeof(char*))) {
  ready_ = arena_.allocate(program.arena_bytes) &&
           bases_.allocate(bases_stride_ * sizeof(char*) * threads_) &&
           registers_.allocate(program.registers * sizeof(int64_t)) &&
           blocks_.allocate(program.blocks * sizeof(Pages)) &&
           segments_.allocate(program.segments * sizeof(Segment));
  if (!ready_) return;
  std::uninitialized_default_construct_n(blocks_.as<Pages>(), program.blocks);
  std::uninitialized_default_construct_n(segments_.as<Segment>(), program.segments);
  set_base(kArenaBase, arena_.data());
  find_constants(program.constant_data);
  ready_ = !program.is_fixed || interpret(nullptr) == Status::kDone;
}

Context::~Context() {
  if (segments_.data() == nullptr) return;
  std::destroy_n(blocks_.as<Pages>(), program_.blocks);
  std::destroy_n(segments_.as<Segment>(), program_.segments);
}

size_t Context::bytes() const {
  size_t bytes = program_.arena_bytes;
  for (uint32_t i = 0; i < program_.blocks; ++i) bytes += blocks_.as<Pages>()[i].size();
  return bytes;
}

void Context::set_base(uint32_t base, const void* data) {
  for (int thread = 0; thread < threads_; ++thread) {
    char*& entry = bases_of(thread)[base];
    // Even an equal store would take the line from its thread.
    if (entry != data) entry = static_cast<char*>(const_cast<void*>(data));
  }
}

void Context::find_constants(const void* const* addresses) {
  for (uint32_t i = 0; i < program_.constants; ++i) set_base(program_.constant_base(i), addresses[i]);
}

Status Context::run(const Request& request) {
  for (uint32_t i = 0; i < program_.inputs; ++i) set_base(kFirstPortBase + i, request.inputs[i]);
  registers_.as<int64_t>()[kRunRegister] = request.number;
  latest_ = (latest_ + 1) % kRecentRuns;
  needs_[latest_] = 0;
  const Status status = interpret(&request);
  if (!program_.is_fixed) give_back_memory();
  return status;
}

// Taking pages again costs time, so requests that recur keep theirs.
void Context::give_back_memory() {
  constexpr size_t kWorthGivingBack = size_t{16} << 20;
  most_needed_ = std::max(most_needed_, needs_[latest_]);
  if (most_needed_ < kWorthGivingBack ||
      std::count_if(needs_, needs_ + kRecentRuns, [&](size_t need) { return need > most_needed_ / 2; }) > 1)
    return;
  for (uint32_t i = 0; i < program_.blocks; ++i) blocks_.as<Pages>()[i].discard();
  scratch_.discard();
  most_needed_ = 0;
}

// Empty tasks and phases are left out.
bool Context::Segment::bind(const Instruction& instruction) {
  if (instruction.kind == Instruction::kBind) {
    phases.clear();
    task_starts.clear();
    calls.clear();
    arguments.clear();
    return task_starts.append(0);
  }
  if (instruction.kind == Instruction::kCall)
    return calls.append({static_cast<uint32_t>(instruction.value), arguments.size()});
  const uint32_t tasks = task_starts.size() - 1;
  if (instruction.kind == Instruction::kEndTask)
    return task_starts[tasks] == calls.size() || task_starts.append(calls.size());
  return tasks == (phases.size() > 0 ? phases[phases.size() - 1].task_end : 0) ||
         phases.append({static_cast<uint32_t>(instruction.value), tasks});
}

Status Context::interpret(const Request* request) {
  constexpr int64_t kPollNs = 20'000'000;
  auto* const r = registers_.as<int64_t>();
  auto* const segments = segments_.as<Segment>();
  Segment* binding = segments;
  int64_t next_poll = 0;
  const Instruction* const end = program_.script + program_.instructions;
  for (const Instruction* next = program_.script; next < end;) {
    const Instruction& instruction = *next++;
    const auto [kind, to, a, value] = instruction;
    switch (kind) {
      case Instruction::kAdd:
        if (!apply(Arithmetic::kAdd, r[a], r[value], r[to])) return Status::kOverflow;
        break;
      case Instruction::kMultiply:
        if (!apply(Arithmetic::kMultiply, r[a], r[value], r[to])) return Status::kOverflow;
        break;
      case Instruction::kDivide:
        if (!apply(Arithmetic::kDivide, r[a], r[value], r[to])) return Status::kOverflow;
        break;
      case Instruction::kMin:
        r[to] = std::min(r[a], r[value]);
        break;
      case Instruction::kMax:
        r[to] = std::max(r[a], r[value]);
        break;
      case Instruction::kSet:
        if (!apply(Arithmetic::kAdd, r[a], value, r[to])) return Status::kOverflow;
        break;
      case Instruction::kExtent:
        r[to] = request != nullptr ? request->shapes[a][value] : 0;
        break;
      case Instruction::kRead:
        r[to] = std::clamp(reinterpret_cast<const int64_t*>(bases_of(0)[a])[value], -kMaxElements - 1,
                           kMaxElements + 1);
        break;
      case Instruction::kJumpUnlessLess:
        if (r[a] >= r[to]) next += value;
        break;
      case Instruction::kJumpIfEqual:
        if (r[a] == r[to]) next += value;
        break;
      case Instruction::kRequire:
        if (r[a] >= 0) break;
        culprit_ = static_cast<uint32_t>(value);
        return Status::kUnmet;
      case Instruction::kPoll:
        if (request == nullptr || request->cancelled == nullptr || now_ns() < next_poll) break;
        if (next_poll != 0 && request->cancelled(request->user)) return Status::kCancelled;
        next_poll = now_ns() + kPollNs;
        break;
      case Instruction::kArgument:
        if (!binding->arguments.append(r[a] + value)) return Status::kOutOfMemory;
        break;
      case Instruction::kBind:
        binding = segments + value;
        [[fallthrough]];
      case Instruction::kCall:
      case Instruction::kEndTask:
      case Instruction::kEndPhase:
        if (!binding->bind(instruction)) return Status::kOutOfMemory;
        break;
      case Instruction::kRun:
        if (request == nullptr) break;
        if (const Status status = run_segment(segments[value], *request); status != Status::kDone)
          return status;
        break;
      default:
        if (const Status status = find_memory(instruction, request); status != Status::kDone) return status;
    }
  }
  return Status::kDone;
}

Status Context::find_memory(const Instruction& instruction, const Request* request) {
  const auto [kind, to, a, value] = instruction;
  const auto* r = registers_.as<int64_t>();
  const auto number = static_cast<uint32_t>(value);
  const auto bytes_in = [&](uint32_t from) { return static_cast<size_t>(std::max<int64_t>(r[from], 0)); };
  auto* blocks = blocks_.as<Pages>();
  if (kind != Instruction::kOutput && kind != Instruction::kSwap)
    needs_[latest_] = std::max(needs_[latest_], bytes_in(a));
  if (kind == Instruction::kOutput) {
    if (request == nullptr) return Status::kDone;
    const void* data = request->allocate == nullptr
                           ? request->outputs[number]
                           : request->allocate(request->user, number, r + a, bytes_in(to));
    if (data == nullptr && r[to] > 0) return Status::kOutOfMemory;
    set_base(program_.output_base(number), data);
  } else if (kind == Instruction::kScratch) {
    // A page between two threads' memory keeps one's hardware prefetch out of the other's.
    constexpr size_t kPage = 4096;
    const size_t bytes = round_up(bytes_in(a), kPage) + kPage;
    if (bytes <= scratch_bytes_) return Status::kDone;
    if (bytes > SIZE_MAX / threads_ || !scratch_.reserve(bytes * threads_, false))
      return Status::kOutOfMemory;
    scratch_bytes_ = bytes;
    for (int thread = 0; thread < threads_; ++thread)
      bases_of(thread)[kScratchBase] = scratch_.data() + bytes * thread;
  } else {
    if (kind == Instruction::kSwap) {
      blocks[number].swap(blocks[a]);
      set_base(program_.block_base(a), blocks[a].data());
    } else if (!blocks[number].reserve(bytes_in(a), kind == Instruction::kExtend)) {
      return Status::kOutOfMemory;
    }
    set_base(program_.block_base(number), blocks[number].data());
  }
  return Status::kDone;
}

void Context::run_task(void* context, uint32_t task, int thread) {
  auto& self = *static_cast<Context*>(context);
  const Segment& segment = *self.running_;
  const DenormalMode mode(!self.program_.keeps_denormals);
  char* const* bases = self.bases_of(thread);
  uint32_t repeated = segment.task_starts[task];
  for (uint32_t next = repeated; next < segment.task_starts[task + 1];) {
    const Call& call = segment.calls[next++];
    const int32_t status =
        self.program_.kernels[call.kernel](bases, segment.arguments.begin() + call.first_argument);
    if (status == kIndexOutOfRange) self.has_failed_.store(true, std::memory_order_relaxed);
    if (status == kRepeatFromNext) repeated = next;
    if (status == kRepeat) next = repeated;
  }
}

Status Context::run_segment(const Segment& segment, const Request& request) {
  const DenormalMode mode(!program_.keeps_denormals);
  if (running_ != &segment) running_ = &segment;
  int64_t start = request.phase_ns == nullptr ? 0 : now_ns();
  uint32_t task_end = 0;
  for (const Phase& phase : segment.phases) {
    const uint32_t first = task_end;
    task_end = phase.task_end;
    pool_.run(run_task, this, first, task_end - first);
    if (has_failed_.load(std::memory_order_relaxed)) {
      has_failed_ = false;
      culprit_ = phase.number;
      return Status::kIndexOutOfRange;
    }
    if (request.phase_ns != nullptr) {
      const int64_t end = now_ns();
      request.phase_ns[phase.number] += end - start;
      start = end;
    }
  }
  return Status::kDone;
}

}  // namespace graph_tune::runtime
