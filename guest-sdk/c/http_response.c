#include <stdlib.h>

#include "skillcell_wasi_http.h"

enum { READ_SIZE = 64 * 1024 };

const char *sc_http_reason(const http_error *error) {
    if (error->code == REQUEST_DENIED) return "the request was denied (HTTP-request-denied)";
    if (error->code == REQUEST_BODY_SIZE) return "the body's size differs from Content-Length";
    if (error->code == URI_INVALID) return "the host takes no such method or URL";
    if (error->code == INTERNAL_ERROR && error->reason.some) return sc_lift_string(error->reason.text)->text;
    return json_format("the request failed with wasi:http error-code %d", error->code)->text;
}

static json *read_headers(handle fields) {
    header_list list;
    sc_field_entries(fields, &list);
    sc_drop_fields(fields);
    json *headers = json_object();
    for (size_t i = 0; i < list.count; i++) {
        const char *name = sc_lift_string(list.entries[i].name)->text;
        json *value = sc_lift_string(list.entries[i].value), *earlier = json_get(headers, name);
        json_set(headers, name, earlier ? json_format("%s, %s", earlier->text, value->text) : value);
    }
    free(list.entries);
    return headers;
}

static const char *read_body(handle stream, skill_response *response) {
    char *body = NULL;
    size_t length = 0, room = 0;
    stream_result read;
    while (sc_read(stream, READ_SIZE, &read), !read.failed) {
        if (length + read.data.length >= room) body = sc_resize(body, room = length + length / 2 + READ_SIZE + 1);
        memcpy(body + length, read.data.bytes, read.data.length);
        length += read.data.length;
        free((void *)read.data.bytes);
    }
    if (!read.closed) {
        free(body);
        http_result cause;
        sc_error_code(read.error, &cause);
        sc_drop_error(read.error);
        return cause.failed ? sc_http_reason(&cause.error) : "the response was cut short";
    }
    body = sc_resize(body, length + 1);
    body[length] = '\0';
    response->body = body;
    response->body_length = length;
    return NULL;
}

const char *sc_receive(handle incoming, skill_response *response) {
    response->status = sc_response_status(incoming);
    response->headers = read_headers(sc_response_fields(incoming));
    child_result body, stream;
    sc_response_body(incoming, &body);
    sc_incoming_stream(body.value, &stream);
    const char *reason = read_body(stream.value, response);
    sc_drop_input_stream(stream.value);
    sc_drop_incoming_body(body.value);
    sc_drop_response(incoming);
    return reason;
}
