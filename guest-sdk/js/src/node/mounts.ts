// From a path to the granted folder that holds it, and from WASI's errors to Node's.

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";
import type { Descriptor } from "wasi:filesystem/types@0.2.12";
import { payloadOf, requireCall } from "../cell.ts";
import { resolve } from "./path.ts";

const ERRORS: Record<string, [code: string, text: string]> = {
  access: ["EACCES", "permission denied"],
  "cross-device": ["EXDEV", "cross-device link not permitted"],
  exist: ["EEXIST", "file already exists"],
  "file-too-large": ["EFBIG", "file too large"],
  "insufficient-space": ["ENOSPC", "no space left on device"],
  invalid: ["EINVAL", "invalid argument"],
  "is-directory": ["EISDIR", "illegal operation on a directory"],
  loop: ["ELOOP", "too many symbolic links encountered"],
  "name-too-long": ["ENAMETOOLONG", "name too long"],
  "no-entry": ["ENOENT", "no such file or directory"],
  "not-directory": ["ENOTDIR", "not a directory"],
  "not-empty": ["ENOTEMPTY", "directory not empty"],
  "not-permitted": ["EPERM", "operation not permitted"],
  quota: ["EDQUOT", "disk quota exceeded"],
  "read-only": ["EROFS", "read-only file system"],
};

/** Longest name first, so that `/` is the last resort. */
let mounts: [Descriptor, string][] | undefined;

export function fileError(wasiCode: string, syscall: string, path: string): Error {
  const [code, text] = ERRORS[wasiCode] ?? ["EIO", wasiCode];
  return Object.assign(new Error(`${code}: ${text}, ${syscall} '${path}'`), { code, syscall, path });
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && "code" in error && error.code === code;
}

/** Runs `operation` with the folder that holds `path` and the path within it. */
export function at<T>(syscall: string, path: string, operation: (folder: Descriptor, inner: string) => T): T {
  requireCall("node:fs");
  if (typeof path !== "string") throw new TypeError(`the path must be a string, not ${typeof path}`);
  mounts ??= getDirectories().toSorted(([, one], [, other]) => other.length - one.length);
  const whole = resolve(path);
  const mount = mounts.find(([, name]) => name === "/" || whole === name || whole.startsWith(`${name}/`));
  if (!mount || path === "") throw fileError("no-entry", syscall, path);
  try {
    return operation(mount[0], whole.slice(mount[1].length).replace(/^\//, "") || ".");
  } catch (error) {
    throw fileError(payloadOf(error), syscall, path);
  }
}
