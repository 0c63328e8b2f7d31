#include "codegen/vectors.h"

#include <cstdlib>
#include <numeric>

namespace graph_tune::emit {
namespace {

llvm::Align alignment(Address address) { return llvm::Align(address.element_bytes()); }

Value zero_like(Value vector) { return llvm::Constant::getNullValue(vector->getType()); }

template <class Source>
Value shuffle(Builder& k, Value a, Value b, int count, const Source& source) {
  llvm::SmallVector<int, 64> mask;
  for (int lane = 0; lane < count; ++lane) mask.push_back(source(lane));
  return k.ir().CreateShuffleVector(a, b, mask);
}

// AVX-512's masks are free. AVX2's masked stores are slow on AMD, so LLVM cuts a short vector into pieces.
bool use_mask(Builder& k, const LaneCount& count) {
  return count.varying || (count.most < k.lanes() && k.lanes() == 16);
}

Value load_run(Builder& k, Address address, const LaneCount& count) {
  if (use_mask(k, count)) {
    auto* type = llvm::FixedVectorType::get(address.element, k.lanes());
    return k.ir().CreateMaskedLoad(type, address.pointer, alignment(address), lane_mask(k, count),
                                   llvm::Constant::getNullValue(type));
  }
  return slice(k, load_whole(k, address, count.most), 0, k.lanes());
}

void store_run(Builder& k, Value vector, Address address, const LaneCount& count) {
  if (use_mask(k, count)) {
    k.ir().CreateMaskedStore(slice(k, vector, 0, k.lanes()), address.pointer, alignment(address),
                             lane_mask(k, count));
  } else {
    k.ir().CreateAlignedStore(slice(k, vector, 0, count.most), address.pointer, alignment(address));
  }
}

// The lanes that follow each other in memory.
int run_of(const Stride& lanes, int count) { return lanes.block > 0 ? std::min(lanes.block, count) : count; }

// Missing rows are zero. Works within 128-bit parts first, where x86's shuffles are cheapest.
Values transpose(Builder& k, Values rows) {
  const int n = k.lanes();
  rows.resize(n, zero_like(rows[0]));
  const auto pick = [&](Value a, Value b, std::array<int, 4> from) {
    return shuffle(k, a, b, n, [&](int lane) { return lane / 4 * 4 + from[lane % 4]; });
  };
  for (int r = 0; r < n; r += 4) {
    const Value low01 = pick(rows[r], rows[r + 1], {0, n, 1, n + 1});
    const Value high01 = pick(rows[r], rows[r + 1], {2, n + 2, 3, n + 3});
    const Value low23 = pick(rows[r + 2], rows[r + 3], {0, n, 1, n + 1});
    const Value high23 = pick(rows[r + 2], rows[r + 3], {2, n + 2, 3, n + 3});
    rows[r] = pick(low01, low23, {0, 1, n, n + 1});
    rows[r + 1] = pick(low01, low23, {2, 3, n + 2, n + 3});
    rows[r + 2] = pick(high01, high23, {0, 1, n, n + 1});
    rows[r + 3] = pick(high01, high23, {2, 3, n + 2, n + 3});
  }
  for (int size = 4; size < n; size *= 2) {
    for (int r = 0; r < n; ++r) {
      if ((r & size) != 0) continue;
      const Value a = rows[r];
      const Value b = rows[r + size];
      rows[r] = shuffle(k, a, b, n, [&](int lane) { return (lane & size) != 0 ? n + lane - size : lane; });
      rows[r + size] =
          shuffle(k, a, b, n, [&](int lane) { return (lane & size) != 0 ? n + lane : lane + size; });
    }
  }
  return rows;
}

// Otherwise it goes lane by lane, and those that do not count repeat the last that does.
bool moves_as_runs(Address address, const Stride& lanes, const LaneCount& count) {
  return lanes.step == 1 && (!count.varying || address.element_bytes() >= 4);
}

bool lies_across(const Stride& lanes, const Stride& step, int pixels) {
  return lanes.has_gaps() && step.step == 1 && pixels > 1;
}

}  // namespace

int width_of(Value vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

Value slice(Builder& k, Value vector, int first, int count) {
  const int width = width_of(vector);
  if (first == 0 && count == width) return vector;
  return shuffle(k, vector, zero_like(vector), count,
                 [&](int lane) { return std::min(first + lane, width); });
}

Value join(Builder& k, Values vectors) {
  const int total = width_of(vectors[0]) * static_cast<int>(vectors.size());
  while (vectors.size() > 1) {
    if (vectors.size() % 2 != 0) vectors.push_back(zero_like(vectors[0]));
    for (size_t i = 0; i < vectors.size(); i += 2) {
      vectors[i / 2] =
          shuffle(k, vectors[i], vectors[i + 1], 2 * width_of(vectors[i]), [](int lane) { return lane; });
    }
    vectors.resize(vectors.size() / 2);
  }
  return slice(k, vectors[0], 0, total);
}

Index offset_of(const Stride& stride, Index x, int64_t delta) {
  if (stride.block == 0) return x * stride.step + delta * stride.step;
  if (delta % stride.block != 0) x = x + delta % stride.block;
  return x / stride.block * stride.block_step + x % stride.block + delta / stride.block * stride.block_step;
}

Address lane_at(Builder& k, Address address, const Stride& lanes, const LaneCount& count, int lane) {
  return count.varying ? address + count.within(lane, k.zero()) * lanes.step : address + lanes.at(lane);
}

std::vector<LaneCount> in_vectors(Builder& k, const LaneCount& count) {
  std::vector<LaneCount> vectors;
  for (int lane = 0; lane < count.most; lane += k.lanes())
    vectors.push_back(count.varying ? count : std::min(k.lanes(), count.most - lane));
  return vectors;
}

Value broadcast(Builder& k, Address address) {
  return k.ir().CreateVectorSplat(k.lanes(), k.ir().CreateLoad(address.element, address.pointer));
}

Value broadcast(Builder& k, Address address, const Stride& stride, int count) {
  if (count == 1 || count == k.lanes()) return load(k, address, stride, count);
  auto* type = llvm::FixedVectorType::get(address.element, count);
  const Value run = stride.step == 1 ? k.ir().CreateAlignedLoad(type, address.pointer, alignment(address))
                                     : load(k, address, stride, count);
  return shuffle(k, run, zero_like(run), k.lanes(), [&](int lane) { return lane % count; });
}

Value broadcast_run(Builder& k, Address address, const Stride& stride, int count) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::Type* word = ir.getIntNTy(8 * count * address.element_bytes());
  const Value run = stride.step == 1
                        ? ir.CreateAlignedLoad(word, address.pointer, alignment(address))
                        : ir.CreateBitCast(slice(k, load(k, address, stride, count), 0, count), word);
  return ir.CreateBitCast(ir.CreateVectorSplat(k.lanes(), run),
                          llvm::FixedVectorType::get(address.element, count * k.lanes()));
}

Value load_whole(Builder& k, Address address, int count) {
  // Volatile, or LLVM gathers neighbouring loads ahead of their uses, and a full register file spills.
  return k.ir().CreateAlignedLoad(llvm::FixedVectorType::get(address.element, count), address.pointer,
                                  alignment(address), true);
}

Values add_neighbours(Builder& k, Values vectors, int count) {
  for (; count > 1; count /= 2) {
    if (vectors.size() % 2 != 0) vectors.push_back(vectors.back());
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const auto every_other = [&](int first) {
        return shuffle(k, vectors[i], vectors[i + 1], k.lanes(), [&](int lane) { return 2 * lane + first; });
      };
      const Value even = every_other(0);
      vectors[i / 2] = k.ir().CreateFAdd(even, every_other(1));
    }
    vectors.resize(vectors.size() / 2);
  }
  return vectors;
}

