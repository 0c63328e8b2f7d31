/* Follows the C manual of version 0.1: reads a network's input from stdin, and writes its output to stdout.
 */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static int run(void* input, void* output) {
  if (fread(input, net_input(0)->bytes, 1, stdin) != 1) return 1;
  net_context* context = NULL;
  net_status status = net_create(0, &context);
  if (status == NET_OK) status = net_run(context, (const void*[]){input}, (void*[]){output});
  net_destroy(context);
  if (status != NET_OK) return fputs(net_status_message(status), stderr) < 0 ? 2 : 1;
  return fwrite(output, net_output(0)->bytes, 1, stdout) != 1;
}

int main(void) {
  void* input = malloc(net_input(0)->bytes);
  void* output = malloc(net_output(0)->bytes);
  const int status = net_input(NET_INPUTS) != NULL || run(input, output);
  free(input);
  free(output);
  return status;
}
