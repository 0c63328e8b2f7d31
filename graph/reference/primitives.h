// The reference of each primitive. All of them write into a zeroed result of the right type.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/ops.h"
#include "graph/symbols.h"

namespace graph_tune::reference {

using Inputs = std::span<const Tensor>;
// Calls body(0) to body(count - 1), which are independent and take some milliseconds at most.
using Loop = std::function<void(int64_t count, const std::function<void(int64_t)>& body)>;
void in_order(int64_t count, const std::function<void(int64_t)>& body);

// Any of them, into a new tensor.
Tensor evaluate(const Op& op, Inputs inputs, const TensorType& type, const Loop& loop);

// These two leave out the epilogue.
void convolve(const op::Conv& conv, const Tensor& data, const Tensor& weights, Tensor& result,
              const Loop& loop);
void multiply(const Tensor& left, const Tensor& right, Tensor& result, const Loop& loop);

void attention(const op::Attention& attention, Inputs inputs, Tensor& result, const Loop& loop);
void append(Inputs inputs, Tensor& result);

void pool(const op::Pool& pool, const Tensor& data, Tensor& result, const Loop& loop);
// The result may be an input of the same shape.
void map(const op::Map& map, Inputs inputs, Tensor& result, const Loop& loop);

void transpose(const op::Transpose& transpose, const Tensor& data, Tensor& result);
void slice(const op::Slice& slice, const Tensor& data, Tensor& result);
void concat(const op::Concat& concat, Inputs fields, Tensor& result);
void gather(const op::Gather& gather, const Tensor& data, const Tensor& indices, Tensor& result);
void resample(const op::Resample& resample, Inputs inputs, Tensor& result);

void top_k(const op::TopK& top_k, const Tensor& data, Tensor& result);
void scatter(const op::Scatter& scatter, Inputs inputs, Tensor& result);
void cum_sum(const op::CumSum& cum_sum, const Tensor& data, Tensor& result);

void find(const Tensor& flags, Tensor& result);
void suppress(Inputs inputs, Tensor& result);

// The outputs of a graph that is not fixed. `evaluate` gets each primitive with the symbols' values put in.
using NodeEvaluator =
    std::function<Tensor(NodeId, const Op&, Inputs, const TensorType&, const SymbolValues&)>;
std::vector<Tensor> interpret(const Graph& graph, Inputs inputs, const NodeEvaluator& evaluate);

}  // namespace graph_tune::reference
