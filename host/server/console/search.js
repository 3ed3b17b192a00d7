// What the selector picks for a request, and why.

/** @import { Candidate, Route } from "./types.js" */
import { href, remember } from "./address.js";
import { catalogue, post } from "./api.js";
import { fill, form, h, styled } from "./dom.js";
import { afterTyping, live } from "./live.js";
import { chip, chips, choice, empty, heading, itemLink, table, textBox } from "./parts.js";

const COLUMNS = { "#": "w-5 muted", Skill: "", Score: "w-15", Source: "w-10", Matched: "w-25" };

/** @type {Record<string, string | undefined>} */
const SOURCES = {
  trigger: "The request has one of its triggers",
  lexical: "It shares words, or parts of words, with the request",
  embedding: "It is close in meaning, and shares no word",
  hybrid: "It was ranked by both meaning and shared words",
  category: "It matches nothing, but is in the category",
};

/** @param {Route} route */
export async function searchPage({ query, signal }) {
  const { skills } = await catalogue();
  const descriptions = new Map(skills.toReversed().map((skill) => [skill.name, skill.description]));
  const categories = [...new Set(skills.flatMap((skill) => skill.category ?? []))].toSorted();

  const request = textBox("A request, as a user would put it", {
    value: query.get("q"),
    class: "grow",
    "data-shortcut": "/",
    "data-first": true,
  });
  const category = choice(
    "Category",
    [["", "Any category"], ...categories.map((name) => [name, name])],
    query.get("category"),
  );
  const k = choice(
    "How many",
    [
      ["", "As many as a model gets"],
      ["3", "Top 3"],
      ["20", "Top 20"],
      ["50", "Top 50"],
    ],
    query.get("k"),
  );
  const list = h("div", "card flush");

  /** @returns {Promise<Candidate[] | null>} */
  const load = async () => {
    if (!request.value.trim()) return null;
    const search = { query: request.value, k: Number(k.value) || null, category: category.value || null };
    return (await post("search", search)).skills;
  };
  const { notice, refresh } = live(load, (found) => {
    if (!found?.length)
      return fill(
        list,
        empty(found ? "No skill matches." : "Type a request to see which skills it brings up."),
      );
    const best = Math.max(...found.map(({ score }) => score));
    const rows = found.map(({ name, score, source, matched }, index) => [
      `${index + 1}`,
      [itemLink(href("skills", name), name), h("div", "clamp muted", descriptions.get(name))],
      h(
        "div",
        "score",
        h("span", "meter", styled(h("span"), { width: `${(100 * score) / best || 0}%` })),
        score.toFixed(2),
      ),
      h(
        "span",
        { class: `badge raised ${source === "trigger" ? "good" : "info"}`, title: SOURCES[source] },
        source,
      ),
      chips(matched.map((word) => chip(word))),
    ]);
    fill(list, table(COLUMNS, rows));
  });
  await refresh();

  const controls = form("row", refresh, request, category, k);
  const searchSoon = afterTyping(signal, refresh);
  controls.addEventListener("input", () => {
    remember({ q: request.value, category: category.value, k: k.value });
    searchSoon();
  });
  return [
    heading("Search", h("span", "muted", "What the selector would offer a model, and why")),
    controls,
    notice,
    list,
  ];
}
