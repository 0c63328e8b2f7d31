"""Runs a model's compiled library on an emulated Arm CPU."""

import subprocess

from models import command

FILTER = """#include <stdio.h>
#include <stdlib.h>
#include "net.h"
int main(void) {
  static char in[1 << 16], out[1 << 16];
  const void* inputs[] = {in};
  void* outputs[] = {out};
  net_context* context = NULL;
  if (fread(in, 1, sizeof in, stdin) == 0 || net_create(1, &context) != 0) return 3;
  if (net_run(context, inputs, outputs) != 0) return 4;
  return fwrite(out, 1, sizeof out, stdout) == 0;
}
"""


def run_on_arm(folder, model, cpu, emulated, data):
    target = f"llvm -mtriple=aarch64-linux-gnu -mcpu={cpu}"
    command(folder, "compile", model, "--target", target, "-o", "libnet.so")
    (folder / "filter.c").write_text(FILTER)
    subprocess.run(["aarch64-linux-gnu-gcc", "filter.c", "./libnet.so"], cwd=folder, check=True)
    emulator = ["qemu-aarch64", "-cpu", emulated, "-L", "/usr/aarch64-linux-gnu", "-E", "LD_LIBRARY_PATH=."]
    return subprocess.run([*emulator, "./a.out"], cwd=folder, input=data, capture_output=True, check=False)
