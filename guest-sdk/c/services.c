// The skillcell:skill/host interface.
#include <stdio.h>
#include <stdlib.h>

#include "skillcell_abi.h"

#define HOST(name) SC_IMPORT("skillcell:skill/host@0.1.0", name)
HOST("log") void sc_host_log(skill_level level, const char *message, size_t length);
HOST("progress") void sc_host_progress(double done, bool has_total, double total, const char *message, size_t length);
HOST("call") void sc_host_call(const char *name, size_t name_length, const char *input, size_t length, sc_outcome *result);
HOST("checkpoint") void sc_host_checkpoint(const char *state, size_t length);
HOST("restore") void sc_host_restore(sc_optional_text *result);

// Messages stay out of the arena, so that reporting from a long loop takes no memory. Longer ones are cut.
enum { MESSAGE_SIZE = 16 * 1024 };

__attribute__((format(printf, 1, 0))) static sc_text message(const char *format, va_list arguments) {
    static char text[MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    return sc_lower(text);
}

void skill_log(skill_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sc_text text = message(format, arguments);
    va_end(arguments);
    sc_host_log(level, text.bytes, text.length);
}

void skill_progress(double done, double total, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sc_text text = message(format, arguments);
    va_end(arguments);
    sc_host_progress(done, total != 0, total, text.bytes, text.length);
}

json *skill_call(const char *name, const json *input) {
    const char *error;
    char *text = json_write(input, &error);
    if (!text) return skill_fail(NULL, "the input for %s can't be written: %s", name, error);
    sc_text callee = sc_lower(name);
    sc_outcome outcome;
    sc_host_call(callee.bytes, callee.length, text, strlen(text), &outcome);
    free(text);
    if (!outcome.failed) return sc_lift_json(outcome.output);
    json *details = outcome.details.some ? sc_lift_json(outcome.details.text) : NULL;
    return skill_fail_with(details, sc_lift_string(outcome.code)->text, "%s", sc_lift_string(outcome.message)->text);
}

bool skill_checkpoint(const json *state) {
    const char *error;
    char *text = json_write(state, &error);
    if (!text) return skill_fail(NULL, "the checkpoint can't be written: %s", error);
    sc_host_checkpoint(text, strlen(text));
    free(text);
    return true;
}

json *skill_restore(void) {
    sc_optional_text state;
    sc_host_restore(&state);
    return state.some ? sc_lift_json(state.text) : NULL;
}
