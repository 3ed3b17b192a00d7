// Seeded property tests of the C SDK's JSON. `run` beside this file builds and runs them.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "skillcell_json.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition, text) ((condition) ? (void)0 : fail(__LINE__, #condition, text))

static uint64_t seed = 1, state;

static void fail(int line, const char *condition, const char *text) {
    fprintf(stderr, "seed %" PRIu64 ", line %d: %s\n%.300s\n", seed, line, condition, text);
    exit(1);
}

static uint64_t bits(void) {
    uint64_t mixed = state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
}

static int below(size_t limit) { return (int)(bits() % limit); }

static uint64_t any_magnitude(void) {
    int shift = below(64);
    return bits() >> shift;
}

// From a block of exactly its size, so that the sanitizer sees a read past the end.
static json *parse_sized(const char *text, size_t length) {
    char *exact = memcpy(malloc(length + !length), text, length);
    const char *error = NULL;
    json *value = json_parse(exact, length, &error);
    CHECK(!value != !error, text);
    free(exact);
    return value;
}

static json *parse(const char *text) { return parse_sized(text, strlen(text)); }

static bool same_double(double a, double b) { return memcmp(&a, &b, sizeof a) == 0; }

static bool equal(const json *a, const json *b) {
    if (!a || !b) return a == b;
    if (json_type_of(a) != json_type_of(b) || json_length(a) != json_length(b)) return false;
    if (json_type_of(a) == JSON_STRING) return !memcmp(json_as_string(a, ""), json_as_string(b, ""), json_length(a) + 1);
    for (size_t i = 0; i < json_length(a); i++) {
        if (!equal(json_at(a, i), json_at(b, i)) || !equal(json_key_at(a, i), json_key_at(b, i))) return false;
    }
    return json_as_bool(a, false) == json_as_bool(b, false) && json_as_int(a, 0) == json_as_int(b, 0) &&
           json_as_uint(a, 0) == json_as_uint(b, 0) && same_double(json_as_double(a, 0), json_as_double(b, 0));
}

static double any_double(void) {
    uint64_t pattern = bits();
    double real;
    memcpy(&real, &pattern, sizeof real);
    switch (below(4)) {
    case 0: return isfinite(real) ? real : -0.0;
    case 1: return ldexp((double)(int64_t)pattern, below(120) - 115);
    case 2: return nextafter(ldexp(1, below(120) - 60), real > 0 ? INFINITY : 0);
    default: return (double)(pattern % 1000000) / pow(10, below(16));
    }
}

static json *any_string(void) {
    static const char *const pieces[] = {"a", "\"", "\\", "/", "\n", "\t", "\r", "\b", "\x1F", "\x7F", "", "é", "技", "😀", "\\u0041"};
    char text[64];
    size_t length = 0;
    for (int count = below(8); count--;) {
        const char *piece = pieces[below(COUNT(pieces))];
        // The empty piece stands for a NUL.
        do text[length++] = *piece;
        while (*piece && *++piece);
    }
    return json_string_sized(text, length);
}

static json *any_value(int depth) {
    switch (below(depth ? 9 : 6)) {
    case 0: return json_null();
    case 1: return json_bool(below(2));
    case 2: return json_int((int64_t)-any_magnitude());
    case 3: return json_uint(any_magnitude());
    case 4: return json_double(any_double());
    case 5: return any_string();
    }
    bool keyed = below(2);
    json *container = keyed ? json_object() : json_array();
    for (int count = below(10); count--;) {
        json *item = any_value(depth - 1);
        if (keyed) json_set(container, json_as_string(any_string(), ""), item);
        else json_push(container, item);
    }
    return container;
}

static void check_round_trip(const json *value) {
    char *text = json_write(value, NULL);
    CHECK(text, "");
    CHECK(equal(value, parse(text)), text);
    free(text);
}

static void damaged_text_is_rejected_or_round_trips(void) {
    static const char marks[] = "\"\\[]{},:-+.eEu0d8 \xC3\xED\xFF";
    char *text = json_write(any_value(3), NULL);
    size_t length = strlen(text);
    for (int count = below(3); count--;) text[below(length)] = marks[below(sizeof marks)];
    json *value = parse_sized(text, below(4) ? length : (size_t)below(length));
    if (value) check_round_trip(value);
    free(text);
}

static void any_bytes_are_written_as_valid_json(void) {
    uint64_t bytes = bits();
    char *text = json_write(json_string_sized((char *)&bytes, sizeof bytes), NULL);
    CHECK(parse(text), text);
    free(text);
}

