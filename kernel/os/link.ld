ENTRY(_start)

SECTIONS {
    /* Where OpenSBI jumps to. */
    . = 0x80200000;
    .text : { KEEP(*(.text.entry)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : ALIGN(8) {
        bss_start = .;
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4096);
    }
    kernel_end = .;
    /DISCARD/ : { *(.eh_frame .comment) }
}
