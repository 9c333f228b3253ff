/* Written by oneop. The command line defines oneop_code, oneop_code_bytes, oneop_ram and oneop_ram_bytes.
 * QEMU loads each section where it runs, so nothing is copied at the start. */
ENTRY(oneop_reset)
SECTIONS {
    .vectors 0 : { KEEP(*(.vectors)) }
    .text oneop_code : { *(.text .text.* .rodata .rodata.* .ARM.extab*) }
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }
    .init_array : { __init_array_start = .; KEEP(*(SORT(.init_array.*) .init_array)) __init_array_end = .; }
    /* The stack comes first, so that it overflows into no memory at all. */
    .stack oneop_ram (NOLOAD) : { . += 2M; oneop_stack_top = .; . += 4K; oneop_fault_stack_top = .; }
    .data : { *(.data .data.*) }
    .bss : { __bss_start__ = .; *(.bss .bss.* COMMON) . = ALIGN(16); __bss_end__ = .; }
    end = .;
    __end__ = .;
}
