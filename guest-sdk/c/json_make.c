#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "skillcell_internal.h"

static json *make(json value) {
    json *made = sc_allocate(sizeof value);
    *made = value;
    return made;
}

json *json_null(void) {
    static json null = {.type = JSON_NULL};
    return &null;
}

json *json_bool(bool truth) { return make((json){.type = JSON_BOOL, .truth = truth}); }

json *json_int(int64_t number) { return make((json){.type = JSON_INT, .integer = number}); }

json *json_uint(uint64_t number) {
    return number <= INT64_MAX ? json_int((int64_t)number) : make((json){.type = JSON_UINT, .large = number});
}

json *json_double(double number) { return make((json){.type = JSON_DOUBLE, .real = number}); }

json *sc_string_view(const char *text, size_t length) {
    return make((json){.type = JSON_STRING, .length = (uint32_t)length, .text = text});
}

json *json_string(const char *text) { return text ? json_string_sized(text, strlen(text)) : json_null(); }

json *json_string_sized(const char *text, size_t length) {
    char *copy = sc_allocate(length + 1);
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return sc_string_view(copy, length);
}

json *sc_format(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) return json_string(format);
    char *text = sc_allocate((size_t)length + 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return sc_string_view(text, (size_t)length);
}

json *json_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json *text = sc_format(format, arguments);
    va_end(arguments);
    return text;
}

static void require(const json *container, json_type type, const char *complaint) {
    if (json_type_of(container) == type) return;
    fputs(complaint, stderr);
    abort();
}

// Adds an entry of `width` pointers. The room doubles, so the arena wastes no more than is used.
static json **extend(json *container, size_t width) {
    size_t length = container->length++;
    if ((length & (length - 1)) == 0) {
        json **items = sc_allocate((length ? 2 * length : 1) * width * sizeof *items);
        if (length) memcpy(items, container->items, length * width * sizeof *items);
        container->items = items;
    }
    return container->items + length * width;
}

void json_push(json *array, json *item) {
    require(array, JSON_ARRAY, "json_push needs an array\n");
    *extend(array, 1) = item ? item : json_null();
}

void sc_add_member(json *object, json *key, json *value) {
    require(object, JSON_OBJECT, "json_set and json_add need an object\n");
    json **member = extend(object, 2);
    member[0] = key;
    member[1] = value ? value : json_null();
}

void json_add(json *object, const char *key, json *value) {
    sc_add_member(object, json_string_sized(key, strlen(key)), value);
}

void json_set(json *object, const char *key, json *value) {
    json **slot = sc_find_member(object, key);
    if (slot) *slot = value ? value : json_null();
    else json_add(object, key, value);
}

json *json_array_from(json *const *items, size_t count) {
    json *array = make((json){.type = JSON_ARRAY});
    for (size_t i = 0; i < count; i++) json_push(array, items[i]);
    return array;
}

json *json_object_from(const json_pair *pairs, size_t count) {
    json *object = make((json){.type = JSON_OBJECT});
    for (size_t i = 0; i < count; i++) json_add(object, pairs[i].key, pairs[i].value);
    return object;
}
