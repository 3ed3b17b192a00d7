// Found before libc's, this points a few of its functions at last_words.c and random.c. They can't
// simply be defined again, because zig links libc first.
#include_next <stdlib.h>

#ifndef SKILLCELL_STDLIB_H
#define SKILLCELL_STDLIB_H

_Noreturn void abort(void) __asm__("sc_abort");
_Noreturn void exit(int status) __asm__("sc_exit");
int rand(void) __asm__("sc_rand");
void srand(unsigned seed) __asm__("sc_srand");
long random(void) __asm__("sc_random");
void srandom(unsigned seed) __asm__("sc_srandom");

#endif
