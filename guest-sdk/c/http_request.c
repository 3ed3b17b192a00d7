// The steps here return why they failed, or NULL.
#include <strings.h>

#include "skillcell_wasi_http.h"

// The most that blocking-write-and-flush takes.
enum { WRITE_SIZE = 4096 };

// Skips the headers that only the host may set, such as Connection.
static const char *add_headers(handle fields, const json *headers) {
    if (headers && json_type_of(headers) != JSON_OBJECT) return "the headers must be an object";
    for (size_t i = 0; i < json_length(headers); i++) {
        const char *key = json_key_at(headers, i)->text;
        const json *value = json_at(headers, i);
        if (value->type != JSON_STRING) return json_format("the header %s must be a string", key)->text;
        sc_text name = sc_lower(key);
        header_result result;
        sc_append_field(fields, name.bytes, name.length, value->text, value->length, &result);
        if (result.failed && result.error != HEADER_FORBIDDEN) return json_format("invalid header %s", key)->text;
    }
    return NULL;
}

static const char *set_method(handle outgoing, const char *name) {
    // The cases of wasi:http's variant, in order. The one after the last is other(string).
    static const char *const known[] = {"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", NULL};
    size_t method = 0;
    while (known[method] && strcmp(known[method], name) != 0) method++;
    sc_text other = sc_lower(name);
    return sc_set_method(outgoing, method, other.bytes, other.length) ? "invalid method" : NULL;
}

static const char *set_url(handle outgoing, const char *url) {
    bool secure = strncasecmp(url, "https://", 8) == 0;
    if (!secure && strncasecmp(url, "http://", 7) != 0) return "the URL must start with http:// or https://";
    const char *authority = sc_utf8_repair(url) + (secure ? 8 : 7), *rest = authority + strcspn(authority, "/?#");
    const json *path = json_format("%s%.*s", *rest == '/' ? "" : "/", (int)strcspn(rest, "#"), rest);
    bool refused = sc_set_scheme(outgoing, true, secure, NULL, 0) ||
                   sc_set_authority(outgoing, true, authority, (size_t)(rest - authority)) ||
                   sc_set_path(outgoing, true, path->text, path->length);
    return refused ? "invalid URL" : NULL;
}

// Consumes an outgoing-body. If the host stops reading it, the response says why.
static const char *write_body(handle body, const char *bytes, size_t length) {
    child_result stream;
    sc_outgoing_stream(body, &stream);
    stream_result written = {0};
    for (size_t at = 0; at < length && !written.failed; at += WRITE_SIZE) {
        sc_write(stream.value, bytes + at, length - at < WRITE_SIZE ? length - at : WRITE_SIZE, &written);
    }
    sc_drop_output_stream(stream.value);
    if (written.failed) {
        if (!written.closed) sc_drop_error(written.error);
        sc_drop_outgoing_body(body);
        return written.closed ? NULL : "the body could not be sent; check Content-Length";
    }
    http_result finished;
    sc_finish_body(body, false, 0, &finished);
    return finished.failed ? sc_http_reason(&finished.error) : NULL;
}

static const char *await_response(handle future, skill_response *response) {
    handle pollable = sc_subscribe(future);
    sc_block(pollable);
    sc_drop_pollable(pollable);
    future_result result;
    sc_future_response(future, &result);
    return result.response.failed ? sc_http_reason(&result.response.error) : sc_receive(result.response.value, response);
}

static const char *exchange(const skill_request *request, skill_response *response) {
    handle fields = sc_new_fields();
    const char *reason = add_headers(fields, request->headers);
    handle outgoing = sc_new_request(fields);
    if (reason || (reason = set_method(outgoing, request->method)) || (reason = set_url(outgoing, request->url))) {
        sc_drop_request(outgoing);
        return reason;
    }
    child_result body;
    sc_request_body(outgoing, &body);
    // The host reads the body only once it has the request.
    http_result future;
    sc_handle(outgoing, false, 0, &future);
    if (future.failed) {
        sc_drop_outgoing_body(body.value);
        return sc_http_reason(&future.error);
    }
    reason = write_body(body.value, request->body, request->body_length);
    if (!reason) reason = await_response(future.value, response);
    sc_drop_future(future.value);
    return reason;
}

const skill_response *skill_send(skill_request request) {
    if (!request.url) request.url = "";
    if (!request.method) request.method = "GET";
    if (request.body && !request.body_length) request.body_length = strlen(request.body);
    skill_response *response = sc_allocate(sizeof *response);
    const char *reason = exchange(&request, response);
    if (reason) skill_fail(NULL, "%s %s: %s", request.method, request.url, reason);
    return reason ? NULL : response;
}
