// Canaries and shadows: their figures, and starting and ending them.

/** @import { Rollout, Route } from "./types.js" */
import { href } from "./address.js";
import { freshCatalogue, get, post } from "./api.js";
import { fill, form, h } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { live, poll } from "./live.js";
import {
  choice,
  dialog,
  empty,
  failure,
  heading,
  section,
  skillNames,
  statusBadge,
  table,
  textBox,
  time,
} from "./parts.js";

const LONGEST_VALUE = 300;
/** What needs the operator comes first. */
const STATES = ["paused", "running", "promoted", "rolled_back"];

/** @param {Rollout} rollout */
const isLive = ({ state }) => state === "running" || state === "paused";

/**
 * @param {string} tag
 * @param {unknown} value
 */
function changed(tag, value) {
  const text = JSON.stringify(value) ?? "absent";
  return h("code", tag, text.slice(0, LONGEST_VALUE), text.length > LONGEST_VALUE && "…");
}

/** @param {Rollout} rollout */
function figures({ versions, version: candidate }) {
  const columns = {
    Version: "",
    Calls: "number",
    Errors: "number",
    "Error rate": "number",
    "Mean time": "number",
  };
  const rows = versions.map(({ version, calls, errors, mean_ms }) => [
    [h("strong", "", version), " ", h("span", "muted", version === candidate ? "new" : "baseline")],
    count(calls),
    count(errors),
    percent(errors, calls),
    duration(calls ? mean_ms : null),
  ]);
  return rows.length > 0 && table(columns, rows);
}

/** @param {Rollout} rollout */
function differences({ differences: found, compared, ignore }) {
  const rows = found.flatMap(({ at_ms, trace_id, changes }) =>
    changes.map(({ path, before, after }, index) => [
      index === 0 &&
        h("a", { href: href("traces", trace_id), "data-key": `${trace_id} ${at_ms}` }, time(at_ms)),
      h("code", "", path || "the whole output"),
      changed("before", before),
      changed("after", after),
    ]),
  );
  const summary = [
    `${plural(compared, "call")} compared`,
    ignore.length > 0 && [", ignoring ", h("code", "", ignore.join(", "))],
    !rows.length && "; none differed",
  ];
  return (
    (compared > 0 || rows.length > 0) &&
    section(
      "Differences",
      h("p", "muted", summary, "."),
      rows.length > 0 && table({ Trace: "w-15", Field: "w-25", Before: "", After: "" }, rows),
    )
  );
}

/** @param {Rollout} rollout */
function selections({ selections: found, selected }) {
  const rows = found.map(({ at_ms, request, rank }) => [
    time(at_ms),
    h("div", "clamp", request),
    count(rank),
  ]);
  return section(
    `${plural(selected, "request")} would have selected it`,
    rows.length > 0 && table({ When: "w-15 muted", Request: "", Rank: "w-10 number" }, rows),
  );
}

/**
 * @param {Rollout} rollout
 * @param {(path: string) => void} send
 */
function rolloutCard(rollout, send) {
  const { skill, version, baseline, mode } = rollout;
  /** @type {(action: string, text: string, classes: string, effect: string) => HTMLElement} */
  const button = (action, text, classes, effect) => {
    const ask = async () => {
      const buttons = h(
        "div",
        "row end",
        h("button", "", "Not now"),
        h("button", { class: classes, value: "yes" }, text),
      );
      if (await dialog(`${text} ${skill} ${version}?`, h("p", "", effect), buttons))
        send(`rollouts/${encodeURIComponent(skill)}/${action}`);
    };
    return h("button", { class: classes, onclick: ask, "data-key": `${action} ${skill}` }, text);
  };
  const share = mode === "canary" && isLive(rollout) ? `canary on ${rollout.percent}% of calls` : mode;
  return h(
    "section",
    { class: "card stack", "aria-label": `${skill} ${version}` },
    h(
      "div",
      "row",
      h("h2", "", skill),
      statusBadge(rollout.state),
      h(
        "span",
        "muted grow",
        baseline && `${baseline} → `,
        `${version} · ${share} · since `,
        time(rollout.started_at_ms),
      ),
      rollout.state !== "rolled_back" &&
        button(
          "rollback",
          "Roll back",
          "danger",
          baseline ? `Calls will go to ${baseline}.` : "It will not be offered.",
        ),
      isLive(rollout) &&
        button("promote", "Promote", "primary", `Calls that pin no version will go to ${version}.`),
    ),
    rollout.reason && h("p", `notice ${isLive(rollout) ? "warn" : ""}`, rollout.reason),
    mode === "canary" ? [figures(rollout), differences(rollout)] : selections(rollout),
  );
}

/** @param {(path: string, body: unknown) => Promise<boolean>} send */
function startForm(send) {
  const skill = textBox("NAME@VERSION", {
    list: "skill-names",
    required: true,
    class: "grow",
    "data-shortcut": "/",
  });
  const mode = choice("Mode", [
    ["canary", "Canary"],
    ["shadow", "Shadow"],
  ]);
  const share = textBox("Percent of calls", {
    type: "number",
    min: 0,
    step: "any",
    max: 100,
    value: 10,
    required: true,
    class: "narrow",
  });
  const ignore = textBox("Fields to ignore, with commas", { class: "grow" });
  mode.addEventListener("change", () => (share.disabled = ignore.disabled = mode.value === "shadow"));
  const start = async () => {
    const fields = ignore.value
      .split(",")
      .map((field) => field.trim())
      .filter(Boolean);
    const how = mode.value === "shadow" ? { shadow: true } : { canary: share.valueAsNumber, ignore: fields };
    if (await send("rollouts", { skill: skill.value.trim(), ...how })) skill.value = ignore.value = "";
  };
  const names = skillNames(({ name, version }) => `${name}@${version}`, freshCatalogue);
  return form(
    "row",
    start,
    skill,
    mode,
    share,
    h("span", "muted", "%"),
    ignore,
    h("button", "", "Start a rollout"),
    names,
  );
}

/** @returns {Promise<Rollout[]>} */
const load = async () => (await get("rollouts")).rollouts;

/** @param {Route} route */
export async function rolloutsPage({ signal }) {
  const [list, refusal] = [h("div", "stack wide"), h("div", "slot")];
  /** @type {(path: string, body?: unknown) => Promise<boolean>} */
  const send = async (path, body) => {
    const refused = await post(path, body).then(() => undefined, failure);
    fill(refusal, refused);
    refused?.scrollIntoView({ block: "nearest" });
    await refresh();
    return !refused;
  };
  const { notice, refresh } = live(load, (rollouts) => {
    const cards = rollouts
      .toSorted(
        (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.started_at_ms - a.started_at_ms,
      )
      .map((rollout) => rolloutCard(rollout, send));
    fill(
      list,
      cards.length
        ? cards
        : h(
            "div",
            "card",
            empty("No rollouts yet. A canary takes a share of a skill's calls; a shadow takes none."),
          ),
    );
  });
  await refresh();
  // The focus could not return from a dialog to a button that had been redrawn.
  poll(2000, signal, async () => document.querySelector("dialog") ?? refresh());
  return [heading("Rollouts"), startForm(send), notice, refusal, list];
}
