// Bytes to text and back.

export type Encoding = "utf8" | "utf-8" | "base64" | "hex" | "latin1";

export function concat(chunks: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

// TextDecoder's "latin1" is really windows-1252.
export function toLatin1(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
}

export function fromLatin1(text: string): Uint8Array {
  return Uint8Array.from(text, (letter) => letter.charCodeAt(0));
}

const encoder = new TextEncoder();
// Node keeps a byte order mark.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

const UTF8 = { encode: (text: string) => encoder.encode(text), decode: (bytes: Uint8Array) => decoder.decode(bytes) };
const CODECS: Record<Encoding, { encode(text: string): Uint8Array; decode(bytes: Uint8Array): string }> = {
  utf8: UTF8,
  "utf-8": UTF8,
  base64: { encode: (text) => Uint8Array.fromBase64(text), decode: (bytes) => bytes.toBase64() },
  hex: { encode: (text) => Uint8Array.fromHex(text), decode: (bytes) => bytes.toHex() },
  latin1: { encode: fromLatin1, decode: toLatin1 },
};

export function codec(encoding: Encoding): (typeof CODECS)[Encoding] {
  const found = CODECS[encoding];
  if (!found) throw new TypeError(`unknown encoding ${encoding}; use one of ${Object.keys(CODECS).join(", ")}`);
  return found;
}

/** Stands in for Node's Buffer, whose `toString` is how much code reads a file. */
export class Bytes extends Uint8Array {
  override toString(encoding: Encoding = "utf8"): string {
    return codec(encoding).decode(this);
  }
}
