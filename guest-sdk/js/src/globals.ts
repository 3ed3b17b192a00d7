// Replaces the engine's globals where they would trap, or lose what the host has to say.

import { inCall } from "./cell.ts";
import { logging } from "./console.ts";
import { fetch } from "./fetch.ts";
import { clearTimeout, queueMicrotask, setInterval, setTimeout } from "./loop.ts";

Object.assign(globalThis, {
  fetch,
  setTimeout,
  setInterval,
  clearTimeout,
  clearInterval: clearTimeout,
  queueMicrotask,
});
Object.assign(console, logging);

AbortSignal.timeout = (delay) => {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new DOMException("the operation timed out", "TimeoutError")), delay);
  return controller.signal;
};

// The engine's own lets the caller go on, and then traps.
AbortSignal.prototype.throwIfAborted = function (this: AbortSignal) {
  if (this.aborted) throw this.reason;
};

const { rawJSON } = JSON as JSON & { rawJSON: (text: string) => object };
// oxlint-disable-next-line no-extend-native -- a replacer would slow every JSON.stringify down
Object.defineProperty(BigInt.prototype, "toJSON", {
  value(this: bigint) {
    return rawJSON(String(this));
  },
  writable: true,
  configurable: true,
});

// The engine seeds itself in each call, but has no entropy during the build, when many libraries
// ask for a number to make a unique key of. Those get a fixed sequence.
const seeded = Math.random;
let state = 1;
Math.random = () => (inCall ? seeded() : (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647);
