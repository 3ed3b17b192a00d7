// One skill.

/** @import { Route, Skill } from "./types.js" */
import { href } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { duration, memory, short } from "./format.js";
import { graph } from "./graph.js";
import { jsonView } from "./json.js";
import { card, chip, chips, effects, facts, heading, skillLink } from "./parts.js";
import { tryCard } from "./try.js";

/** @param {[string, number]} limit */
function limitChip([name, value]) {
  const format = name.endsWith("_ms") ? duration : name.endsWith("_kb") ? memory : short;
  return chip(format(value), name.replace(/_(ms|kb)$/, ""));
}

const none = () => h("span", "muted", "none");

/** @param {Skill} skill */
function factsCard(skill) {
  const { dirs, network, skills } = skill.permissions;
  const called = new Set([...skills, ...(skill.steps ?? []).map((step) => step.skill)]);
  const schemas = Object.entries({
    "Input schema": skill.input_schema,
    "Output schema": skill.output_schema,
  });
  return card(
    "Facts",
    facts({
      Type: `${skill.type} · ${skill.origin}`,
      Effects: [skill.writes ? "writes" : "read-only", skill.writes && skill.idempotent && ", idempotent"],
      Approval: skill.approval,
      Folders: chips(Object.entries(dirs).map(([name, access]) => chip(`/${name}`, access))) || none(),
      Network: chips(network.map((rule) => chip(rule))) || none(),
      Service: skill.service,
      Calls: chips([...called].map((name) => chip(skillLink(name)))) || none(),
      Category: skill.category,
      Tags: chips(skill.tags.map((tag) => chip(tag))),
      Errors:
        skill.error_codes.length > 0 &&
        skill.error_codes.map(({ code, description }) => h("p", "", h("code", "", code), " ", description)),
      Limits: chips(Object.entries(skill.limits).map(limitChip)),
    }),
    schemas.map(([title, schema]) => schema && h("details", "", h("summary", "", title), jsonView(schema))),
  );
}

/** @param {Route} route */
export async function skillPage({ argument, signal }) {
  /** @type {Skill} */
  const skill = await get(`skills/${encodeURIComponent(argument)}`);
  const { element, outcome } = tryCard(skill, signal);
  const links = Object.entries({ traces: "Its traces", charts: "Its charts" }).map(([page, text]) =>
    h("a", { href: href(page, "", { skill: skill.name }), class: "button" }, text),
  );
  return [
    heading(skill.name, h("span", "muted", skill.version), effects(skill), h("span", "grow"), links),
    h("p", "description", skill.description),
    !!skill.steps?.length && card("Steps", graph(skill.steps)),
    h("div", "columns", element, h("div", "stack wide", outcome, factsCard(skill))),
  ];
}