Value partners(Builder& k, Value vector, int distance) {
  return shuffle(k, vector, vector, k.lanes(), [&](int lane) { return lane ^ distance; });
}

Value across_lanes(Builder& k, Value vector, llvm::function_ref<Value(Value, Value)> combine) {
  for (int distance = 1; distance < k.lanes(); distance *= 2)
    vector = combine(vector, partners(k, vector, distance));
  return vector;
}

Value lane_mask(Builder& k, const LaneCount& count) {
  llvm::IRBuilder<>& ir = k.ir();
  llvm::SmallVector<uint32_t, 16> numbers(k.lanes());
  std::iota(numbers.begin(), numbers.end(), 0);
  const Value limit = ir.CreateTrunc(count.varying.value_or(k.index(count.most)).value, ir.getInt32Ty());
  return ir.CreateICmpSLT(llvm::ConstantDataVector::get(ir.getContext(), numbers),
                          ir.CreateVectorSplat(k.lanes(), limit));
}

Value load(Builder& k, Address address, const Stride& lanes, const LaneCount& count) {
  if (lanes.step == 0 || count.most == 1) return broadcast(k, address);
  if (!moves_as_runs(address, lanes, count)) {
    Value vector = broadcast(k, address);
    for (int lane = 1; lane < count.most; ++lane) {
      const Value element =
          k.ir().CreateLoad(address.element, lane_at(k, address, lanes, count, lane).pointer);
      vector = k.ir().CreateInsertElement(vector, element, lane);
    }
    return vector;
  }
  const int run = run_of(lanes, count.most);
  if (run == count.most) return load_run(k, address, count);
  Values runs;
  for (int lane = 0; lane < count.most; lane += run) {
    runs.push_back(slice(k, load_run(k, address + lanes.at(lane), std::min(run, count.most - lane)), 0, run));
  }
  return slice(k, join(k, runs), 0, k.lanes());
}

