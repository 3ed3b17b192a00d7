// `node:path`, for a cell: POSIX paths, and `/` as the working directory.

export const sep = "/";

export function isAbsolute(path: string): boolean {
  return path.startsWith("/");
}

function names(path: string): string[] {
  const kept: string[] = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name !== "..") kept.push(name);
    else if (kept.length > 0 && kept.at(-1) !== "..") kept.pop();
    else if (!isAbsolute(path)) kept.push(name);
  }
  return kept;
}

export function normalize(path: string): string {
  const tidy = (isAbsolute(path) ? "/" : "") + names(path).join("/") || ".";
  return path.endsWith("/") && tidy !== "/" ? `${tidy}/` : tidy;
}

export function join(...paths: string[]): string {
  return normalize(paths.filter(Boolean).join("/"));
}

export function resolve(...paths: string[]): string {
  const fromRoot = paths.slice(Math.max(0, paths.findLastIndex(isAbsolute)));
  return `/${names(`/${fromRoot.join("/")}`).join("/")}`;
}

export function relative(from: string, to: string): string {
  const [start, end] = [names(resolve(from)), names(resolve(to))];
  let shared = 0;
  while (shared < start.length && start[shared] === end[shared]) shared++;
  return [...start.slice(shared).fill(".."), ...end.slice(shared)].join("/");
}

export function dirname(path: string): string {
  return path.replace(/\/?[^/]*\/*$/, "") || (isAbsolute(path) ? "/" : ".");
}

export function basename(path: string, suffix = ""): string {
  const name = path.split("/").findLast(Boolean) ?? "";
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

export function extname(path: string): string {
  const name = basename(path);
  const dot = name.lastIndexOf(".");
  return dot > 0 && name !== ".." ? name.slice(dot) : "";
}

export default { sep, isAbsolute, normalize, join, resolve, relative, dirname, basename, extname };
