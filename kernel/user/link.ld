ENTRY(_start)

/* Each kind of section starts a page, so that each gets permissions of its own. */
SECTIONS {
    . = 0x40000000;
    .text : { *(.text .text.*) }
    .rodata : ALIGN(4096) { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : ALIGN(4096) { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.*) }
    /DISCARD/ : { *(.eh_frame .comment) }
}
