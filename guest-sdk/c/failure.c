#include "skillcell.h"
#include "skillcell_internal.h"

static skill_failure latest;

static void record(json *details, const char *code, const json *message) {
    latest = (skill_failure){code ? json_string(code)->text : "SKILL_FAILED", message->text, details};
}

json *skill_fail(const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(NULL, code, sc_format(format, arguments));
    va_end(arguments);
    return NULL;
}

json *skill_fail_with(json *details, const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(details, code, sc_format(format, arguments));
    va_end(arguments);
    return NULL;
}

const skill_failure *skill_last_failure(void) { return latest.code ? &latest : NULL; }
