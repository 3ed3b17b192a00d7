// A trace's spans as a tree, with each fan-out gathered into one branch.

/** @import { Span } from "./types.js" */

/** More siblings of one kind than this are gathered. */
const FAN_OUT = 8;
/** A folded fan-out still shows this many of its failures. */
const FAILURES_SHOWN = 5;

/**
 * @typedef {object} Branch
 * @property {Span} span For a fan-out, its first.
 * @property {boolean} isFanOut
 * @property {boolean} isOpen
 * @property {Branch | undefined} parent
 * @property {Branch[]} children
 * @property {number} depth
 * @property {number} start In microseconds.
 * @property {number} end
 */

/** @param {Span} span */
export const nameOf = (span) =>
  span.skill_name ?? span.details?.model ?? (span.kind === "run" ? "agent run" : span.kind);

/** @param {Span} span */
export const hasFailed = ({ status }) => status === "error" || status === "timeout";

/** @param {Branch} branch */
export const isFailure = (branch) => !branch.isFanOut && hasFailed(branch.span);

/** @param {Span} span */
export const endOf = (span) => span.started_at_us + span.duration_ms * 1000;

/**
 * The last part of its step's path, such as `count[3]`.
 * @param {Span} span
 */
export const stepOf = (span) => span.step?.split("/").at(-1) ?? "";

/**
 * What the calls of one fan-out have in common.
 * @param {Span} span
 */
const kindOf = (span) => `${nameOf(span)} ${stepOf(span).replace(/\[\d+\]|^\d+$/, "")}`;

/** @type {(span: Span, parent: Branch | undefined) => Branch} */
const bare = (span, parent) => {
  const depth = parent ? parent.depth + 1 : 0;
  return {
    span,
    parent,
    depth,
    isFanOut: false,
    isOpen: true,
    children: [],
    start: span.started_at_us,
    end: endOf(span),
  };
};

/**
 * The outermost branches. A span whose parent is not in the trace is one of them.
 * @param {Span[]} spans In the order of their start.
 */
export function spanTree(spans) {
  const ids = new Set(spans.map((span) => span.span_id));
  const byParent = Map.groupBy(spans, ({ parent_span_id: id }) => (id && ids.has(id) ? id : null));

  /** @type {(span: Span, parent: Branch | undefined) => Branch} */
  const single = (span, parent) => {
    const branch = bare(span, parent);
    branch.children = branches(byParent.get(span.span_id) ?? [], branch);
    return branch;
  };
  /** @type {(members: Span[], parent: Branch | undefined) => Branch} */
  const fanOut = (members, parent) => {
    const branch = { ...bare(members[0], parent), isFanOut: true, isOpen: false };
    branch.end = members.reduce((end, span) => Math.max(end, endOf(span)), 0);
    branch.children = members.map((span) => Object.assign(single(span, branch), { isOpen: hasFailed(span) }));
    return branch;
  };
  /** @type {(siblings: Span[], parent: Branch | undefined) => Branch[]} */
  const branches = (siblings, parent) =>
    [...Map.groupBy(siblings, kindOf).values()]
      .flatMap((alike) =>
        // An agent's turns are read in their order, among its calls.
        alike.length > FAN_OUT && alike[0].kind === "call"
          ? fanOut(alike, parent)
          : alike.map((span) => single(span, parent)),
      )
      .toSorted((a, b) => a.start - b.start);
  return branches(byParent.get(null) ?? [], undefined);
}

/** @type {(branches: Branch[]) => Branch[]} */
export const everyBranch = (branches) =>
  branches.flatMap((branch) => [branch, ...everyBranch(branch.children)]);

/** @type {(branches: Branch[]) => Branch[]} */
export const visibleBranches = (branches) =>
  branches.flatMap((branch) => {
    const { isOpen, isFanOut, children } = branch;
    const shown = isOpen ? children : isFanOut ? children.filter(isFailure).slice(0, FAILURES_SHOWN) : [];
    return [branch, ...visibleBranches(shown)];
  });

/**
 * The innermost failure that a failed branch's own error came from.
 * @type {(branch: Branch) => Branch}
 */
export function causeOf(branch) {
  const failures = branch.children
    .flatMap((child) => (child.isFanOut ? child.children : child))
    .filter(isFailure);
  const cause = failures.find((child) => child.span.error_code === branch.span.error_code);
  return cause ? causeOf(cause) : branch;
}
