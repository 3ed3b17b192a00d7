#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "skillcell_internal.h"

typedef struct {
    char *text;
    size_t length, room;
    const char *error;
} writer;

static void put(writer *out, const char *bytes, size_t count) {
    if (out->length + count >= out->room) {
        out->room = out->length + count + out->length / 2 + 256;
        out->text = sc_resize(out->text, out->room);
    }
    // A call of memcpy costs more than most pieces take to copy.
    if (count == 1) out->text[out->length] = *bytes;
    else memcpy(out->text + out->length, bytes, count);
    out->length += count;
}

static void put_word(writer *out, const char *word) { put(out, word, strlen(word)); }

static void write_escape(writer *out, unsigned char c) {
    static const char hex[] = "0123456789abcdef";
    if (c >= 0x80) put_word(out, SC_REPLACEMENT);
    else if (c >= ' ') put(out, (char[]){'\\', (char)c}, 2);
    else if (c == '\n') put_word(out, "\\n");
    else if (c == '\r') put_word(out, "\\r");
    else if (c == '\t') put_word(out, "\\t");
    else put(out, (char[]){'\\', 'u', '0', '0', hex[c >> 4], hex[c & 15]}, 6);
}

static void write_string(writer *out, const json *string) {
    const char *at = string->text, *unwritten = at, *end = at + string->length;
    put_word(out, "\"");
    while (at < end) {
        unsigned char c = (unsigned char)*at;
        size_t plain = c < 0x80 ? c >= ' ' && c != '"' && c != '\\' : sc_utf8_size(at, end);
        at += plain;
        if (plain) continue;
        put(out, unwritten, (size_t)(at - unwritten));
        write_escape(out, c);
        unwritten = ++at;
    }
    put(out, unwritten, (size_t)(end - unwritten));
    put_word(out, "\"");
}

static void write_number(writer *out, const json *number) {
    char text[SC_NUMBER_SIZE], *end = text;
    if (number->type == JSON_DOUBLE) {
        if (isfinite(number->real)) end = sc_put_double(text, number->real);
        else out->error = "JSON has no NaN or infinity";
    } else if (number->type == JSON_INT && number->integer < 0) {
        text[0] = '-';
        end = sc_put_integer(text + 1, -number->large);
    } else {
        end = sc_put_integer(text, number->large);
    }
    put(out, text, (size_t)(end - text));
}

static void write_value(writer *out, const json *value, int depth);

static void write_container(writer *out, const json *container, int depth) {
    if (depth == JSON_MAX_DEPTH) out->error = "a value is nested too deeply, or contains itself";
    bool keyed = container->type == JSON_OBJECT;
    put(out, keyed ? "{" : "[", 1);
    for (size_t i = 0; i < container->length && !out->error; i++) {
        if (i) put_word(out, ",");
        if (keyed) {
            write_string(out, json_key_at(container, i));
            put_word(out, ":");
        }
        write_value(out, json_at(container, i), depth + 1);
    }
    put(out, keyed ? "}" : "]", 1);
}

static void write_value(writer *out, const json *value, int depth) {
    switch (json_type_of(value)) {
    case JSON_NULL: put_word(out, "null"); break;
    case JSON_BOOL: put_word(out, value->truth ? "true" : "false"); break;
    case JSON_INT:
    case JSON_UINT:
    case JSON_DOUBLE: write_number(out, value); break;
    case JSON_STRING: write_string(out, value); break;
    case JSON_ARRAY:
    case JSON_OBJECT: write_container(out, value, depth); break;
    }
}

char *json_write(const json *value, const char **error) {
    writer out = {0};
    write_value(&out, value, 0);
    put(&out, "", 1);
    if (!out.error) return out.text;
    free(out.text);
    if (error) *error = out.error;
    return NULL;
}
