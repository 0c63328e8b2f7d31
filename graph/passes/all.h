// Every pass, each in a file of its own. A pass keeps the graph's meaning, drops the nodes that were dead
// before it, and returns whether it changed anything else. All but the first need a graph without tuples.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace graph_tune::passes {

// Limits a pass to some of the nodes.
using Chosen = std::function<bool(const Node&)>;

// A Project of a Tuple becomes that field, and a Project of a Split a Slice.
bool remove_tuples(Graph& graph);
// Marks the arithmetic and the convolutions whose values must be those of the plain computation, so that
// later passes and the kernels leave them as they are written.
bool mark_exact(Graph& graph);
// Drops the marks that no kernel would heed, so that such a node shares its records with an unmarked one.
bool unmark_exact(Graph& graph);

// Moves quantising up, and dequantising down, through all that only moves or picks values, so that those run
// on narrow tensors. A Map that reads a dequantised tensor reads the narrow one instead.
bool move_quantisation(Graph& graph);
// Gives a Conv or MatMul the narrow weights, and the narrow data, that its operands were made from. Their
// scales go into its epilogue. It must come before constants are folded.
bool narrow_products(Graph& graph);

// Lets the epilogue of a product of integers multiply a scale or zero point that is found at run time by the
// constants of each channel, which would take a step of its own.
bool inline_scalars(Graph& graph);

// Evaluates what is known ahead of time, empty tensors included. A broadcast constant stays small.
bool fold_constants(Graph& graph);
// Also evaluates what makes_large_mask() leaves, unless an Attention reads it.
bool fold_unread_masks(Graph& graph);

// Merges nodes that apply one primitive to the same inputs. Constants are never compared.
bool share_subexpressions(Graph& graph);

// Inlines one-element constants, looks through broadcasts, tidies expressions and drops identities.
bool simplify_maps(Graph& graph);

// Drops and merges views, and turns a Gather of evenly spaced indices into a Slice.
bool simplify_views(Graph& graph);

// Rejoins adjacent Slices, nests Concats that extend one another, and lets a Slice read its field directly.
bool simplify_concats(Graph& graph);

// Moves Concats with zeros into the window of the Conv that reads them.
bool fold_padding(Graph& graph);

// Moves a Transpose past elementwise Maps, Concats and Slices when another Transpose waits behind them.
bool sink_transposes(Graph& graph);

// Moves an elementwise Map into the epilogue of a Conv or MatMul before it, across Reshapes and Transposes.
bool fuse_epilogues(Graph& graph);
bool fuse_into_epilogues(Graph& graph, const Chosen& maps);

// Moves a scalar factor from a MatMul's operand to its epilogue.
bool move_factors(Graph& graph);

// Folds the per-channel scales and shifts that open an epilogue into constant weights and one bias.
bool fold_scales(Graph& graph);

// Fuses each Map into the one Map that needs it. The first leaves reductions alone.
bool fuse_elementwise(Graph& graph);
bool fuse_reductions(Graph& graph);
bool fuse_maps_into(Graph& graph, const Chosen& maps);

// Lets convolutions read a channel shuffle's sources directly, by permuting their weights.
bool fold_shuffles(Graph& graph);

// Runs a 1x1 Conv on the smaller side of an average Pool after it, or of an upsampled field before it.
bool shrink_pointwise(Graph& graph);

// Lets a MatMul read a matrix that several of its batches share, as grouped heads of attention do, without
// repeating it in memory.
bool share_heads(Graph& graph);

// Where only one row of a result is read, as a classifier reads one token, computes only that: the Slice
// moves up through what works row by row.
bool hoist_slices(Graph& source);

// Makes one Attention of two MatMuls and the softmax between them.
bool fuse_attention(Graph& graph);

// Runs a transformer's layers on the real tokens of a padded batch alone, as far as no output depends on the
// others. It lies in graph/packing/.
bool pack_tokens(Graph& graph, bool if_fixed);

// Gives a decoder's Attention the past keys and values, so that their copies into the present ones can bypass
// the CPU's caches.
bool read_past(Graph& source);

// Stores a decoder's weights as float16 where that changes none of them, as in a model that was trained so.
// Its products of one token wait for memory.
bool halve_weights(Graph& source);

// Enlarges along the other axes first, where a Resample enlarges the outermost of several by much.
bool split_resamples(Graph& graph);

// Gives every node a name of its own.
bool name_nodes(Graph& graph);

}  // namespace graph_tune::passes
