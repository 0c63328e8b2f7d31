/* A neural network compiled by graph_tune for x86-64 (x86_64-pc-linux-gnu).

   input 0: "x" float32[1,16,12,12]
   output 0: "y" float32[1,8,12,12]

   Tensors are dense and row-major. A bool takes one byte, 0 or 1. */
#ifndef NET_GRAPH_TUNE_H
#define NET_GRAPH_TUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum net_status {
  NET_OK = 0,
  NET_INDEX_OUT_OF_RANGE = 1,
  NET_UNSUPPORTED_CPU = 2,
  NET_OUT_OF_MEMORY = 3,
  NET_BAD_ARGUMENT = 4,
  NET_BAD_SHAPE = 5
} net_status;

const char* net_status_message(net_status status);

typedef struct net_tensor {
  const char* name;
  const char* type; /* as in NumPy: "float32", "uint8", "bool" and so on */
  int rank;
  const int64_t* shape; /* -1 for an extent that varies */
  size_t bytes;         /* 0 if one does */
} net_tensor;

enum { NET_INPUTS = 1, NET_OUTPUTS = 1 };

/* NULL when there is no such input or output. */
const net_tensor* net_input(int index);
const net_tensor* net_output(int index);

/* The threads and the working memory of one run at a time. Contexts share the weights, and may run at once. */
typedef struct net_context net_context;

/* With 0 threads, it uses 2, or as many CPUs as the process may if that is fewer.
   On failure *context is NULL. */
net_status net_create(int threads, net_context** context);

/* Takes one buffer for each input and each output, aligned to its element type; 64 bytes is fastest.
   An output must overlap no other buffer. Allocates nothing, unless extents inside the network depend on data.
   Returns NET_BAD_SHAPE if an input or an output has an extent that varies. */
net_status net_run(net_context* context, const void* const* inputs, void* const* outputs);

typedef struct net_result {
  const void* data;
  const int64_t* shape;
  size_t bytes;
} net_result;

/* Runs on inputs of these shapes, and fills one result for each output. The context owns their memory. It stays
   valid while the next run reads it, and no longer. Allocates only for shapes that need more than any before. */
net_status net_run_shaped(net_context* context, const void* const* inputs, const int64_t* const* shapes,
                                net_result* results);

/* Why the context's last run failed. */
const char* net_error(const net_context* context);

/* Accepts NULL. */
void net_destroy(net_context* context);

#ifdef __cplusplus
}
#endif

#endif
