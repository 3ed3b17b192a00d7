// One request and its response, over wasi:http.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, httpErrorCode, OutgoingBody, OutgoingRequest } from "wasi:http/types@0.2.12";
import type { IncomingResponse, IoError, Variant } from "wasi:http/types@0.2.12";
import { concat, fromLatin1, toLatin1 } from "./bytes.ts";
import { payloadOf } from "./cell.ts";
import { ready } from "./loop.ts";

const READ_BYTES = 1 << 20;
const METHODS = new Set(["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH"]);

export interface Outgoing {
  url: URL;
  method: string;
  headers: Headers;
  body: Uint8Array;
  signal: AbortSignal | null | undefined;
}

export interface Incoming {
  status: number;
  headers: [string, string][];
  body: Uint8Array<ArrayBuffer>;
}

/** The query is left out, as it often holds a key. */
export function fetchError({ method, url }: Outgoing, reason: string): TypeError {
  return new TypeError(`fetch failed: ${method} ${url.origin}${url.pathname}: ${reason}`);
}

function explain(code: Variant | undefined): string {
  if (code?.tag === "HTTP-request-denied") return "the request was denied";
  return typeof code?.val === "string" ? code.val : (code?.tag ?? "the request is not valid");
}

function prepare({ url, method, headers }: Outgoing): OutgoingRequest {
  const fields = new Fields();
  for (const [name, value] of headers) {
    try {
      if (name !== "content-length") fields.append(name, fromLatin1(value));
    } catch (error) {
      // Like the length, `host`, `connection` and their kind are the host's to set.
      if (payloadOf<Variant>(error).tag !== "forbidden") throw error;
    }
  }
  const request = new OutgoingRequest(fields);
  request.setMethod(METHODS.has(method) ? { tag: method.toLowerCase() } : { tag: "other", val: method });
  request.setScheme({ tag: url.protocol === "https:" ? "HTTPS" : "HTTP" });
  request.setAuthority(url.host);
  request.setPathWithQuery(url.pathname + url.search);
  return request;
}

async function write(body: OutgoingBody, { body: bytes, signal }: Outgoing): Promise<void> {
  using stream = body.write();
  for (let sent = 0; sent < bytes.length; ) {
    await ready(stream, signal);
    const chunk = bytes.subarray(sent, sent + Number(stream.checkWrite()));
    stream.write(chunk);
    sent += chunk.length;
  }
}

async function read(response: IncomingResponse, request: Outgoing): Promise<Uint8Array<ArrayBuffer>> {
  using body = response.consume();
  using stream = body.stream();
  const chunks: Uint8Array[] = [];
  try {
    for (;;) {
      await ready(stream, request.signal);
      chunks.push(stream.read(READ_BYTES));
    }
  } catch (error) {
    const end = payloadOf<{ tag: "closed" } | { tag: "last-operation-failed"; val: IoError }>(error);
    if (end.tag === "closed") return concat(chunks);
    using cause = end.val;
    throw fetchError(request, explain(httpErrorCode(cause) ?? { tag: cause.toDebugString() }));
  }
}

export async function exchange(request: Outgoing): Promise<Incoming> {
  try {
    const outgoing = prepare(request);
    const body = outgoing.body();
    using future = handle(outgoing, undefined);
    try {
      await write(body, request);
    } catch (error) {
      body[Symbol.dispose]();
      // If the host stopped listening, the response says why.
      payloadOf(error);
      await ready(future, request.signal);
      throw fetchError(request, explain(future.get()?.val.val as Variant));
    }
    OutgoingBody.finish(body, undefined);
    await ready(future, request.signal);
    const result = future.get()?.val;
    if (result?.tag !== "ok") throw fetchError(request, explain(result?.val));
    using response = result.val;
    using fields = response.headers();
    const headers = fields.entries().map(([name, value]): [string, string] => [name, toLatin1(value)]);
    return { status: response.status(), headers, body: await read(response, request) };
  } catch (error) {
    throw fetchError(request, explain(payloadOf(error)));
  }
}
