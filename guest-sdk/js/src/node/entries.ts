// What `stat` and `readdir` return.

import type { Stat } from "wasi:filesystem/types@0.2.12";

class Entry {
  readonly #type: string;

  constructor(type: string) {
    this.#type = type;
  }

  isFile(): boolean {
    return this.#type === "regular-file";
  }

  isDirectory(): boolean {
    return this.#type === "directory";
  }

  isSymbolicLink(): boolean {
    return this.#type === "symbolic-link";
  }
}

export class Dirent extends Entry {
  readonly name: string;
  readonly parentPath: string;

  constructor(type: string, name: string, parentPath: string) {
    super(type);
    this.name = name;
    this.parentPath = parentPath;
  }
}

export class Stats extends Entry {
  readonly size: number;
  readonly mtimeMs: number;
  readonly mtime: Date;

  constructor({ type, size, dataModificationTimestamp: time }: Stat) {
    super(type);
    this.size = Number(size);
    this.mtimeMs = time ? Number(time.seconds) * 1e3 + time.nanoseconds / 1e6 : 0;
    this.mtime = new Date(this.mtimeMs);
  }
}
