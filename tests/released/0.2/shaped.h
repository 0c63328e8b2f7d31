/* A neural network compiled by graph_tune for x86-64 (x86_64-pc-linux-gnu).

   input 0: "x" "float32[batch,16,height,20]"
   output 0: "y" "float32[batch,16,height,20]"

   Tensors are dense and row-major. A bool takes one byte, 0 or 1. */
#ifndef SHAPED_GRAPH_TUNE_H
#define SHAPED_GRAPH_TUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum shaped_status {
  SHAPED_OK = 0,
  SHAPED_INDEX_OUT_OF_RANGE = 1,
  SHAPED_UNSUPPORTED_CPU = 2,
  SHAPED_OUT_OF_MEMORY = 3,
  SHAPED_BAD_ARGUMENT = 4,
  SHAPED_BAD_SHAPE = 5
} shaped_status;

const char* shaped_status_message(shaped_status status);

typedef struct shaped_tensor {
  const char* name;
  const char* type; /* as in NumPy: "float32", "uint8", "bool" and so on */
  int rank;
  const int64_t* shape; /* -1 for an extent that varies */
  size_t bytes;         /* 0 if one does */
} shaped_tensor;

enum { SHAPED_INPUTS = 1, SHAPED_OUTPUTS = 1 };

/* NULL when there is no such input or output. */
const shaped_tensor* shaped_input(int index);
const shaped_tensor* shaped_output(int index);

/* The threads and the working memory of one run at a time. Contexts share the weights, and may run at once. */
typedef struct shaped_context shaped_context;

/* With 0 threads, it uses 2, or as many CPUs as the process may if that is fewer.
   On failure *context is NULL. */
shaped_status shaped_create(int threads, shaped_context** context);

/* Takes one buffer for each input and each output, aligned to its element type; 64 bytes is fastest.
   An output must overlap no other buffer. Allocates nothing, unless extents inside the network depend on data.
   Returns SHAPED_BAD_SHAPE if an input or an output has an extent that varies. */
shaped_status shaped_run(shaped_context* context, const void* const* inputs, void* const* outputs);

typedef struct shaped_result {
  const void* data;
  const int64_t* shape;
  size_t bytes;
} shaped_result;

/* Runs on inputs of these shapes, and fills one result for each output. The context owns their memory. It stays
   valid while the next run reads it, and no longer. Allocates only for shapes that need more than any before. */
shaped_status shaped_run_shaped(shaped_context* context, const void* const* inputs, const int64_t* const* shapes,
                                shaped_result* results);

/* Why the context's last run failed. */
const char* shaped_error(const shaped_context* context);

/* Accepts NULL. */
void shaped_destroy(shaped_context* context);

#ifdef __cplusplus
}
#endif

#endif
