"""Runs Cortex-M code on qemu's Cortex-M55 board, which executes that of every smaller core too."""

import tempfile
from pathlib import Path

import numpy as np

from qdialect.lowering.llvm.codegen import to_object
from support.cross import ENTRY, output_of, require_tools

_CODE, _MEMORY, _STACK_TOP = 0x60000000, 0x68000000, 0x67000000
"""Places in the board's DDR memory."""
FIRMWARE = """
int {entry}({parameters});
static int ask_host(int request, const void *arguments) {{
  register int r0 asm("r0") = request;
  register const void *r1 asm("r1") = arguments;
  asm volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}}
static void stop(int status) {{ ask_host(0x20, (int[]){{0x20026, status}}); }}
static void fault(void) {{ stop(99); }}
void start(void) {{
  *(volatile int *)0xE000ED88 = 0xF << 20;  /* Switches on the FPU and Helium. */
  char *memory = (char *){memory};
  int status = {entry}({arguments});
  int file = ask_host(1, (int[]){{(int)"after", 5, 5}});
  ask_host(5, (int[]){{file, (int)memory, {size}}});
  stop(status);
}}
__attribute__((section(".vectors")))
const void *vectors[] = {{(void *){stack}, start, fault, fault}};
"""


def call_on_board(module, target, memory, offsets, sizes):
    """Calls the module's entry on places in `memory`, then `sizes`. It must return 0."""
    require_tools("arm-none-eabi-gcc", "qemu-system-arm")
    firmware = FIRMWARE.format(
        entry=ENTRY,
        memory=_MEMORY,
        stack=_STACK_TOP,
        size=memory.size,
        parameters=", ".join(["void *"] * len(offsets) + ["long"] * len(sizes)),
        arguments=", ".join([*(f"memory + {offset}" for offset in offsets), *map(str, sizes)]),
    )
    layout = f"-Wl,-Ttext={_CODE:x},--section-start=.vectors=0,--entry=start"
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", "-nostartfiles", layout]
    qemu = ["qemu-system-arm", "-M", "mps3-an547", "-display", "none", "-nic", "none"]
    qemu += ["-semihosting", "-device", f"loader,file=before,addr={_MEMORY},force-raw=on"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.c").write_text(firmware)
        Path(folder, "code.o").write_bytes(to_object(module, target))
        Path(folder, "before").write_bytes(memory.tobytes())
        output_of([*compiler, "main.c", "code.o", "-lm", "-o", "firmware"], folder)
        output_of([*qemu, "-kernel", "firmware"], folder)
        memory[:] = np.fromfile(Path(folder, "after"), np.uint8)
