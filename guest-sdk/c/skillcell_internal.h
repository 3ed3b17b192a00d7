// What the SDK's files share. A skill includes skillcell.h instead.
#ifndef SKILLCELL_INTERNAL_H
#define SKILLCELL_INTERNAL_H

#include <stdarg.h>

#include "skillcell_json.h"

struct json {
    json_type type;
    uint32_t length;
    union {
        bool truth;
        int64_t integer;
        uint64_t large;
        double real;
        const char *text;
        // An object's keys and values alternate. There is room for `length` rounded up to a power of two.
        json **items;
    };
};

// Memory that is never freed. Neither function returns NULL.
void *sc_allocate(size_t size);
// Like realloc.
void *sc_resize(void *block, size_t size);

// A string value of text that ends with a NUL and outlives it.
json *sc_string_view(const char *text, size_t length);
json *sc_format(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
void sc_add_member(json *object, json *key, json *value);
// Where an object holds the value for a key, or NULL.
json **sc_find_member(const json *object, const char *key);

#define SC_REPLACEMENT "\xEF\xBF\xBD"
// The size of the UTF-8 character at `text`, or 0 if it is not one.
size_t sc_utf8_size(const char *text, const char *end);
// Writes a code point, and returns the end of it.
char *sc_utf8_put(char *out, uint32_t point);
// The text itself if it is UTF-8, or else a copy with U+FFFD for each bad byte.
const char *sc_utf8_repair(const char *text);

// Sets `real` to the double nearest to digits * 10^exponent, unless the exponent is too far from 0.
bool sc_decimal_to_double(uint64_t digits, int exponent, double *real);
#define SC_NUMBER_SIZE 40
// Each writes at most SC_NUMBER_SIZE bytes and returns their end. The double must be finite.
char *sc_put_integer(char *out, uint64_t number);
char *sc_put_double(char *out, double real);

#endif
