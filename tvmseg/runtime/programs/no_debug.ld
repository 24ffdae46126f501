/* Drops the C library's debug information, which is over a megabyte. Zig's own flag for that would
   drop the functions' names too, and build the library a second time. */
SECTIONS { /DISCARD/ : { *(.debug_*) } } INSERT AFTER .text;
