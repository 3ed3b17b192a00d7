// The part of world.wit that the runtime uses, in the shape that componentize-js gives it.
// A WIT `err` is thrown as an Error whose `payload` is the value.

declare module "skillcell:skill/host@0.1.0" {
  export interface Failure {
    code: string;
    message: string;
    details?: string | undefined;
  }
  export type Level = "debug" | "info" | "warn" | "error";
  export function log(level: Level, message: string): void;
  export function progress(done: number, total: number | undefined, message: string): void;
  export function call(skill: string, input: string): string;
  export function checkpoint(state: string): void;
  export function restore(): string | undefined;
}

declare module "wasi:io/poll@0.2.12" {
  export interface Pollable extends Disposable {
    ready(): boolean;
  }
  export function poll(pollables: Pollable[]): Uint32Array;
}

declare module "wasi:clocks/monotonic-clock@0.2.12" {
  import type { Pollable } from "wasi:io/poll@0.2.12";
  export function subscribeDuration(nanoseconds: bigint): Pollable;
}

declare module "wasi:filesystem/types@0.2.12" {
  export interface Stat {
    type: string;
    size: bigint;
    dataModificationTimestamp?: { seconds: bigint; nanoseconds: number };
  }
  export interface OpenFlags {
    create?: boolean;
    directory?: boolean;
    exclusive?: boolean;
    truncate?: boolean;
  }
  export interface Listing extends Disposable {
    readDirectoryEntry(): { type: string; name: string } | undefined;
  }
  export interface Descriptor extends Disposable {
    read(length: number, offset: number): [bytes: Uint8Array, ended: boolean];
    write(bytes: Uint8Array, offset: number): bigint;
    stat(): Stat;
    readDirectory(): Listing;
    statAt(lookup: { symlinkFollow: boolean }, path: string): Stat;
    openAt(
      lookup: { symlinkFollow: boolean },
      path: string,
      flags: OpenFlags,
      access: { read?: boolean; write?: boolean },
    ): Descriptor;
    createDirectoryAt(path: string): void;
    removeDirectoryAt(path: string): void;
    unlinkFileAt(path: string): void;
    renameAt(path: string, target: Descriptor, targetPath: string): void;
  }
}

declare module "wasi:filesystem/preopens@0.2.12" {
  import type { Descriptor } from "wasi:filesystem/types@0.2.12";
  export function getDirectories(): [Descriptor, string][];
}

declare module "wasi:http/types@0.2.12" {
  import type { Pollable } from "wasi:io/poll@0.2.12";
  export interface Variant {
    tag: string;
    val?: unknown;
  }
  type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
  interface InputStream extends Disposable {
    read(length: number): Uint8Array<ArrayBuffer>;
    subscribe(): Pollable;
  }
  interface OutputStream extends Disposable {
    checkWrite(): bigint;
    write(bytes: Uint8Array): void;
    subscribe(): Pollable;
  }
  export interface IoError extends Disposable {
    toDebugString(): string;
  }
  export class Fields {
    append(name: string, value: Uint8Array): void;
    entries(): [string, Uint8Array][];
    [Symbol.dispose](): void;
  }
  export class OutgoingBody {
    static finish(body: OutgoingBody, trailers: undefined): void;
    write(): OutputStream;
    [Symbol.dispose](): void;
  }
  export class OutgoingRequest {
    constructor(headers: Fields);
    body(): OutgoingBody;
    setMethod(method: Variant): void;
    setScheme(scheme: Variant): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
  }
  export interface IncomingResponse extends Disposable {
    status(): number;
    headers(): Fields;
    consume(): Disposable & { stream(): InputStream };
  }
  export interface FutureIncomingResponse extends Disposable {
    subscribe(): Pollable;
    /** The outer result is an error only on a second `get`. */
    get(): { val: Result<IncomingResponse, Variant> } | undefined;
  }
  export function httpErrorCode(error: IoError): Variant | undefined;
}

declare module "wasi:http/outgoing-handler@0.2.12" {
  import type { FutureIncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.12";
  export function handle(request: OutgoingRequest, options: undefined): FutureIncomingResponse;
}

/** The author's skill.js or skill.ts. */
declare module "skillcell:author" {
  export default function skill(input: unknown): unknown;
  export const schemas: object | undefined;
}

/** What the build learns after bundling, and so appends to the bundle. */
declare const SKILLCELL_BUILD: {
  schemas: { input?: import("./json.ts").Schema; output?: import("./json.ts").Schema };
  /** Whether the input's type mentions `bigint`. */
  bigints: boolean;
  lines: import("./traceback.ts").LineTable;
};
