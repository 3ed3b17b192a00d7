// An instance serves one call, so values are cut from large blocks and never given back.
#include <stdlib.h>

#include "skillcell_internal.h"

enum { BLOCK_SIZE = 16 * 1024, ALIGNMENT = 8 };

void *sc_resize(void *block, size_t size) {
    block = realloc(block, size ? size : 1);
    if (!block) abort();
    return block;
}

void *sc_allocate(size_t size) {
    static char *next;
    static size_t left;
    if (size > BLOCK_SIZE / 4) return sc_resize(NULL, size);
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size >= left) {
        next = sc_resize(NULL, BLOCK_SIZE);
        left = BLOCK_SIZE;
    }
    left -= size;
    next += size;
    return next - size;
}
