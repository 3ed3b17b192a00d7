// The C guest of the suite that every SDK passes.
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "skillcell.h"

enum { MEBIBYTE = 1 << 20 };

static const char *text(const json *input, const char *key) { return json_as_string(json_get(input, key), NULL); }

static json *io_failure(const char *path) { return skill_fail(NULL, "%s: %s", path, strerror(errno)); }

static char *block_of(size_t size) { return memset(malloc(size), 'x', size); }

static json *write_file(const char *path, const json *content) {
    FILE *file = fopen(path, "w");
    if (!file) return io_failure(path);
    size_t written = fwrite(json_as_string(content, ""), 1, json_length(content), file);
    return fclose(file) == 0 && written == json_length(content) ? json_object() : io_failure(path);
}

static json *read_file(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return io_failure(path);
    char *content = NULL;
    size_t length = 0;
    while (!feof(file) && !ferror(file)) {
        content = realloc(content, length + MEBIBYTE);
        length += fread(content + length, 1, MEBIBYTE, file);
    }
    return ferror(file) ? io_failure(path) : json_object({"text", json_string_sized(content, length)});
}

static json *fetch(const json *input) {
    const skill_response *response =
        skill_fetch(.url = text(input, "url"), .method = text(input, "method"), .body = text(input, "body"));
    if (!response) return NULL;
    return json_object({"status", json_int(response->status)},
                       {"body", json_string_sized(response->body, response->body_length)});
}

static json *fill(const char *path) {
    FILE *file = fopen(path, "w");
    const char *block = block_of(MEBIBYTE);
    while (file && fwrite(block, 1, MEBIBYTE, file) == MEBIBYTE) {}
    return io_failure(path);
}

json *skill(json *input) {
    const char *op = json_as_string(json_get(input, "op"), "");
    if (!strcmp(op, "echo")) return json_object({"value", json_get(input, "value")});
    if (!strcmp(op, "raise")) assert(!"boom");
    if (!strcmp(op, "refuse")) return skill_fail_with(json_object({"why", json_string("test")}), "BUSI_REFUSED", "no");
    if (!strcmp(op, "log")) {
        skill_log(SKILL_INFO, "noted");
        puts("printed");
        skill_progress(1, 2, "half");
        return json_object();
    }
    if (!strcmp(op, "call")) {
        json *output = skill_call(text(input, "skill"), json_get(input, "input"));
        return output ? json_object({"output", output}) : NULL;
    }
    if (!strcmp(op, "write")) return write_file(text(input, "path"), json_get(input, "text"));
    if (!strcmp(op, "read")) return read_file(text(input, "path"));
    if (!strcmp(op, "fetch")) return fetch(input);
    if (!strcmp(op, "random")) return json_object({"value", json_int(rand())});
    if (!strcmp(op, "spin")) {
        for (;;) {}
    }
    if (!strcmp(op, "hog")) {
        for (json *held = json_array();;) json_push(held, json_string_sized(block_of(MEBIBYTE), MEBIBYTE));
    }
    if (!strcmp(op, "sleep")) {
        sleep(3600);
        return json_object();
    }
    if (!strcmp(op, "fill")) return fill("/tmp/fill");
    if (!strcmp(op, "flood")) return json_object({"value", json_string_sized(block_of(17 * MEBIBYTE), 17 * MEBIBYTE)});
    return skill_fail(NULL, "unknown op %s", op);
}
