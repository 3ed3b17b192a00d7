import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { progress } from "skillcell";

interface Input {
  /** A folder in the workspace. */
  folder?: string;
  /** The deepest level of heading to list. @integer @minimum 1 @maximum 6 */
  depth?: number;
}

interface Heading {
  /** The file's path within the folder. */
  file: string;
  /** @integer */
  line: number;
  /** @integer */
  level: number;
  text: string;
}

function* headingsIn(file: string, markdown: string): Generator<Heading> {
  let inCode = false;
  for (const [index, line] of markdown.split("\n").entries()) {
    if (/^(```|~~~)/.test(line)) inCode = !inCode;
    const [, marks, text] = /^(#{1,6}) +(.*\S)/.exec(line) ?? [];
    if (marks && text && !inCode) yield { file, line: index + 1, level: marks.length, text };
  }
}

export default async function outline({ folder = ".", depth = 2 }: Input): Promise<{ headings: Heading[] }> {
  const root = join("/workspace", folder);
  const files = (await readdir(root, { recursive: true })).filter((file) => file.endsWith(".md"));
  const headings: Heading[] = [];
  for (const [done, file] of files.entries()) {
    progress(done, files.length, file);
    headings.push(...headingsIn(file, await readFile(join(root, file), "utf8")));
  }
  return { headings: headings.filter(({ level }) => level <= depth) };
}
