// Vectors to and from memory in any layout. A load or store of `count` lanes touches exactly those; the
// other lanes of a loaded vector hold values that mean nothing.
#pragma once

#include "codegen/builder.h"
#include "plan/kernel_spec.h"

namespace graph_tune::emit {

int width_of(Value vector);
// Lanes [first, first + count) of a vector; lanes past its end are zero.
Value slice(Builder& k, Value vector, int first, int count);
// The vectors, all of one width, end to end.
Value join(Builder& k, Values vectors);

// The offset of coordinate x + delta, both multiples of the vector's width where there are blocks.
Index offset_of(const Stride& stride, Index x, int64_t delta = 0);

// Where that lane lies, or the last that counts.
Address lane_at(Builder& k, Address address, const Stride& lanes, const LaneCount& count, int lane);
// The count of each vector that so many lanes fill. One that varies fits a single vector.
std::vector<LaneCount> in_vectors(Builder& k, const LaneCount& count);

// One element in every lane.
Value broadcast(Builder& k, Address address);
// Repeats `count` elements of one block over a vector.
Value broadcast(Builder& k, Address address, const Stride& stride, int count);
// Repeats `count` elements of one block once for each lane, in a vector of that many times the elements.
Value broadcast_run(Builder& k, Address address, const Stride& stride, int count);
// The sums of each `count` neighbouring lanes, a power of two, in order. Lanes after the last sum hold
// anything.
Values add_neighbours(Builder& k, Values vectors, int count);
// Each lane gets the one whose number differs in the bit `distance`.
Value partners(Builder& k, Value vector, int distance);
// What `combine` makes of all lanes, in each of them.
Value across_lanes(Builder& k, Value vector, llvm::function_ref<Value(Value, Value)> combine);
Value load(Builder& k, Address address, const Stride& lanes, const LaneCount& count);
void store(Builder& k, Value vector, Address address, const Stride& lanes, const LaneCount& count);
// True in the lanes that count.
Value lane_mask(Builder& k, const LaneCount& count);
// Of any width.
Value load_whole(Builder& k, Address address, int count);
inline Value load(Builder& k, Address address) { return load(k, address, {1}, k.lanes()); }
inline void store(Builder& k, Value vector, Address address) { store(k, vector, address, {1}, k.lanes()); }

// Prefetches one vector's place at some pixels, a cache line at most once.
void prefetch_pixels(Builder& k, Address address, const Extent& step, int64_t pixels);

// One vector for each of `pixels` neighbours. Where the pixels are contiguous and the lanes are not, they
// move as vectors of pixels and are transposed in registers.
Values load_pixels(Builder& k, Address address, const Stride& lanes, const LaneCount& count,
                   const Stride& step, int pixels);
void store_pixels(Builder& k, const Values& vectors, Address address, const Stride& lanes,
                  const LaneCount& count, const Extent& step);

}  // namespace graph_tune::emit
