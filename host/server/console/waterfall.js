// Spans as bars on a time axis. Only the rows in sight are elements, so any number of spans scrolls smoothly.

/** @import { Branch } from "./span-tree.js" */
/** @import { timeline } from "./timeline.js" */
import { fill, h, styled } from "./dom.js";
import { count, duration } from "./format.js";
import { everyBranch, isFailure, nameOf, stepOf, visibleBranches } from "./span-tree.js";

const ROW_HEIGHT = 30;
const SPARE_ROWS = 10;

/** @param {number} share */
const percent = (share) => `${100 * share}%`;

/** @param {Branch} branch */
function labelOf({ span, isFanOut, children }) {
  const step = isFanOut ? stepOf(span).replace(/\[\d+\]|^\d+$/, "") : stepOf(span);
  const [, id, undo] = /^(.*?)(!undo\d*)?$/s.exec(step) ?? [];
  const failures = isFanOut ? children.filter(isFailure).length : 0;
  return [
    h(
      "span",
      "line",
      h("span", "name", nameOf(span)),
      " ",
      h("span", "muted small", id !== nameOf(span) && (id || span.skill_version)),
    ),
    undo && h("span", "badge warn", "undo"),
    isFanOut && h("span", "badge", `× ${count(children.length)}`),
    failures > 0 && h("span", "badge bad", `${count(failures)} failed`),
    !isFanOut && span.status !== "success" && h("span", `badge ${span.status}`, span.status),
  ];
}

/** @type {(classes: string, at: number, text: string) => HTMLElement} */
const mark = (classes, at, text) => styled(h("span", classes, h("span", "", text)), { left: percent(at) });

/**
 * @param {Branch[]} roots
 * @param {ReturnType<typeof timeline>} axis
 * @param {Branch} first The one that is selected at first.
 * @param {(branch: Branch) => void} onSelect
 */
export function waterfall(roots, axis, first, onSelect) {
  let [selected, visible] = [first, visibleBranches(roots)];
  const rows = h("div", { class: "rows", role: "none" });
  const view = h(
    "div",
    {
      class: "spans",
      role: "tree",
      "aria-label": "Spans",
      tabindex: 0,
      "data-first": true,
      "data-key": "spans",
      "data-shortcut": "j k e",
    },
    rows,
  );

  /** @type {(branch: Branch, index: number) => HTMLElement} */
  function row(branch, index) {
    const { span, isFanOut, children } = branch;
    const [from, to] = [axis.at(branch.start), axis.at(branch.end)];
    const bar = h("span", `bar-of ${isFanOut ? "fan-out" : `${span.kind} ${span.status}`}`);
    const attributes = {
      id: `span-${index}`,
      role: "treeitem",
      "aria-level": branch.depth + 1,
      "aria-selected": `${branch === selected}`,
      "aria-expanded": children.length > 0 && `${branch.isOpen}`,
      onclick: (/** @type {MouseEvent} */ { target }) =>
        target === twist ? fold(branch, !branch.isOpen) : select(branch),
    };
    const twist = h("span", "twist");
    const element = h(
      "div",
      attributes,
      styled(h("span", "who", twist, labelOf(branch)), { "--depth": `${branch.depth}` }),
      h("span", "number muted small", duration((branch.end - branch.start) / 1000)),
      h("span", "track", styled(bar, { left: percent(from), width: percent(to - from) })),
    );
    return styled(element, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
  }

  function draw() {
    const from = Math.max(Math.floor(view.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const to = from + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    fill(
      rows,
      visible.slice(from, to).map((branch, index) => row(branch, from + index)),
    );
    view.setAttribute("aria-activedescendant", `span-${visible.indexOf(selected)}`);
  }

  function refold() {
    visible = visibleBranches(roots);
    rows.style.height = `${visible.length * ROW_HEIGHT}px`;
  }

  /** @param {Branch | undefined} branch */
  function select(branch) {
    if (!branch) return;
    if (!visible.includes(branch)) {
      for (let above = branch.parent; above; above = above.parent) above.isOpen = true;
      refold();
    }
    const top = visible.indexOf(branch) * ROW_HEIGHT;
    view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW_HEIGHT - view.clientHeight));
    if (branch !== selected) onSelect(branch);
    selected = branch;
    draw();
  }

  /** @type {(branch: Branch, isOpen: boolean) => void} */
  function fold(branch, isOpen) {
    branch.isOpen = isOpen;
    refold();
    select(branch);
  }

  /** @param {number} by */
  const move = (by) =>
    select(visible[Math.min(Math.max(visible.indexOf(selected) + by, 0), visible.length - 1)]);
  const page = () => Math.floor(view.clientHeight / ROW_HEIGHT);
  function nextFailure() {
    const all = everyBranch(roots);
    select(all.slice(all.indexOf(selected) + 1).find(isFailure) ?? all.find(isFailure));
  }
  /** @type {Record<string, (() => void) | undefined>} */
  const keys = {
    j: () => move(1),
    k: () => move(-1),
    e: nextFailure,
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    PageDown: () => move(page()),
    PageUp: () => move(-page()),
    Home: () => move(-Infinity),
    End: () => move(Infinity),
    Enter: () => fold(selected, !selected.isOpen),
    ArrowRight: () => (selected.isOpen ? select(selected.children[0]) : fold(selected, true)),
    ArrowLeft: () =>
      selected.isOpen && selected.children.length ? fold(selected, false) : select(selected.parent),
  };
  // Letters come as shortcuts, from anywhere on the page.
  view.addEventListener("shortcut", (event) => event instanceof CustomEvent && keys[event.detail]?.());
  view.addEventListener("keydown", (event) => {
    const action = event.key.length > 1 && !event.altKey && !event.metaKey && keys[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
  view.addEventListener("scroll", draw);
  // It has no height to scroll by until it is on the page.
  new ResizeObserver(() => view.isConnected && select(selected)).observe(view);
  refold();

  const marks = [
    axis.ticks.map(({ at, ms }) => mark("tick", at, duration(ms))),
    axis.cuts.map(({ at, ms }) => mark(`cut ${at > 0.7 ? "late" : ""}`, at, `${duration(ms)} later`)),
  ];
  const scale = h(
    "div",
    { class: "scale", "aria-hidden": "true" },
    h("span", "", "Span"),
    h("span", "number", "Took"),
    h("span", "track", marks),
  );
  return { element: h("div", "card flush waterfall", scale, view), select };
}
