// The Skillcell SDK for C. Files, clocks, printf and rand are libc's usual ones.
#ifndef SKILLCELL_H
#define SKILLCELL_H

#include "skillcell_json.h"

#define SKILL_PRINTF_(format_at) __attribute__((format(printf, format_at, format_at + 1)))

// You define this. `input` has passed the manifest's input_schema. Return the output, or NULL to
// fail with the latest failure: that of skill_fail, skill_call or skill_fetch.
json *skill(json *input);

// Records a failure and returns NULL: `return skill_fail("BUSI_EMPTY", "%s is empty", path);`.
// The code is one that skill.yaml declares, or NULL for SKILL_FAILED.
json *skill_fail(const char *code, const char *format, ...) SKILL_PRINTF_(2);
json *skill_fail_with(json *details, const char *code, const char *format, ...) SKILL_PRINTF_(3);

typedef struct {
    const char *code, *message;
    json *details; // Or NULL.
} skill_failure;

// The latest failure, or NULL if there has been none.
const skill_failure *skill_last_failure(void);

typedef enum { SKILL_DEBUG, SKILL_INFO, SKILL_WARN, SKILL_ERROR } skill_level;

void skill_log(skill_level level, const char *format, ...) SKILL_PRINTF_(2);

// Tells the caller how far the call has come. A total of 0 means that it is not known.
void skill_progress(double done, double total, const char *format, ...) SKILL_PRINTF_(3);

// Runs a skill named in permissions.skills. Returns its output, or records its failure and returns NULL.
json *skill_call(const char *name, const json *input);

// Saves state for a later attempt at this call. It records a failure and returns false if that is not JSON.
bool skill_checkpoint(const json *state);
// What an earlier attempt saved, or NULL.
json *skill_restore(void);

typedef struct {
    const char *url;
    const char *method;  // GET if NULL.
    const json *headers; // An object of strings, or NULL.
    const char *body;
    size_t body_length; // strlen(body) if 0.
} skill_request;

typedef struct {
    int status;
    json *headers;    // Names are in lower case, and repeated ones are joined with ", ".
    const char *body; // A NUL follows it.
    size_t body_length;
} skill_response;

// Makes one request: `skill_fetch(.url = url, .method = "POST", .body = text)`. Returns the response
// whatever its status, a redirect too, or records why there is none and returns NULL.
#define skill_fetch(...) skill_send((skill_request){__VA_ARGS__})
const skill_response *skill_send(skill_request request);

#endif
