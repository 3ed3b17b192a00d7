// The small pieces that several pages share.

/** @import { Attributes, Child, Children } from "./dom.js" */
/** @import { Denial, Fault, Log, Skill } from "./types.js" */
import { href } from "./address.js";
import { catalogue, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, stamp } from "./format.js";
import { jsonView } from "./json.js";

/** @type {Record<string, string | undefined>} */
const TONES = {
  success: "good",
  promoted: "good",
  error: "bad",
  timeout: "bad",
  pending: "warn",
  waiting: "warn",
  paused: "warn",
  queued: "info",
  running: "info",
};

/** The periods to look back over, in minutes. */
export const PERIODS = [
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["360", "Last 6 hours"],
  ["1440", "Last day"],
  ["10080", "Last week"],
];

/** @param {string} status */
export const statusBadge = (status) =>
  h("span", `badge status ${TONES[status] ?? ""}`, status.replace("_", " "));

/** @param {Skill} skill */
export function effects(skill) {
  const approval = {
    ask: !skill.writes && "asks first",
    allow: skill.writes && "never asks",
    deny: "denied",
  };
  const unusual = approval[skill.approval];
  return [
    skill.writes ? h("span", "badge warn", "writes") : h("span", "badge", "reads"),
    unusual && h("span", `badge ${skill.approval === "ask" ? "info" : "bad"}`, unusual),
  ];
}

/**
 * @param {Child} text
 * @param {string} [label]
 */
export const chip = (text, label) => h("span", "chip", label && h("i", "", `${label} `), text);

/** @param {Children} items */
export const chips = (items) => items.length > 0 && h("div", "chips", items);

/** @param {string} name */
export const skillLink = (name) => h("a", { href: href("skills", name) }, name);

/** @param {number} ms */
export const time = (ms) => h("time", { title: stamp(ms) }, moment(ms));

/**
 * @param {Child} title
 * @param {Children} beside
 */
export const heading = (title, ...beside) => h("header", "heading", h("h1", "", title), beside);

/**
 * @param {string} title
 * @param {Children} body
 */
export const card = (title, ...body) => h("section", "card stack", h("h2", "", title), body);

/**
 * @param {string} title
 * @param {Children} body
 */
export const section = (title, ...body) => h("section", "section", h("h3", "", title), body);

/** @param {Children} text */
export const empty = (...text) => h("p", "empty", text);

/**
 * Names and values. One without a value is left out.
 * @param {Record<string, Child>} rows
 */
export function facts(rows) {
  const given = Object.entries(rows).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    given.map(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
  );
}

/**
 * @param {Record<string, string>} columns Each one's title and classes.
 * @param {Children[]} rows
 */
export function table(columns, rows) {
  const titles = Object.entries(columns).map(([title, classes]) => h("th", classes, title));
  const body = h("tbody", "", tableRows(columns, rows));
  return h("table", "", h("thead", "", h("tr", "", titles)), body);
}

/**
 * @param {Record<string, string>} columns
 * @param {Children[]} rows
 */
export function tableRows(columns, rows) {
  const classes = Object.values(columns);
  return rows.map((cells) =>
    h(
      "tr",
      "",
      cells.map((cell, index) => h("td", classes[index], cell)),
    ),
  );
}

/**
 * The link that a whole row stands for. `j` and `k` move between these.
 * @param {string} address
 * @param {Children} text
 */
export const itemLink = (address, ...text) =>
  h("a", { href: address, class: "item", "data-key": address }, text);

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export const textBox = (label, attributes) =>
  h("input", {
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });

/**
 * @param {string} label
 * @param {string[][]} options Each one's value and text.
 * @param {string | null} [chosen]
 */
export function choice(label, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label }, items);
}

/**
 * Suggestions for an input with `list: "skill-names"`.
 * @param {(skill: Skill) => string} [nameOf]
 */
export function skillNames(nameOf = (skill) => skill.name, load = catalogue) {
  const list = h("datalist", { id: "skill-names" });
  load().then(
    ({ skills }) =>
      fill(
        list,
        [...new Set(skills.map(nameOf))].map((value) => h("option", { value })),
      ),
    // The page's own request says what is wrong.
    () => {},
  );
  return list;
}

/** @param {Fault} fault */
export const faultView = ({ code, message, hint, details }) =>
  h(
    "div",
    "notice bad",
    code && h("strong", "mono", code),
    h("p", "", message),
    hint && h("p", "hint", hint),
    details !== undefined &&
      details !== null &&
      h("details", "", h("summary", "", "Details"), jsonView(details)),
  );

/** @param {unknown} error */
export const failure = (error) =>
  h(
    "div",
    { role: "alert" },
    faultView(error instanceof Refusal ? error.fault : { code: "", message: `${error}` }),
  );

/** @param {Denial} denial */
const denialView = ({ kind, target, hint }) =>
  h("div", "notice warn", h("p", "", h("strong", "", kind), " ", target), hint && h("p", "hint", hint));

/** @param {Log} log */
const logLine = ({ level, message }) => [h("span", { "data-level": level }, level), h("span", "", message)];

/** @param {{logs?: Log[], denied?: Denial[]}} call */
export function logsAndDenials({ logs, denied }) {
  return [
    !!denied?.length && section("Denied", denied.map(denialView)),
    !!logs?.length && section("Logs", h("div", "logs", logs.map(logLine))),
  ];
}

/**
 * Shows a modal dialog, which any of its buttons closes. It gives that button's value, or "" for Escape.
 * @param {string} title
 * @param {Children} body
 * @returns {Promise<string>}
 */
export function dialog(title, ...body) {
  const element = h("dialog", { "aria-label": title }, h("div", "stack", h("h2", "", title), body));
  element.addEventListener(
    "click",
    ({ target }) => target instanceof HTMLButtonElement && element.close(target.value),
  );
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue);
    });
  });
}
