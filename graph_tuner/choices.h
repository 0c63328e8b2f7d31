// Everything that may be chosen at each node: how a kernel runs, and where a tensor lives.
#pragma once

#include <vector>

#include "graph_tuner/catalogue.h"
#include "graph_tuner/offers.h"

namespace graph_tune {

constexpr int kNoFusion = -1;

// One way to run a kernel node. A fusion is a chain in one set of layouts; it is a choice of each of its
// nodes.
struct KernelChoice {
  int candidate = kNoCandidate;
  int fusion = kNoFusion;
  bool absorbed = false;  // a later node of the fusion runs the candidate
  // For each of the node's inputs. Nothing for a constant, and for the node before in a fusion.
  std::vector<std::optional<Layout>> inputs;
  Layout layout;
  unsigned families = 0;  // bit f: a network that is uniform in family_layouts()[f] may choose it
  EncodingOption option;
  int writes = kNoConversion;  // in place of its float32 result
};

// Where a tensor is first written, or what it is a view of.
struct Home {
  Version version;                 // in a concat, the worst that it could be
  int port = -1;                   // the output whose buffer it is
  NodeId concat = -1;              // the concat that it lies in
  int fusion = kNoFusion;          // set when it never reaches memory
  int conversion = kNoConversion;  // set when only that narrow form does

  bool holds_tensor() const { return fusion == kNoFusion && conversion == kNoConversion; }
};

// A home of a view, and the version of its input that gives it.
struct Alias {
  int input_home = -1;  // or -1 for the dense copy in `layout`
  Layout layout;
  int home = 0;
};

// A layout of a join, and the layout of each field's slot in it.
struct Joining {
  Layout layout;
  std::vector<Layout> slots;
};

struct NodeChoices {
  std::vector<KernelChoice> kernels;
  std::vector<Home> homes;  // none for a dead node, or a constant that only kernels read
  std::vector<Joining> joinings;
  std::vector<Alias> aliases;
  std::vector<Layout> view_copies;  // dense copies of its input that a view may ask for
};

struct Choices {
  std::vector<TensorUse> uses;
  std::vector<Offer> offers;
  std::vector<NodeChoices> nodes;
  std::vector<std::vector<NodeId>> fusions;  // the nodes of each
  std::vector<Conversion> conversions;
  std::optional<Layout> desired;
};

// Throws InputError on a pin that a node cannot take.
Choices list_choices(const Graph& graph, const SelectionOptions& options, Catalogue& catalogue);

// Adds the ways to run `chain`, one node or several, to the choices of its nodes. Needs the homes of its
// operands.
void add_kernel_choices(const Graph& graph, const std::vector<NodeId>& chain, const Encodings& encodings,
                        Catalogue& catalogue, Choices& choices);

}  // namespace graph_tune
