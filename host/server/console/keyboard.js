// The shortcuts, and their help.

import { href } from "./address.js";
import { h } from "./dom.js";
import { dialog, section } from "./parts.js";

/** @typedef {{name: string, title: string, key: string}} Destination */

/** @type {Record<string, [string, string][]>} */
const HELP = {
  Anywhere: [
    ["/", "Go to the filter or form"],
    ["j k", "Next or previous row"],
    ["Esc", "Leave a field"],
    ["?", "This help"],
  ],
  "Skills and approvals": [
    ["Ctrl Enter", "Call the skill"],
    ["a Enter", "Approve"],
    ["d Enter", "Deny"],
  ],
  "Traces and charts": [
    ["↓ ↑", "Next or previous span"],
    ["← →", "Fold, unfold; move in time"],
    ["e", "Next failure"],
  ],
};

/** @param {string[]} shortcut */
const helpRow = ([keys, effect]) => [
  h(
    "dt",
    "",
    keys.split(" ").map((key) => h("kbd", "", key)),
  ),
  h("dd", "", effect),
];

/** @param {Destination[]} destinations */
export function showHelp(destinations) {
  const groups = { "Go to": destinations.map(({ key, title }) => [`g ${key}`, title]), ...HELP };
  const lists = Object.entries(groups).map(([title, rows]) =>
    section(title, h("dl", "facts", rows.map(helpRow))),
  );
  dialog("Keyboard shortcuts", h("div", "shortcuts", lists), h("div", "row end", h("button", "", "Close")));
}

/** @param {number} step */
function moveAmongItems(step) {
  const items = [...document.querySelectorAll("a.item")];
  const focused = items.findIndex((item) => item === document.activeElement);
  const from = focused < 0 ? items.findIndex((item) => item.hasAttribute("aria-current")) : focused;
  const item = items[Math.max(from + step, 0)];
  if (item instanceof HTMLElement) item.focus();
}

/** @param {string} key */
function ownerOf(key) {
  const owners = document.querySelectorAll(`[data-shortcut~="${CSS.escape(key)}"]`);
  return [...owners].find((owner) => owner.checkVisibility());
}

/**
 * Focuses the element with this `data-shortcut` and tells it so. Nothing is clicked, so a stray key approves nothing.
 * @param {string} key
 */
function handOver(key) {
  const owner = ownerOf(key);
  if (owner instanceof HTMLElement) owner.focus();
  if (owner instanceof HTMLInputElement) owner.select();
  owner?.dispatchEvent(new CustomEvent("shortcut", { detail: key }));
}

/** @param {Destination[]} destinations */
export function listenToKeys(destinations) {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isAfterG = previous === "g";
    previous = "";
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (!(target instanceof HTMLElement) || target.closest("dialog")) return;
    if (target.matches("input, textarea, select")) {
      if (key === "Escape") target.blur();
      return;
    }
    const destination = isAfterG && destinations.find((each) => each.key === key);
    const isOnItem = target.matches("a.item");
    if (destination) location.hash = href(destination.name);
    else if (key === "g") previous = key;
    else if (key === "?") showHelp(destinations);
    else if (key.length === 1 && ownerOf(key)) handOver(key);
    else if (key === "j" || (isOnItem && key === "ArrowDown")) moveAmongItems(1);
    else if (key === "k" || (isOnItem && key === "ArrowUp")) moveAmongItems(-1);
    else return;
    event.preventDefault();
  });
}
