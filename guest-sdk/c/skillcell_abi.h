// The component model's canonical ABI, as far as the SDK needs it. A skill includes skillcell.h instead.
#ifndef SKILLCELL_ABI_H
#define SKILLCELL_ABI_H

#include <string.h>

#include "skillcell.h"
#include "skillcell_internal.h"

#define SC_IMPORT(module, name) __attribute__((import_module(module), import_name(name)))
#define SC_EXPORT(name) __attribute__((export_name(name)))

// A string or a list of bytes, with no NUL after it.
typedef struct {
    const char *bytes;
    size_t length;
} sc_text;

typedef struct {
    bool some;
    sc_text text;
} sc_optional_text;

// result<string, failure>
typedef struct {
    bool failed;
    union {
        sc_text output;
        struct {
            sc_text code, message;
            sc_optional_text details;
        };
    };
} sc_outcome;

// Makes a string fit to send. The host traps on one that is not UTF-8.
static inline sc_text sc_lower(const char *text) {
    text = sc_utf8_repair(text);
    return (sc_text){text, strlen(text)};
}

// These take what the host wrote, and free it.
json *sc_lift_string(sc_text text);
// Records a failure and returns NULL if the text is not JSON.
json *sc_lift_json(sc_text text);

#endif
