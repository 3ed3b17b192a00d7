// `node:fs/promises`. A cell has one thread and local files, so each operation finishes at once.

import type { Bytes } from "../bytes.ts";
import type { Dirent } from "./entries.ts";
import * as fs from "./fs-sync.ts";

function promised<Values extends unknown[], Result>(operation: (...values: Values) => Result) {
  return async (...values: Values): Promise<Result> => operation(...values);
}

// Inference keeps only a function's last overload, so these two are spelt out.
export const readFile = promised(fs.readFileSync) as {
  (path: string): Promise<Bytes>;
  (path: string, options: fs.AsText): Promise<string>;
};
export const readdir = promised(fs.readdirSync) as {
  (path: string, options: fs.ListOptions & { withFileTypes: true }): Promise<Dirent[]>;
  (path: string, options?: fs.ListOptions): Promise<string[]>;
};
export const writeFile = promised(fs.writeFileSync);
export const appendFile = promised(fs.appendFileSync);
export const copyFile = promised(fs.copyFileSync);
export const stat = promised(fs.statSync);
export const lstat = promised(fs.lstatSync);
export const access = promised(fs.accessSync);
export const mkdir = promised(fs.mkdirSync);
export const mkdtemp = promised(fs.mkdtempSync);
export const rename = promised(fs.renameSync);
export const unlink = promised(fs.unlinkSync);
export const rmdir = promised(fs.rmdirSync);
export const rm = promised(fs.rmSync);

export default {
  readFile,
  readdir,
  writeFile,
  appendFile,
  copyFile,
  stat,
  lstat,
  access,
  mkdir,
  mkdtemp,
  rename,
  unlink,
  rmdir,
  rm,
};
