#include <stdio.h>

#include "skillcell_abi.h"

static sc_outcome failed(void) {
    if (!skill_last_failure()) skill_fail(NULL, "the skill returned NULL without calling skill_fail");
    const skill_failure *failure = skill_last_failure();
    const char *error, *message = failure->message;
    sc_outcome outcome = {.failed = true, .code = sc_lower(failure->code)};
    if (failure->details) {
        const char *details = json_write(failure->details, &error);
        if (details) outcome.details = (sc_optional_text){true, sc_lower(details)};
        else message = json_format("%s (its details are not JSON: %s)", message, error)->text;
    }
    outcome.message = sc_lower(message);
    return outcome;
}

static sc_outcome serve(json *input) {
    json *output = input ? skill(input) : NULL;
    if (!output) return failed();
    const char *error, *text = json_write(output, &error);
    if (text) return (sc_outcome){.output = {text, strlen(text)}};
    skill_fail(NULL, "the output can't be written: %s", error);
    return failed();
}

SC_EXPORT("run") const sc_outcome *sc_run(const char *input, size_t length) {
    static sc_outcome outcome;
    outcome = serve(sc_lift_json((sc_text){input, length}));
    // No exit follows that would do it.
    fflush(NULL);
    return &outcome;
}

// C's types say nothing at run time, so the schemas are those of skill.yaml.
SC_EXPORT("schemas") const sc_text *sc_schemas(void) {
    static const sc_text none = {"{}", 2};
    return &none;
}
