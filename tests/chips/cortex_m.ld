MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 256K  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K }
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { _data = .; *(.data*) _data_end = .; } > RAM AT > FLASH
    .bss : { *(.bss*) _end = .; } > RAM
    _data_source = LOADADDR(.data);
    _stack = ORIGIN(RAM) + LENGTH(RAM);
}
