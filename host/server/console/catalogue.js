// Every skill, and what could not be loaded.

/** @import { Catalogue, Problem, Route, Skill } from "./types.js" */
import { href, remember } from "./address.js";
import { catalogue, freshCatalogue, hasCatalogue } from "./api.js";
import { fill, form, h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import {
  chip,
  chips,
  choice,
  effects,
  empty,
  heading,
  itemLink,
  table,
  tableRows,
  textBox,
} from "./parts.js";

/** Rows are added as the end of the list comes into sight. */
const ROWS_AT_ONCE = 60;
const COLUMNS = { Skill: "w-20", Description: "", Effects: "w-15", Permissions: "w-25" };

/** @param {Skill} skill */
function permissionsOf({ permissions, service, steps = [] }) {
  const called = new Set([...permissions.skills, ...steps.map((step) => step.skill)]);
  return [
    ...Object.entries(permissions.dirs).map(([name, access]) => [access, `/${name}`]),
    ...permissions.network.map((rule) => ["net", rule]),
    ...(service ? [["service", service]] : []),
    ...[...called].map((name) => ["calls", name]),
  ];
}

/** @param {Skill} skill */
function wordsOf(skill) {
  const { name, version, description, category, tags, type } = skill;
  return [`${name}@${version}`, description, category, tags, type, permissionsOf(skill)]
    .join(" ")
    .toLowerCase();
}

/**
 * @param {Skill} skill
 * @param {boolean} hasSiblings Whether it is served in other versions too.
 */
function row(skill, hasSiblings) {
  const permissions = permissionsOf(skill);
  const shown = permissions.slice(0, 3).map(([label, text]) => chip(text, label));
  if (permissions.length > 3) shown.push(chip(`+${permissions.length - 3}`));
  return [
    [
      itemLink(href("skills", hasSiblings ? `${skill.name}@${skill.version}` : skill.name), skill.name),
      h("div", "muted small", [skill.version, skill.type, skill.category].filter(Boolean).join(" · ")),
    ],
    h("div", "clamp", skill.description),
    h("div", "chips", effects(skill)),
    chips(shown) || h("span", "muted", "none"),
  ];
}

/** @param {Problem} problem */
const problemItem = ({ name, file, line, message }) =>
  h(
    "li",
    "",
    name && h("strong", "", name, " "),
    file && h("code", "hint", file, !!line && `:${line}`),
    h("p", "", message),
  );

/** @param {Problem[]} problems */
function loadErrors(problems) {
  const names = [...new Set(problems.flatMap((problem) => problem.name ?? []))];
  return h(
    "details",
    "notice bad",
    h(
      "summary",
      "",
      plural(problems.length, "load error"),
      h("span", "hint", " ", names.slice(0, 5).join(", "), names.length > 5 && "…"),
    ),
    h("ul", "stack", problems.map(problemItem)),
  );
}

/** @param {Route} route */
export async function cataloguePage({ query, signal }) {
  const filter = textBox("Filter by name, words or permission", {
    value: query.get("q"),
    class: "grow",
    "data-shortcut": "/",
  });
  const effect = choice(
    "Effects",
    [
      ["", "Any effects"],
      ["reads", "Reads"],
      ["writes", "Writes"],
    ],
    query.get("effects"),
  );
  const [total, errors, list] = [
    h("span", { class: "muted", role: "status" }),
    h("div", "slot"),
    h("div", "card flush"),
  ];
  /** @type {{skill: Skill, words: string, hasSiblings: boolean}[]} */
  let entries = [];
  /** @type {IntersectionObserver | undefined} */
  let watcher;

  const drawList = () => {
    const text = filter.value.trim().toLowerCase();
    const wanted = text.split(/\s+/);
    const found = entries.filter(
      ({ skill, words }) =>
        effect.value !== (skill.writes ? "reads" : "writes") && wanted.every((word) => words.includes(word)),
    );
    /** @param {Skill} skill */
    const rank = ({ name }) => (name.toLowerCase().includes(text) ? name.length : Number.MAX_SAFE_INTEGER);
    if (text) found.sort((a, b) => rank(a.skill) - rank(b.skill));
    fill(
      total,
      found.length < entries.length && `${count(found.length)} of `,
      plural(entries.length, "skill"),
    );
    watcher?.disconnect();
    if (!found.length) return fill(list, empty("No skill matches."));

    const next = () => found.splice(0, ROWS_AT_ONCE).map(({ skill, hasSiblings }) => row(skill, hasSiblings));
    const [rows, end] = [table(COLUMNS, next()), h("div")];
    watcher = new IntersectionObserver(
      (seen) =>
        seen.some((each) => each.isIntersecting) && rows.tBodies[0].append(...tableRows(COLUMNS, next())),
      { rootMargin: "600px" },
    );
    watcher.observe(end);
    fill(list, rows, end);
  };
  /** @param {Catalogue} loaded */
  const draw = ({ skills, errors: problems }) => {
    const versions = Map.groupBy(skills, (skill) => skill.name);
    entries = skills.map((skill) => ({
      skill,
      words: wordsOf(skill),
      hasSiblings: versions.get(skill.name)?.length !== 1,
    }));
    fill(errors, problems.length > 0 && loadErrors(problems));
    drawList();
  };
  signal.addEventListener("abort", () => watcher?.disconnect());

  // What is already known is shown at once, and then brought up to date.
  const isKnown = hasCatalogue();
  let load = catalogue;
  const { notice, refresh } = live(() => load(), draw);
  await refresh();
  load = freshCatalogue;
  if (isKnown) refresh();

  const filters = form("row", () => list.querySelector("a")?.click(), filter, effect);
  filters.addEventListener("input", () => {
    remember({ q: filter.value, effects: effect.value });
    drawList();
  });
  return [heading("Skills", total), notice, errors, filters, list];
}
