// The CRC-32 of a file, as zip, gzip and PNG compute it.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "skillcell.h"

static uint32_t table[256];

static void fill_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
        table[byte] = crc;
    }
}

json *skill(json *input) {
    const char *path = json_as_string(json_get(input, "path"), "");
    FILE *file = fopen(json_as_string(json_format("/workspace/%s", path), ""), "rb");
    if (!file) return skill_fail(errno == ENOENT ? "BUSI_NO_SUCH_FILE" : NULL, "%s: %s", path, strerror(errno));

    fill_table();
    static unsigned char block[1 << 16];
    uint32_t crc = UINT32_MAX;
    uint64_t size = 0;
    for (size_t count; (count = fread(block, 1, sizeof block, file)); size += count) {
        for (size_t i = 0; i < count; i++) crc = crc >> 8 ^ table[(crc ^ block[i]) & 0xFF];
    }
    if (ferror(file)) return skill_fail(NULL, "%s: %s", path, strerror(errno));
    return json_object({"crc32", json_format("%08" PRIx32, ~crc)}, {"bytes", json_uint(size)});
}
