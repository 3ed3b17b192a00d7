const MAX_PROBLEMS = 10;

/** A fault in the author's files. It is shown without the build's own stack. */
export class BuildError extends Error {
  /** @param {string[]} problems */
  constructor(...problems) {
    const more = problems.length - MAX_PROBLEMS;
    super([...problems.slice(0, MAX_PROBLEMS), ...(more > 0 ? [`and ${more} more`] : [])].join("\n"));
  }
}
