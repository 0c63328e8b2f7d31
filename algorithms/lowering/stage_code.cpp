#include "algorithms/lowering/stage_code.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <stdexcept>

#include "support/hash.h"

namespace graph_tune {

int StepBuilder::reserve_kernel() {
  code_.kernels.emplace_back();
  return static_cast<int>(code_.kernels.size()) - 1;
}

void StepBuilder::define_kernel(int number, Kernel kernel) { code_.kernels[number] = std::move(kernel); }

int StepBuilder::add_kernel(Kernel kernel) {
  const int number = reserve_kernel();
  define_kernel(number, std::move(kernel));
  return number;
}

Pointer StepBuilder::add_packing(Packing packing, DType dtype) {
  code_.packings.push_back(std::move(packing));
  return {Pointer::Space::kPacked, static_cast<int>(code_.packings.size()) - 1, dtype};
}

Bound StepBuilder::add_table(const Tensor& table, const std::string& key) {
  const size_t bytes = table.type().bytes();
  const auto fill = [table, bytes](const Tensor&, std::byte* packed) {
    std::memcpy(packed, table.data(), bytes);
  };
  const std::string_view contents(reinterpret_cast<const char*>(table.data()), bytes);
  const Placement placement = dense_placement(table.shape(), plain_layout(table.type().rank()));
  return {table.type(), geometry_of(table.shape(), placement),
          add_packing({bytes, -1, fill, false, key + " " + digest(contents)}, table.dtype())};
}

Bound StepBuilder::in_memory(const Bound& operand, const Layout& layout) {
  if (!operand.constant) return operand;
  const Shape& shape = operand.type.shape;
  const bool one_channel = layout.block > 0 && shape[1] == 1;
  const Layout packed_layout = one_channel ? plain_layout(operand.type.rank()) : layout;
  const Placement placement = dense_placement(shape, packed_layout);
  const auto fill = [placement](const Tensor& value, std::byte* packed) {
    scatter_into(value, placement, packed);
  };
  const size_t bytes = span_of(shape, placement).fixed() * size_of(operand.type.dtype);
  Packing packing{bytes, operand.buffer.index,     fill,
                  false, to_string(packed_layout), packed_layout == plain_layout(operand.type.rank())};
  return {operand.type, geometry_of(shape, placement), add_packing(std::move(packing), operand.type.dtype)};
}

Pointer StepBuilder::add_scratch(const Extent& elements, DType dtype) {
  Pointer start{Pointer::Space::kScratch, 0, dtype, code_.scratch_bytes};
  code_.scratch_bytes += round_up(elements * start.element_bytes(), 64);
  return start;
}

StepCode StepBuilder::finish(std::vector<Task> tasks) && {
  std::erase_if(tasks, [](const Task& task) { return task.items.empty(); });
  const std::vector<Kernel> defined = std::exchange(code_.kernels, {});
  std::map<std::string_view, int> numbers;
  for (Task& task : tasks) {
    for (auto& item : task.items) {
      auto* call = std::get_if<KernelCall>(&item);
      if (call == nullptr) continue;
      const Kernel& kernel = defined[call->kernel];
      const auto [entry, is_new] = numbers.try_emplace(kernel.symbol, numbers.size());
      if (is_new) code_.kernels.push_back(kernel);
      call->kernel = entry->second;
      call->arguments.insert(call->arguments.begin(), kernel.parameters.begin(), kernel.parameters.end());
    }
  }
  code_.tasks = std::move(tasks);
  return std::move(code_);
}

void for_each_share_of_rows(const Extent& images, const Extent& height, Share share, Task& task,
                            const std::function<void(const Extent&, const Interval&)>& visit) {
  if (images.is_fixed() || !height.is_fixed())
    return task.for_each_line(share.of(images * height), height, visit);
  const Interval rows = share.of(height);
  if (rows.size() != 0) task.loop({0, images}, [&](const Extent& image) { visit(image, rows); });
}

void StageCode::add_strip(const Strip& /*strip*/, Task& /*task*/) {
  throw std::logic_error("this algorithm cannot be part of a chain");
}

}  // namespace graph_tune
