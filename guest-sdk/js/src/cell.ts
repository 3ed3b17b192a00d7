// A module's top level runs once, at build time and with no host. Each call starts from a snapshot of that.

export let inCall = false;

export function enterCall(): void {
  inCall = true;
}

/** Turns what would be a trap during the build into an error with a line. */
export function requireCall(what: string): void {
  if (!inCall) throw new Error(`${what} works only inside the skill's function: the top level runs at build time`);
}

/** The bindings live in a realm of their own, so their errors are no instances of our Error. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";
}

/** The `err` value that a host function threw. Any other exception is thrown again. */
export function payloadOf<Payload>(error: unknown): Payload {
  if (isError(error) && "payload" in error) return error.payload as Payload;
  throw error;
}