void store(Builder& k, Value vector, Address address, const Stride& lanes, const LaneCount& count) {
  if (count.varying && moves_as_runs(address, lanes, count)) return store_run(k, vector, address, count);
  if (count.varying) {
    for (int lane = count.most; lane-- > 0;)
      k.ir().CreateStore(k.ir().CreateExtractElement(vector, lane),
                         lane_at(k, address, lanes, count, lane).pointer);
    return;
  }
  const int run = lanes.step == 1 ? run_of(lanes, count.most) : 1;
  for (int lane = 0; lane < count.most; lane += run) {
    const Address to = address + lanes.at(lane);
    if (run == 1) {
      k.ir().CreateStore(k.ir().CreateExtractElement(vector, lane), to.pointer);
    } else {
      store_run(k, lane == 0 ? vector : slice(k, vector, lane, run), to, std::min(run, count.most - lane));
    }
  }
}

void prefetch_pixels(Builder& k, Address address, const Extent& step, int64_t pixels) {
  if (step == 0) return;
  const int64_t in_a_line =
      step.is_fixed() ? std::max<int64_t>(1, 64 / address.element_bytes() / std::abs(step.fixed())) : 1;
  for (int64_t p = 0; p < pixels; p += in_a_line) k.prefetch(address + p * step);
}

Values load_pixels(Builder& k, Address address, const Stride& lanes, const LaneCount& count,
                   const Stride& step, int pixels) {
  Values vectors;
  if (!lies_across(lanes, step, pixels)) {
    for (int p = 0; p < pixels; ++p) {
      vectors.push_back(p > 0 && step.step == 0 ? vectors[0] : load(k, address + step.at(p), lanes, count));
    }
    return vectors;
  }
  for (int first = 0; first < pixels; first += k.lanes()) {
    const int some = std::min(k.lanes(), pixels - first);
    Values rows;
    for (int lane = 0; lane < count.most; ++lane)
      rows.push_back(load(k, lane_at(k, address + step.at(first), lanes, count, lane), step, some));
    rows = transpose(k, rows);
    vectors.insert(vectors.end(), rows.begin(), rows.begin() + some);
  }
  return vectors;
}

void store_pixels(Builder& k, const Values& vectors, Address address, const Stride& lanes,
                  const LaneCount& count, const Extent& step) {
  const int pixels = static_cast<int>(vectors.size());
  if (!lies_across(lanes, {step}, pixels)) {
    for (int p = 0; p < pixels; ++p) store(k, vectors[p], address + p * step, lanes, count);
    return;
  }
  for (int first = 0; first < pixels; first += k.lanes()) {
    const int some = std::min(k.lanes(), pixels - first);
    const Values rows = transpose(k, {vectors.begin() + first, vectors.begin() + first + some});
    for (int i = 0; i < count.most; ++i) {
      const int lane = count.varying ? count.most - 1 - i : i;
      store(k, rows[lane], lane_at(k, address + first, lanes, count, lane), {1}, some);
    }
  }
}

}  // namespace graph_tune::emit
