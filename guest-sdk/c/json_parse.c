// A strict reader of RFC 8259 JSON.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "skillcell_internal.h"

typedef struct {
    const char *at, *end, *error;
} reader;

static void *reject(reader *in, const char *reason) {
    in->error = reason;
    return NULL;
}

static char peek(const reader *in) { return in->at < in->end ? *in->at : '\0'; }

static bool eat(reader *in, char wanted) {
    if (peek(in) != wanted) return false;
    in->at++;
    return true;
}

static bool eat_word(reader *in, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, word, length) != 0) return false;
    in->at += length;
    return true;
}

static void skip_space(reader *in) {
    for (char c; (c = peek(in)) == ' ' || c == '\n' || c == '\r' || c == '\t';) in->at++;
}

// Appends digits to `number`, and returns how many there were.
static size_t read_digits(reader *in, uint64_t *number, bool *overflowed) {
    const char *start = in->at;
    for (char c; (c = peek(in)) >= '0' && c <= '9'; in->at++) {
        unsigned digit = (unsigned)(c - '0');
        *overflowed |= *number > UINT64_MAX / 10 || (*number == UINT64_MAX / 10 && digit > UINT64_MAX % 10);
        *number = *number * 10 + digit;
    }
    return (size_t)(in->at - start);
}

static json *read_number(reader *in) {
    const char *start = in->at;
    bool negative = eat(in, '-'), overflowed = false, scales_down = false;
    uint64_t digits = 0, scale = 0;
    size_t places = 0;
    if (!eat(in, '0') && !read_digits(in, &digits, &overflowed)) return reject(in, "expected a value");
    const char *integer_end = in->at;
    if (eat(in, '.') && !(places = read_digits(in, &digits, &overflowed))) return reject(in, "expected a digit");
    if (eat(in, 'e') || eat(in, 'E')) {
        scales_down = !eat(in, '+') && eat(in, '-');
        if (!read_digits(in, &scale, &overflowed)) return reject(in, "expected a digit");
    }
    if (in->at == integer_end && !overflowed) {
        if (!negative) return json_uint(digits);
        // -0 wraps round here, and so stays a double.
        if (digits - 1 <= INT64_MAX) return json_int(-(int64_t)(digits - 1) - 1);
    }
    double real;
    bool modest = !overflowed && scale < 1000 && places < 1000;
    if (modest && sc_decimal_to_double(digits, (scales_down ? -(int)scale : (int)scale) - (int)places, &real)) {
        return json_double(negative ? -real : real);
    }
    real = strtod(json_string_sized(start, (size_t)(in->at - start))->text, NULL);
    return isinf(real) ? reject(in, "the number is too large") : json_double(real);
}

// Reads the XXXX of \uXXXX, or returns -1.
static int32_t read_code_unit(reader *in) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, in->at++) {
        int c = peek(in), letter = c | 0x20;
        if (c >= '0' && c <= '9') unit = unit << 4 | (c - '0');
        else if (letter >= 'a' && letter <= 'f') unit = unit << 4 | (letter - 'a' + 10);
        else return -1;
    }
    return unit;
}

// Reads what follows a backslash, and returns the end of what it wrote.
static char *read_escape(reader *in, char *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++) {
        if (eat(in, letters[i])) return sc_utf8_put(out, (uint32_t)meanings[i]);
    }
    int32_t point = eat(in, 'u') ? read_code_unit(in) : -1;
    if (point < 0) return reject(in, "invalid escape");
    if (point >= 0xD800 && point <= 0xDFFF) {
        int32_t low = point < 0xDC00 && eat_word(in, "\\u") ? read_code_unit(in) : -1;
        if (low < 0xDC00 || low > 0xDFFF) return reject(in, "unpaired surrogate");
        point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
    }
    return sc_utf8_put(out, (uint32_t)point);
}

static json *read_string(reader *in) {
    if (!eat(in, '"')) return reject(in, "expected a string");
    // No escape is shorter than its meaning, so the text's size is room enough.
    size_t size = 0, left = (size_t)(in->end - in->at);
    while (size < left && in->at[size] != '"') size += in->at[size] == '\\' ? 2 : 1;
    if (size >= left) return reject(in, "the string does not end");
    char *text = sc_allocate(size + 1), *out = text;
    for (const char *close = in->at + size; in->at < close;) {
        unsigned char c = (unsigned char)*in->at;
        if (c < ' ') return reject(in, "control character in a string");
        if (eat(in, '\\')) {
            if (!(out = read_escape(in, out))) return NULL;
            continue;
        }
        size_t bytes = c < 0x80 ? 1 : sc_utf8_size(in->at, close);
        if (!bytes) return reject(in, "invalid UTF-8");
        while (bytes--) *out++ = *in->at++;
    }
    in->at++;
    *out = '\0';
    return sc_string_view(text, (size_t)(out - text));
}

static json *read_value(reader *in, int depth);

static json *read_container(reader *in, json *container, int depth) {
    if (depth == JSON_MAX_DEPTH) return reject(in, "nested too deeply");
    bool keyed = container->type == JSON_OBJECT;
    char close = keyed ? '}' : ']';
    skip_space(in);
    if (eat(in, close)) return container;
    do {
        json *key = NULL;
        if (keyed) {
            skip_space(in);
            if (!(key = read_string(in))) return NULL;
            skip_space(in);
            if (!eat(in, ':')) return reject(in, "expected `:`");
        }
        json *value = read_value(in, depth + 1);
        if (!value) return NULL;
        if (keyed) sc_add_member(container, key, value);
        else json_push(container, value);
        skip_space(in);
    } while (eat(in, ','));
    return eat(in, close) ? container : reject(in, keyed ? "expected `,` or `}`" : "expected `,` or `]`");
}

static json *read_value(reader *in, int depth) {
    skip_space(in);
    if (peek(in) == '"') return read_string(in);
    if (eat(in, '[')) return read_container(in, json_array(), depth);
    if (eat(in, '{')) return read_container(in, json_object(), depth);
    if (eat_word(in, "null")) return json_null();
    if (eat_word(in, "true")) return json_bool(true);
    if (eat_word(in, "false")) return json_bool(false);
    return read_number(in);
}

json *json_parse(const char *text, size_t length, const char **error) {
    reader in = {text, text + length, NULL};
    json *value = read_value(&in, 0);
    if (value) skip_space(&in);
    if (value && in.at < in.end) value = reject(&in, "more text after the value");
    if (!value && error) *error = json_format("%s at byte %zu", in.error, (size_t)(in.at - text))->text;
    return value;
}
