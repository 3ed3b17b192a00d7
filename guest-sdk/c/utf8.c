#include <string.h>

#include "skillcell_internal.h"

size_t sc_utf8_size(const char *text, const char *end) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    unsigned char lead = (unsigned char)*text;
    if (lead < 0x80) return 1;
    size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC0 || lead > 0xF4 || size > (size_t)(end - text)) return 0;
    uint32_t point = lead & (0x7Fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (text[i] & 0x3F);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < smallest[size] || point > 0x10FFFF || surrogate ? 0 : size;
}

char *sc_utf8_put(char *out, uint32_t point) {
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

const char *sc_utf8_repair(const char *text) {
    const char *end = text + strlen(text), *at = text;
    for (size_t size; at < end && (size = sc_utf8_size(at, end));) at += size;
    if (at == end) return text;

    char *copy = sc_allocate(3 * (size_t)(end - text) + 1), *out = copy;
    for (at = text; at < end;) {
        size_t size = sc_utf8_size(at, end);
        memcpy(out, size ? at : SC_REPLACEMENT, size ? size : 3);
        out += size ? size : 3;
        at += size ? size : 1;
    }
    *out = '\0';
    return copy;
}
