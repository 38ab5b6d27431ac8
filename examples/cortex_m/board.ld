/* Arm's MPS2 AN386 board, a Cortex-M4, with no more memory than a mid-range microcontroller has. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256K
}

ENTRY(reset)

SECTIONS {
    .text : {
        KEEP(*(.vectors))
        *(.text* .rodata*)
    } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(4) {
        data_start = .;
        *(.data*)
        data_end = ALIGN(4);
    } > RAM AT > FLASH
    data_image = LOADADDR(.data);
    .bss : ALIGN(4) {
        *(.bss* COMMON)
        . = ALIGN(8);
    } > RAM
    /* The C library's printf takes its buffer from here on. The model takes nothing. */
    end = .;
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
