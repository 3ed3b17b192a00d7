// The latest traces, with filters.

/** @import { Route, Span } from "./types.js" */
import { href, remember } from "./address.js";
import { get } from "./api.js";
import { fill, form, h } from "./dom.js";
import { caller, duration } from "./format.js";
import { afterTyping, live } from "./live.js";
import {
  choice,
  empty,
  failure,
  heading,
  itemLink,
  PERIODS,
  skillNames,
  statusBadge,
  table,
  tableRows,
  textBox,
  time,
} from "./parts.js";
import { nameOf } from "./span-tree.js";

const PAGE = 50;
const COLUMNS = {
  Started: "w-15 muted",
  Skill: "w-20",
  Status: "w-10",
  Duration: "w-10 number",
  Error: "",
  Caller: "w-10 muted",
  Trace: "w-10 muted",
};
const STATUSES = ["success", "error", "timeout", "cancelled", "pending", "running"];
/** An id by itself, or inside a `traceparent` or a line of a log. */
const TRACE_ID = /\b[\da-f]{32}\b/i;

/** @param {Span} span */
const row = (span) => [
  time(span.started_at_us / 1000),
  h(
    "div",
    "line",
    itemLink(href("traces", span.trace_id, { span: span.step ? span.span_id : "" }), nameOf(span)),
    " ",
    h("span", "muted small", span.skill_version),
  ),
  statusBadge(span.status),
  duration(span.duration_ms),
  h("div", "line", h("code", "failed", span.error_code), " ", h("span", "muted", span.error_message)),
  h("div", "line", caller(span.caller)),
  // An id starts with the time, so its end tells it apart.
  h("code", "", `…${span.trace_id.slice(-8)}`),
];

function lookUpForm() {
  const id = textBox("Open a trace by its id", {
    class: "mono trace-id",
    required: true,
    "data-shortcut": "/",
  });
  const open = () =>
    (location.hash = href("traces", (TRACE_ID.exec(id.value)?.[0] ?? id.value.trim()).toLowerCase()));
  return form("row", open, id, h("button", "", "Open"));
}

/** @param {Route} route */
export async function tracesPage({ query, signal }) {
  const filters = {
    skill: textBox("Skill", { value: query.get("skill"), list: "skill-names", class: "grow" }),
    code: textBox("Error code", { value: query.get("code"), class: "grow" }),
    caller: textBox("Caller", { value: query.get("caller"), class: "grow" }),
    status: choice(
      "Status",
      [["", "Any status"], ["failed", "Any failure"], ...STATUSES.map((name) => [name, name])],
      query.get("status"),
    ),
    minutes: choice("Time", [["", "Any time"], ...PERIODS], query.get("minutes")),
  };
  const chosen = () =>
    Object.fromEntries(Object.entries(filters).map(([name, box]) => [name, box.value.trim()]));
  const list = h("div", "card flush");

  /**
   * @param {Span} [after] The last of the page before.
   * @returns {Promise<Span[]>}
   */
  const load = async (after) => {
    const { minutes, code, ...rest } = chosen();
    const since_ms = minutes && `${Date.now() - Number(minutes) * 6e4}`;
    const before_us = `${after?.started_at_us ?? ""}`;
    return (await get("traces", { ...rest, code: code.toUpperCase(), since_ms, before_us, limit: `${PAGE}` }))
      .spans;
  };
  /** @param {Span[]} spans */
  const draw = (spans) => {
    if (!spans.length) return fill(list, empty("No trace matches."));
    const rows = table(COLUMNS, spans.map(row));
    let last = spans.at(-1);
    const loadOlder = async () => {
      older.disabled = true;
      try {
        const more = await load(last);
        const added = tableRows(COLUMNS, more.map(row));
        rows.tBodies[0].append(...added);
        added[0]?.querySelector("a")?.focus();
        [last, older.hidden] = [more.at(-1), more.length < PAGE];
      } catch (error) {
        fill(notice, failure(error));
      }
      older.disabled = false;
    };
    const older = h(
      "button",
      { class: "more", onclick: loadOlder, hidden: spans.length < PAGE },
      "Show older ones",
    );
    fill(list, rows, older);
  };
  const { notice, refresh } = live(load, draw);
  await refresh();

  const controls = form("row", refresh, Object.values(filters), h("button", "", "Refresh"), skillNames());
  const refreshSoon = afterTyping(signal, refresh);
  controls.addEventListener("input", () => {
    remember(chosen());
    refreshSoon();
  });
  return [heading("Traces", h("span", "grow"), lookUpForm()), controls, notice, list];
}
