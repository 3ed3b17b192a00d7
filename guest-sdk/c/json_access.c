#include <string.h>

#include "skillcell_internal.h"

json_type json_type_of(const json *value) { return value ? value->type : JSON_NULL; }

bool json_as_bool(const json *value, bool otherwise) {
    return json_type_of(value) == JSON_BOOL ? value->truth : otherwise;
}

// JSON Schema counts 3.0 as an integer, so a validated input may hold one as a double.
int64_t json_as_int(const json *value, int64_t otherwise) {
    if (json_type_of(value) == JSON_INT) return value->integer;
    bool in_range = json_type_of(value) == JSON_DOUBLE && value->real > -0x1p63 && value->real < 0x1p63;
    return in_range && (double)(int64_t)value->real == value->real ? (int64_t)value->real : otherwise;
}

uint64_t json_as_uint(const json *value, uint64_t otherwise) {
    if (json_type_of(value) == JSON_UINT) return value->large;
    // Doubles of this size are all whole.
    if (json_type_of(value) == JSON_DOUBLE && value->real >= 0x1p63 && value->real < 0x1p64) return (uint64_t)value->real;
    int64_t number = json_as_int(value, -1);
    return number < 0 ? otherwise : (uint64_t)number;
}

double json_as_double(const json *value, double otherwise) {
    switch (json_type_of(value)) {
    case JSON_INT: return (double)value->integer;
    case JSON_UINT: return (double)value->large;
    case JSON_DOUBLE: return value->real;
    default: return otherwise;
    }
}

const char *json_as_string(const json *value, const char *otherwise) {
    return json_type_of(value) == JSON_STRING ? value->text : otherwise;
}

size_t json_length(const json *value) { return value ? value->length : 0; }

json **sc_find_member(const json *object, const char *key) {
    if (json_type_of(object) != JSON_OBJECT) return NULL;
    size_t length = strlen(key);
    for (size_t i = object->length; i--;) {
        json **member = object->items + 2 * i;
        if (member[0]->length == length && memcmp(member[0]->text, key, length) == 0) return member + 1;
    }
    return NULL;
}

json *json_get(const json *object, const char *key) {
    json **slot = sc_find_member(object, key);
    return slot ? *slot : NULL;
}

json *json_at(const json *container, size_t index) {
    if (index >= json_length(container) || container->type == JSON_STRING) return NULL;
    return container->items[container->type == JSON_OBJECT ? 2 * index + 1 : index];
}

const json *json_key_at(const json *object, size_t index) {
    return json_type_of(object) == JSON_OBJECT && index < object->length ? object->items[2 * index] : NULL;
}
