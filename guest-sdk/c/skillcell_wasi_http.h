// The parts of wasi:http and wasi:io that skill_send uses. A skill includes skillcell.h instead.
#ifndef SKILLCELL_WASI_HTTP_H
#define SKILLCELL_WASI_HTTP_H

#include "skillcell_abi.h"

typedef uint32_t handle;

// The cases of error-code that the host uses.
enum { REQUEST_DENIED = 15, REQUEST_BODY_SIZE = 17, URI_INVALID = 19, INTERNAL_ERROR = 38 };

typedef struct {
    uint8_t code;
    union {
        sc_optional_text reason;
        _Alignas(8) char largest_payload[24];
    };
} http_error;

// result<handle, error-code>, result<_, error-code> and, with `failed` as some, option<error-code>.
typedef struct {
    bool failed;
    union {
        handle value;
        http_error error;
    };
} http_result;

// option<result<result<incoming-response, error-code>>>
typedef struct {
    _Alignas(8) bool ready;
    _Alignas(8) bool taken;
    http_result response;
} future_result;

// result<list<u8>, stream-error> and result<_, stream-error>
typedef struct {
    bool failed;
    union {
        sc_text data;
        struct {
            bool closed;
            handle error;
        };
    };
} stream_result;

// A resource's body or stream, which fails only when asked for a second time.
typedef struct {
    bool failed;
    handle value;
} child_result;

typedef struct {
    bool failed;
    enum __attribute__((packed)) { HEADER_INVALID, HEADER_FORBIDDEN } error;
} header_result;

typedef struct {
    struct {
        sc_text name, value;
    } *entries;
    size_t count;
} header_list;

#define TYPES(name) SC_IMPORT("wasi:http/types@0.2.12", name)
#define STREAMS(name) SC_IMPORT("wasi:io/streams@0.2.12", name)
#define POLL(name) SC_IMPORT("wasi:io/poll@0.2.12", name)

TYPES("[constructor]fields") handle sc_new_fields(void);
TYPES("[method]fields.append") void sc_append_field(handle, const char *, size_t, const char *, size_t, header_result *);
TYPES("[method]fields.entries") void sc_field_entries(handle, header_list *);
TYPES("[resource-drop]fields") void sc_drop_fields(handle);

// The setters return whether they refused.
TYPES("[constructor]outgoing-request") handle sc_new_request(handle fields);
TYPES("[method]outgoing-request.set-method") bool sc_set_method(handle, size_t method, const char *other, size_t);
TYPES("[method]outgoing-request.set-scheme") bool sc_set_scheme(handle, bool some, int scheme, const char *other, size_t);
TYPES("[method]outgoing-request.set-authority") bool sc_set_authority(handle, bool some, const char *, size_t);
TYPES("[method]outgoing-request.set-path-with-query") bool sc_set_path(handle, bool some, const char *, size_t);
TYPES("[method]outgoing-request.body") void sc_request_body(handle, child_result *);
TYPES("[resource-drop]outgoing-request") void sc_drop_request(handle);
TYPES("[method]outgoing-body.write") void sc_outgoing_stream(handle, child_result *);
TYPES("[static]outgoing-body.finish") void sc_finish_body(handle, bool has_trailers, handle trailers, http_result *);
TYPES("[resource-drop]outgoing-body") void sc_drop_outgoing_body(handle);
SC_IMPORT("wasi:http/outgoing-handler@0.2.12", "handle") void sc_handle(handle, bool has_options, handle, http_result *);

TYPES("[method]future-incoming-response.subscribe") handle sc_subscribe(handle);
TYPES("[method]future-incoming-response.get") void sc_future_response(handle, future_result *);
TYPES("[resource-drop]future-incoming-response") void sc_drop_future(handle);
TYPES("[method]incoming-response.status") int sc_response_status(handle);
TYPES("[method]incoming-response.headers") handle sc_response_fields(handle);
TYPES("[method]incoming-response.consume") void sc_response_body(handle, child_result *);
TYPES("[resource-drop]incoming-response") void sc_drop_response(handle);
TYPES("[method]incoming-body.stream") void sc_incoming_stream(handle, child_result *);
TYPES("[resource-drop]incoming-body") void sc_drop_incoming_body(handle);
TYPES("http-error-code") void sc_error_code(handle, http_result *);

STREAMS("[method]input-stream.blocking-read") void sc_read(handle, uint64_t length, stream_result *);
STREAMS("[resource-drop]input-stream") void sc_drop_input_stream(handle);
STREAMS("[method]output-stream.blocking-write-and-flush") void sc_write(handle, const char *, size_t, stream_result *);
STREAMS("[resource-drop]output-stream") void sc_drop_output_stream(handle);
SC_IMPORT("wasi:io/error@0.2.12", "[resource-drop]error") void sc_drop_error(handle);
POLL("[method]pollable.block") void sc_block(handle);
POLL("[resource-drop]pollable") void sc_drop_pollable(handle);

// Consumes an incoming-response. Returns why its body could not be read, or NULL.
const char *sc_receive(handle incoming, skill_response *response);
const char *sc_http_reason(const http_error *error);

#endif
