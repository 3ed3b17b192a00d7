// The synchronous functions of `node:fs`. The promises are made from them.

import type { OpenFlags } from "wasi:filesystem/types@0.2.12";
import { Bytes, codec, concat, type Encoding } from "../bytes.ts";
import { Dirent, Stats } from "./entries.ts";
import { at, fileError, hasCode } from "./mounts.ts";
import { dirname, join, relative, resolve } from "./path.ts";

const FOLLOW = { symlinkFollow: true };
const READ_BYTES = 1 << 20;
const WRITE_FLAGS: Record<string, OpenFlags | undefined> = {
  w: { create: true, truncate: true },
  wx: { create: true, exclusive: true },
  a: { create: true },
  ax: { create: true, exclusive: true },
};

export type AsText = Encoding | { encoding: Encoding };
export type WriteOptions = Encoding | { encoding?: Encoding; flag?: "w" | "wx" | "a" | "ax" };
export type ListOptions = { recursive?: boolean; withFileTypes?: boolean };

export function readFileSync(path: string): Bytes;
export function readFileSync(path: string, options: AsText): string;
export function readFileSync(path: string, options?: AsText): Bytes | string {
  const bytes = at("open", path, (folder, inner) => {
    using file = folder.openAt(FOLLOW, inner, {}, { read: true });
    if (file.stat().type === "directory") throw fileError("is-directory", "read", path);
    const chunks: Uint8Array[] = [];
    for (let offset = 0; ; ) {
      const [chunk, ended] = file.read(READ_BYTES, offset);
      chunks.push(chunk);
      offset += chunk.length;
      if (ended) return new Bytes(concat(chunks).buffer);
    }
  });
  const encoding = typeof options === "string" ? options : options?.encoding;
  return encoding ? bytes.toString(encoding) : bytes;
}

export function writeFileSync(path: string, data: string | ArrayBufferView, options: WriteOptions = {}): void {
  const { encoding = "utf8", flag = "w" } = typeof options === "string" ? { encoding: options } : options;
  const flags = WRITE_FLAGS[flag];
  if (!flags) throw new TypeError(`unknown flag ${flag}; use one of ${Object.keys(WRITE_FLAGS).join(", ")}`);
  const view = typeof data === "string" ? codec(encoding).encode(data) : data;
  if (!ArrayBuffer.isView(view)) throw new TypeError("the data must be a string or a typed array");
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  at("write", path, (folder, inner) => {
    using file = folder.openAt(FOLLOW, inner, flags, { write: true });
    const start = flag === "a" ? Number(file.stat().size) : 0;
    for (let done = 0; done < bytes.length; ) done += Number(file.write(bytes.subarray(done), start + done));
  });
}

export function appendFileSync(path: string, data: string | ArrayBufferView, options?: WriteOptions): void {
  writeFileSync(path, data, { flag: "a", ...(typeof options === "string" ? { encoding: options } : options) });
}

export function copyFileSync(from: string, to: string): void {
  writeFileSync(to, readFileSync(from));
}

export function statSync(path: string): Stats {
  return new Stats(at("stat", path, (folder, inner) => folder.statAt(FOLLOW, inner)));
}

export function lstatSync(path: string): Stats {
  return new Stats(at("lstat", path, (folder, inner) => folder.statAt({ symlinkFollow: false }, inner)));
}

/** Throws unless the path exists. */
export function accessSync(path: string): void {
  at("access", path, (folder, inner) => folder.statAt(FOLLOW, inner));
}

export function existsSync(path: string): boolean {
  try {
    accessSync(path);
    return true;
  } catch (error) {
    if (error instanceof Error && "syscall" in error) return false;
    throw error;
  }
}

function list(path: string, recursive: boolean): Dirent[] {
  const entries = at("scandir", path, (folder, inner) => {
    using opened = folder.openAt(FOLLOW, inner, { directory: true }, { read: true });
    using listing = opened.readDirectory();
    const found: Dirent[] = [];
    for (let entry; (entry = listing.readDirectoryEntry()); ) found.push(new Dirent(entry.type, entry.name, path));
    return found.toSorted((one, other) => (one.name < other.name ? -1 : 1));
  });
  const folders = recursive ? entries.filter((entry) => entry.isDirectory()) : [];
  return entries.concat(folders.flatMap(({ name }) => list(join(path, name), true)));
}

export function readdirSync(path: string, options: ListOptions & { withFileTypes: true }): Dirent[];
export function readdirSync(path: string, options?: ListOptions): string[];
export function readdirSync(path: string, options: ListOptions = {}): Dirent[] | string[] {
  const entries = list(path, options.recursive ?? false);
  if (options.withFileTypes) return entries;
  return entries.map(({ parentPath, name }) => (parentPath === path ? name : relative(path, join(parentPath, name))));
}

export function mkdirSync(path: string, options: { recursive?: boolean } = {}): void {
  if (options.recursive) {
    if (resolve(path) === "/" || (existsSync(path) && statSync(path).isDirectory())) return;
    mkdirSync(dirname(resolve(path)), options);
  }
  at("mkdir", path, (folder, inner) => folder.createDirectoryAt(inner));
}

/** Makes a folder whose name is `prefix` and six random characters. */
export function mkdtempSync(prefix: string): string {
  const path = prefix + crypto.randomUUID().slice(0, 6);
  mkdirSync(path);
  return path;
}

export function renameSync(from: string, to: string): void {
  const [target, targetPath] = at("rename", to, (folder, inner) => [folder, inner] as const);
  at("rename", from, (folder, inner) => folder.renameAt(inner, target, targetPath));
}

export function unlinkSync(path: string): void {
  at("unlink", path, (folder, inner) => folder.unlinkFileAt(inner));
}

export function rmdirSync(path: string): void {
  at("rmdir", path, (folder, inner) => folder.removeDirectoryAt(inner));
}

export function rmSync(path: string, options: { recursive?: boolean; force?: boolean } = {}): void {
  try {
    if (!lstatSync(path).isDirectory()) return unlinkSync(path);
    if (!options.recursive) throw fileError("is-directory", "rm", path);
    for (const name of readdirSync(path)) rmSync(join(path, name), options);
    rmdirSync(path);
  } catch (error) {
    if (!options.force || !hasCode(error, "ENOENT")) throw error;
  }
}
