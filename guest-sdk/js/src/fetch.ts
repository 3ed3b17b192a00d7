// `fetch`, with the engine's Request and Response. The engine's own follows no redirects, and
// reports every refusal and transport error as the same NetworkError.

import { requireCall } from "./cell.ts";
import { exchange, fetchError, type Incoming, type Outgoing } from "./http.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const BODILESS = new Set([204, 205, 304]);
/** A request holds up to five of the 256 host resources that a cell may have. */
const MAX_IN_FLIGHT = 32;

let inFlight = 0;
const queued: (() => void)[] = [];

async function send(request: Outgoing): Promise<Incoming> {
  if (!/^https?:$/.test(request.url.protocol)) throw new TypeError(`fetch can't use ${request.url.protocol} URLs`);
  if (inFlight++ >= MAX_IN_FLIGHT) await new Promise<void>((resolve) => queued.push(resolve));
  try {
    request.signal?.throwIfAborted();
    return await exchange(request);
  } finally {
    inFlight--;
    queued.shift()?.();
  }
}

function redirect(request: Outgoing, status: number, location: string): Outgoing {
  const next = { ...request, url: new URL(location, request.url.href) };
  if (next.url.origin !== request.url.origin) {
    for (const name of ["authorization", "cookie"]) next.headers.delete(name);
  }
  if (status === 303 ? next.method !== "HEAD" : status < 303 && next.method === "POST") {
    for (const name of ["type", "encoding", "language", "location"]) next.headers.delete(`content-${name}`);
    return { ...next, method: "GET", body: new Uint8Array() };
  }
  return next;
}

function respond(reply: Incoming, url: URL, redirected: boolean): Response {
  const { status, headers, body } = reply;
  const coding = headers.find(([name]) => name === "content-encoding")?.[1];
  const content =
    body.length > 0 && (coding === "gzip" || coding === "deflate")
      ? new Blob([body]).stream().pipeThrough(new DecompressionStream(coding))
      : body;
  const response = new Response(BODILESS.has(status) ? null : content, { status, headers });
  // The constructor can't set the first two, and the engine has no `clone`.
  return Object.defineProperties(response, {
    url: { value: url.href.split("#")[0] },
    redirected: { value: redirected },
    clone: { value: () => respond(reply, url, redirected) },
  });
}

export async function fetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  requireCall("fetch");
  const given = new Request(input, init);
  const mode = init?.redirect ?? "follow";
  let request: Outgoing = {
    url: new URL(given.url),
    method: given.method,
    headers: new Headers(given.headers),
    body: new Uint8Array(await given.arrayBuffer()),
    signal: init?.signal ?? (input instanceof Request ? input.signal : undefined),
  };
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const reply = await send(request);
    const location = REDIRECTS.has(reply.status) && reply.headers.find(([name]) => name === "location")?.[1];
    if (!location || mode === "manual") return respond(reply, request.url, redirects > 0);
    if (mode === "error") throw fetchError(request, "the response is a redirect");
    request = redirect(request, reply.status, location);
  }
  throw fetchError(request, "too many redirects");
}
