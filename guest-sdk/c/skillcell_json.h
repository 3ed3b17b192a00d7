// JSON values. They live until the call ends, so nothing is freed, and one value may be put in
// several containers. Every function that reads a value takes NULL, and one that stores it stores null.
#ifndef SKILLCELL_JSON_H
#define SKILLCELL_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How deeply arrays and objects may nest. It bounds the stack, and ends the writing of a cycle.
#define JSON_MAX_DEPTH 256

typedef struct json json;

typedef enum {
    JSON_NULL,
    JSON_BOOL,
    JSON_INT,    // An integer that fits int64_t.
    JSON_UINT,   // A larger one that fits uint64_t.
    JSON_DOUBLE, // Any other number.
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
} json_type;

// Reading. A json_as_ function returns `otherwise` if the value is missing, is of another type, or
// does not fit exactly. json_as_double takes any number, and rounds.
json_type json_type_of(const json *value);
bool json_as_bool(const json *value, bool otherwise);
int64_t json_as_int(const json *value, int64_t otherwise);
uint64_t json_as_uint(const json *value, uint64_t otherwise);
double json_as_double(const json *value, double otherwise);
// UTF-8 that ends with a NUL. It may hold NULs too: json_length gives its size.
const char *json_as_string(const json *value, const char *otherwise);
// The bytes of a string, the items of an array or the members of an object; otherwise 0.
size_t json_length(const json *value);
// An object's member, or NULL. It searches linearly; the last of several with one key wins.
json *json_get(const json *object, const char *key);
// An array's item or an object's value, or NULL.
json *json_at(const json *container, size_t index);
// An object's key as a string value, or NULL.
const json *json_key_at(const json *object, size_t index);

// Making. Text is copied. What is not UTF-8 in it is written as U+FFFD.
json *json_null(void);
json *json_bool(bool truth);
json *json_int(int64_t number);
json *json_uint(uint64_t number);
json *json_double(double number);
json *json_string(const char *text);
json *json_string_sized(const char *text, size_t length);
json *json_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct {
    const char *key;
    json *value;
} json_pair;

json *json_array_from(json *const *items, size_t count);
json *json_object_from(const json_pair *pairs, size_t count);

// json_array(json_int(1), json_int(2)) and json_object({"a", json_int(1)}), or either with nothing.
#define json_array(...) json_array_from(JSON_LIST_(json *, NULL, __VA_ARGS__))
#define json_object(...) json_object_from(JSON_LIST_(json_pair, {0}, __VA_ARGS__))
// The first element is padding, since C has no empty arrays.
#define JSON_LIST_(type, ...) (type[]){__VA_ARGS__} + 1, sizeof((type[]){__VA_ARGS__}) / sizeof(type) - 1

void json_push(json *array, json *item);
// Replaces the member with this key, or adds one.
void json_set(json *object, const char *key, json *value);
// Adds a member in constant time, for a key that is known to be new.
void json_add(json *object, const char *key, json *value);

// Text. On failure both return NULL and, unless `error` is NULL, set it to the reason.
json *json_parse(const char *text, size_t length, const char **error);
// Returns a string for the caller to free(). NaN, infinity and cycles fail.
char *json_write(const json *value, const char **error);

#endif