static void numbers_agree_with_libc(void) {
    char text[80];
    uint64_t whole = any_magnitude();
    int zeros = below(12), fraction = below(1000), exponent = below(80) - 40;
    if (below(2)) snprintf(text, sizeof text, "%" PRIu64 "e%d", whole, exponent);
    else snprintf(text, sizeof text, "-%" PRIu64 ".%0*dE%+d", whole, zeros, fraction, exponent);
    CHECK(same_double(json_as_double(parse(text), NAN), strtod(text, NULL)), text);

    double real = any_double();
    char *written = json_write(json_double(real), NULL);
    CHECK(same_double(strtod(written, NULL), real), written);
    CHECK(equal(parse(written), json_double(real)), written);
    free(written);
}

static void known_texts_are_rewritten(void) {
    static const char *const cases[][2] = {
        {" [ 1 ,\t{ \"a\" :\r\nnull } , true,false ] ", "[1,{\"a\":null},true,false]"},
        {"\"\\ud83d\\uDE00\\u00e9\\u6280\\u0000\\/\\b\\f\\udbff\\udfff\"", "\"😀é技\\u0000/\\u0008\\u000c\xF4\x8F\xBF\xBF\""},
        {"[-9223372036854775808,9223372036854775807,18446744073709551615]", NULL},
        {"[18446744073709551616,-9223372036854775809]", "[1.8446744073709552e+19,-9.223372036854776e+18]"},
        {"[0.1,0.30000000000000004,1.0,-0.0,0.000001,123456.789,1.7976931348623157e+308]", NULL},
        {"[-0,1E2,1e-999,0e99999999999999999999]", "[-0.0,100.0,0.0,0.0]"},
        // Halfway between two doubles, and then just above it.
        {"[9007199254740993.0,9007199254740993.001]", "[9007199254740992.0,9007199254740994.0]"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *text = json_write(parse(cases[i][0]), NULL);
        CHECK(!strcmp(text, cases[i][cases[i][1] != NULL]), text);
    }
    CHECK(json_as_int(json_get(parse("{\"a\":1,\"a\":2.0,\"a\\u0000\":3}"), "a"), 0) == 2, "");
    CHECK(json_as_int(parse("2.5"), 7) == 7 && json_as_int(parse("1e19"), 7) == 7 && json_as_uint(parse("-1"), 7) == 7, "");
}

static void invalid_texts_are_rejected(void) {
    static const char *const cases[] = {
        "", "nul", "01", "-", "+1", "1.", ".5", "1e", "1e+-1", "1e999", "NaN", "1 2", "[1,]", "[1 2]", "[1}", "{\"a\"}",
        "{\"a\":1,}", "{a:1}", "\"a", "\"\\", "\"\\x\"", "\"\\u12\"", "\"\n\"", "\"\\ud83d\"", "\"\\ude00\\ude00\"",
        "\"\\ud83d\\u0041\"", "\"\xC0\x80\"", "\"\xED\xA0\x80\"", "\"\xF4\x90\x80\x80\"", "\"\xE6\x8A\"", "\"\x80\"",
    };
    for (size_t i = 0; i < COUNT(cases); i++) CHECK(!parse(cases[i]), cases[i]);
    CHECK(!json_write(json_double(NAN), NULL), "");
}

static void depth_is_limited(void) {
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', JSON_MAX_DEPTH + 1);
    memset(text + JSON_MAX_DEPTH + 1, ']', JSON_MAX_DEPTH + 1);
    CHECK(!parse_sized(text, sizeof text), "");
    json *deepest = parse_sized(text + 1, sizeof text - 2), *cycle = json_array();
    check_round_trip(deepest);
    json_push(cycle, cycle);
    json_push(cycle, cycle);
    CHECK(!json_write(json_array(deepest), NULL) && !json_write(cycle, NULL), "");
}

// Anything quadratic would take minutes over this.
static void large_containers_round_trip(void) {
    json *object = json_object(), *array = json_array();
    for (int i = 0; i < 200000; i++) {
        json_add(object, json_as_string(json_format("%d", i), ""), json_int(i));
        json_push(array, json_int(i));
    }
    check_round_trip(json_array(object, array));
}

int main(int count, char **arguments) {
    if (count > 1) seed = strtoull(arguments[1], NULL, 10);
    state = seed;
    known_texts_are_rewritten();
    invalid_texts_are_rejected();
    depth_is_limited();
    large_containers_round_trip();
    for (int i = 0; i < 20000; i++) {
        check_round_trip(any_value(3));
        damaged_text_is_rejected_or_round_trips();
        any_bytes_are_written_as_valid_json();
        for (int j = 0; j < 10; j++) numbers_agree_with_libc();
    }
    printf("C JSON: all properties hold for seed %" PRIu64 "\n", seed);
}
