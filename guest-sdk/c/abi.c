#include <stdlib.h>

#include "skillcell_abi.h"

// An empty list gets a block too, so that whatever the host wrote can be freed.
SC_EXPORT("cabi_realloc") void *sc_cabi_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)old_size, (void)alignment;
    return sc_resize(old, size);
}

json *sc_lift_string(sc_text text) {
    json *string = json_string_sized(text.bytes, text.length);
    free((void *)text.bytes);
    return string;
}

json *sc_lift_json(sc_text text) {
    const char *error;
    json *value = json_parse(text.bytes, text.length, &error);
    free((void *)text.bytes);
    return value ? value : skill_fail(NULL, "the host's JSON can't be read: %s", error);
}
