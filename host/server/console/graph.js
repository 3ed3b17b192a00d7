// A workflow's steps as a graph, from left to right.

/** @import { Step } from "./types.js" */
import { href } from "./address.js";
import { h, styled, svg } from "./dom.js";

/** @typedef {{step?: Step, column: number, y: number, from: Place[], onward?: Place}} Place */

const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP] = [204, 76, 52, 16];

/** @param {Place} place */
const pull = ({ from }) => from.reduce((sum, other) => sum + other.y / from.length, 0);

/** @param {Place} place */
const room = ({ step }) => (step ? HEIGHT : 0) + ROW_GAP;

/**
 * Puts each step one column after the last that it uses, near those steps' rows. An edge that passes a
 * column gets a place of its own there, so that it never runs behind a step.
 * @param {Step[]} steps
 */
function layOut(steps) {
  /** @type {Map<string, Place>} */
  const byId = new Map();
  /** @type {Place[][]} */
  const columns = [];
  /** @param {Place} place */
  const add = (place) => {
    (columns[place.column] ??= []).push(place);
    return place;
  };
  /** @type {(place: Place, column: number) => Place} */
  const carry = (place, column) =>
    place.column === column
      ? place
      : carry((place.onward ??= add({ column: place.column + 1, y: 0, from: [place] })), column);
  /** @type {(step: Step) => Place} */
  const placeOf = (step) => {
    let place = byId.get(step.id);
    if (!place) {
      const used = steps.filter((other) => step.uses.includes(other.id)).map(placeOf);
      const column = Math.max(-1, ...used.map((other) => other.column)) + 1;
      place = add({ step, column, y: 0, from: used.map((other) => carry(other, column - 1)) });
      byId.set(step.id, place);
    }
    return place;
  };
  steps.forEach(placeOf);

  const heights = columns.map((places) => places.reduce((sum, place) => sum + room(place), 0));
  const height = Math.max(...heights);
  columns.forEach((places, column) => {
    let top = (height - heights[column]) / 2;
    for (const place of places.toSorted((a, b) => pull(a) - pull(b))) {
      place.y = top + room(place) / 2;
      top += room(place);
    }
  });
  return { places: columns.flat(), width: columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP, height };
}

/** @param {Step} step */
function node({ id, skill, uses, when, for_each, writes, undone_by }) {
  const notes = [
    for_each && `for each of ${for_each}`,
    when && `when ${when}`,
    undone_by && `undone by ${undone_by}`,
  ];
  const title = [`${id}: ${skill}`, uses.length > 0 && `after ${uses.join(", ")}`, ...notes]
    .filter(Boolean)
    .join("\n");
  return h(
    "a",
    { href: href("skills", skill), title, class: `node ${for_each ? "many" : ""} ${when ? "maybe" : ""}` },
    h("span", "row", h("strong", "grow", id), writes && h("span", "badge warn", "writes")),
    h("span", "mono", skill),
    notes.some(Boolean) && h("span", "muted small", notes.filter(Boolean).join(" · ")),
  );
}

/** @param {Step[]} steps */
export function graph(steps) {
  const { places, width, height } = layOut(steps);
  /** @param {{column: number}} place */
  const left = ({ column }) => column * (WIDTH + COLUMN_GAP);
  const edges = places.flatMap((place) =>
    place.from.map((from) => {
      const [x, bend] = [left(place), left(place) - COLUMN_GAP / 2];
      const end = place.step ? "m-6 -4l5 4l-5 4" : `h${WIDTH}`;
      return svg("path", {
        d: `M${x - COLUMN_GAP} ${from.y}C${bend} ${from.y} ${bend - 6} ${place.y} ${x - 8} ${place.y}h8${end}`,
      });
    }),
  );
  const size = { width: `${WIDTH}px`, height: `${HEIGHT}px` };
  const nodes = places.map(
    (place) =>
      place.step &&
      styled(node(place.step), { ...size, left: `${left(place)}px`, top: `${place.y - HEIGHT / 2}px` }),
  );
  return h("div", "graph", h("div", "", svg("svg", { width, height, "aria-hidden": "true" }, edges), nodes));
}
