// C can't unwind to the export, so abort and exit end the cell, as a failed assert does. The host
// then gives the caller the end of stderr, and these see that it says why.
#include <stdio.h>
#include <stdlib.h>

_Noreturn void sc_libc_exit(int status) __asm__("exit");

_Noreturn void abort(void) {
    fputs("abort() was called\n", stderr);
    fflush(NULL);
    __builtin_trap();
}

// WASI 0.2 passes on only whether the status is 0.
_Noreturn void exit(int status) {
    fprintf(stderr, "exit(%d) was called\n", status);
    sc_libc_exit(status);
}
