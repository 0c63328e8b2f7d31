/* Runs one compiled text encoder on sentences of two lengths, and prints a checksum of each result.

     graph_tune compile encoder.onnx --dim sequence_length=8:512 -o libnet.so
     cc -O2 -I. examples/encode_text.c -L. -lnet -Wl,-rpath,'$ORIGIN' -o encode_text
     ./encode_text

   Each input must be int64 of the shape [batch, length]. The first takes the tokens, one whose name holds
   "mask" takes ones, and any other zeros. */
#include <stdio.h>
#include <string.h>

#include "net.h"

enum { kLongest = 12 };

static int encode(net_context* context, const int64_t* tokens, int64_t length) {
  static const int64_t kZeros[kLongest] = {0};
  static const int64_t kOnes[kLongest] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  const int64_t shape[] = {1, length};
  const void* inputs[NET_INPUTS];
  const int64_t* shapes[NET_INPUTS];
  for (int i = 0; i < NET_INPUTS; ++i) {
    if (net_input(i)->rank != 2 || strcmp(net_input(i)->type, "int64") != 0) {
      fprintf(stderr, "encode_text: the input %s takes no tokens\n", net_input(i)->name);
      return 1;
    }
    inputs[i] = i == 0 ? tokens : strstr(net_input(i)->name, "mask") != NULL ? kOnes : kZeros;
    shapes[i] = shape;
  }

  net_result results[NET_OUTPUTS];
  if (net_run_shaped(context, inputs, shapes, results) != NET_OK) {
    fprintf(stderr, "encode_text: %s\n", net_error(context));
    return 1;
  }

  printf("%s", net_output(0)->name);
  for (int axis = 0; axis < net_output(0)->rank; ++axis) printf(" %lld", (long long)results[0].shape[axis]);
  const float* values = results[0].data;
  double squares = 0;
  for (size_t i = 0; i < results[0].bytes / sizeof(float); ++i) squares += values[i] * values[i];
  printf(": the squares sum to %.6g\n", squares);
  return 0;
}

int main(void) {
  static const int64_t kTokens[kLongest] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8};
  net_context* context = NULL;
  const net_status status = net_create(0, &context);
  if (status != NET_OK) {
    fprintf(stderr, "encode_text: %s\n", net_status_message(status));
    return 1;
  }
  const int failed = encode(context, kTokens, 8) || encode(context, kTokens, kLongest);
  net_destroy(context);
  return failed;
}
