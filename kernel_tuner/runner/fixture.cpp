#include "kernel_tuner/runner/fixture.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernel_tuner/runner/operands.h"

namespace graph_tune {
namespace {

constexpr size_t kFixtureBytes = size_t{768} << 20;
// An odd number of cache lines between buffers keeps them from aliasing modulo 4 KiB.
constexpr size_t kGap = 17 * runtime::kCacheLine;

size_t bytes_held(const Fixture& fixture) {
  size_t bytes = fixture.expected ? fixture.expected->type().bytes() : 0;
  for (const Tensor& operand : fixture.operands) bytes += operand.type().bytes();
  return bytes + fixture.packings.bytes();
}

Location add_port(Plan& plan, Buffer::Kind kind, const TensorType& type, const Layout& layout) {
  auto& ports = kind == Buffer::Kind::kInput ? plan.inputs : plan.outputs;
  const Placement placement = padded_placement(type, layout);
  const Extent bytes = span_of(type.shape, placement) * static_cast<int64_t>(size_of(type.dtype));
  plan.buffers.push_back({.kind = kind, .bytes = bytes, .port = static_cast<int>(ports.size())});
  ports.push_back({"", type});
  return {static_cast<int>(plan.buffers.size()) - 1, placement};
}

Location add_constant(Plan& plan, const Tensor& value) {
  plan.buffers.push_back(
      {.kind = Buffer::Kind::kConstant, .bytes = static_cast<int64_t>(value.type().bytes()), .value = value});
  return {static_cast<int>(plan.buffers.size()) - 1,
          dense_placement(value.shape(), plain_layout(value.type().rank()))};
}

size_t room_for(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::kConstant ? 0 : runtime::round_up(buffer.bytes.fixed(), 4096) + kGap;
}

}  // namespace

std::shared_ptr<Fixture> FixtureCache::get(const Workload& workload) {
  const std::string key = computation_key(workload);
  const auto found = std::ranges::find(fixtures_, key, &Fixture::computation);
  if (found == fixtures_.end()) {
    fixtures_.push_front(std::make_shared<Fixture>(Fixture{key, make_operands(workload)}));
  } else {
    fixtures_.splice(fixtures_.begin(), fixtures_, found);
  }
  size_t bytes = 0;
  fixtures_.remove_if([&](const auto& fixture) {
    bytes += bytes_held(*fixture);
    return bytes > kFixtureBytes && fixture->computation != key;
  });
  return fixtures_.front();
}

StepMemory::StepMemory(Workload workload, std::shared_ptr<Fixture> fixture) : fixture_(std::move(fixture)) {
  Step step{.name = fixture_->computation, .workload = std::move(workload)};
  for (size_t i = 0; i < step.workload.operands.size(); ++i) {
    const Operand& operand = step.workload.operands[i];
    step.operands.push_back(operand.constant
                                ? add_constant(plan_, fixture_->operands[i])
                                : add_port(plan_, Buffer::Kind::kInput, operand.type, operand.layout));
  }
  step.result = add_port(plan_, Buffer::Kind::kOutput, step.workload.type(), step.workload.layout);

  size_t bytes = 0;
  for (const Buffer& buffer : plan_.buffers) bytes += room_for(buffer);
  if (!memory_.allocate(bytes)) throw std::bad_alloc();
  auto* next = memory_.as<std::byte>();
  for (size_t i = 0; i < step.operands.size(); ++i) {
    if (step.workload.operands[i].constant) continue;
    scatter_into(fixture_->operands[i], step.operands[i].placement, next);
    inputs_.push_back(next);
    next += room_for(plan_.buffers[i]);
  }
  output_ = next;
  plan_.steps.push_back(std::move(step));
  spoil_result();
}

Plan StepMemory::plan(const Schedule& schedule) const {
  Plan plan = plan_;
  plan.steps.front().schedule = schedule;
  return plan;
}

void StepMemory::spoil_result() { std::memset(output_, 0x7F, plan_.buffers.back().bytes.fixed()); }

Tensor StepMemory::result() const {
  return gather_from(workload().type(), plan_.steps.front().result.placement,
                     static_cast<const std::byte*>(output_));
}

void WeightPool::reserve(size_t cycle_bytes, size_t run_bytes) {
  cycle_ = cycle_bytes;
  const size_t needed = std::max(cycle_bytes, run_bytes);
  if (needed <= capacity_) return;
  capacity_ = 0;
  if (!memory_.allocate(needed)) throw std::bad_alloc();
  capacity_ = needed;
  // Signs alternate, so that sums stay small; no two pages are equal, so that a hypervisor cannot merge them.
  auto* values = memory_.as<float>();
  for (size_t i = 0; i < needed / sizeof(float); ++i) {
    values[i] = 1e-3F * static_cast<float>(static_cast<int>(i % 13) - 6) +
                1e-8F * static_cast<float>(static_cast<int>(i >> 10));
  }
}

const std::byte* WeightPool::next(size_t run_bytes) {
  if (cursor_ + run_bytes > cycle_) cursor_ = 0;
  return memory_.as<std::byte>() +
         std::exchange(cursor_, cursor_ + runtime::round_up(run_bytes, runtime::kCacheLine));
}

}  // namespace graph_tune
