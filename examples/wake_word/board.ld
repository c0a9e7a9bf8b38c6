/* A small part: both of qemu's boards have at least this much memory at these places. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 128K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text* .rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  .bss : { bss_start = .; *(.bss* COMMON) bss_end = .; } > RAM
  data_in_flash = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
