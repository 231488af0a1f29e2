/* All lies in the 16 MB from `board_ram`, which the linker's command defines before this script. */
ENTRY(start)
stack_top = board_ram + 16M;

SECTIONS {
  .vectors 0 : { KEEP(*(.vectors)) }
  .text board_ram : { *(.text* .rodata* .ARM.ex*) }
  /* On a chip, these might be its tightly coupled memory and its external flash. */
  .model_code : { *(.model_code) }
  .model_weights : { *(.model_weights) }
  .data ALIGN(4096) : { *(.data* .bss*) }
}
