// C can't unwind to the export, so assert, abort and exit end the cell. The host then gives the
// caller the end of stderr, and these replacements for libc's functions see that it says why.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wasi/api.h>

static _Noreturn void crash(void) {
    fflush(NULL);
    __builtin_trap();
}

_Noreturn void __assert_fail(const char *condition, const char *file, int line, const char *function) {
    fprintf(stderr, "%s:%d: %s: assertion failed: %s\n", file, line, function, condition);
    crash();
}

_Noreturn void abort(void) {
    fputs("abort() was called\n", stderr);
    crash();
}

// exit ends here too. WASI 0.2 would pass on only whether the status is 0.
_Noreturn void _Exit(int status) {
    dprintf(STDERR_FILENO, "exit(%d) was called\n", status);
    __wasi_proc_exit((__wasi_exitcode_t)status);
}

_Noreturn void _exit(int status) { _Exit(status); }
