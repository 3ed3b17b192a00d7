// Calls a skill with what is typed into its form, or as JSON.

/** @import { Result, Skill } from "./types.js" */
import { result } from "./api.js";
import { fill, form, h } from "./dom.js";
import { parse, pretty } from "./json.js";
import { live, poll } from "./live.js";
import { card, failure } from "./parts.js";
import { resultView } from "./result.js";
import { schemaForm } from "./schema-form.js";

/**
 * JSON in which the order of keys makes no difference.
 * @param {unknown} json
 */
const canonical = (json) =>
  JSON.stringify(json, (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );

/**
 * @param {HTMLTextAreaElement} box
 * @param {string} what
 */
function readJson(box, what) {
  try {
    return parse(box.value.trim() || "{}");
  } catch (cause) {
    throw new SyntaxError(`the ${what} is not JSON. ${cause instanceof Error && cause.message}`, { cause });
  }
}

/**
 * @param {Skill} skill
 * @param {AbortSignal} signal
 */
export function tryCard(skill, signal) {
  const fields = schemaForm(skill.input_schema ?? {});
  const code = { class: "mono tall", spellcheck: "false", placeholder: "{}" };
  const raw = h("textarea", {
    ...code,
    "aria-label": "Input as JSON",
    hidden: !!fields,
    "data-shortcut": "/",
  });
  const context = h("textarea", { ...code, "aria-label": "Context as JSON" });
  const button = h("button", "primary", "Call");
  const [notice, outcome] = [h("div", "slot"), h("div", { class: "slot", "aria-live": "polite" })];
  let watch = new AbortController();

  const toggle = () => {
    if (!fields) return;
    fill(notice);
    try {
      if (raw.hidden) {
        raw.value = pretty(fields.read());
      } else {
        const input = readJson(raw, "input");
        fields.write(input);
        if (canonical(fields.read()) !== canonical(input))
          return fill(notice, failure("The form can't hold this input."));
      }
    } catch (error) {
      return fill(notice, failure(error));
    }
    [raw.hidden, fields.element.hidden] = [!raw.hidden, raw.hidden];
    mode.textContent = raw.hidden ? "Edit as JSON" : "Edit as a form";
  };
  const mode = h(
    "button",
    { type: "button", class: "quiet", onclick: toggle, hidden: !fields },
    "Edit as JSON",
  );

  /** @param {Result} latest */
  const show = (latest) => {
    fill(outcome, card("Result", resultView(latest)));
    if (latest.status !== "pending") watch.abort();
  };
  const call = async () => {
    // A disabled button would lose the focus.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    watch.abort();
    watch = new AbortController();
    fill(notice);
    try {
      const body = {
        input: raw.hidden ? fields?.read() : readJson(raw, "input"),
        context: readJson(context, "context"),
      };
      const first = await result(
        "POST",
        `skills/${encodeURIComponent(`${skill.name}@${skill.version}`)}/call`,
        body,
      );
      fields?.mark(first.error?.code === "SKILL_INVALID_INPUT" ? (first.error.fields ?? []) : []);
      show(first);
      outcome.firstElementChild?.scrollIntoView({ block: "nearest" });
      const watching = AbortSignal.any([signal, watch.signal]);
      const job = live(
        () => result("GET", `jobs/${first.job_id}`),
        (latest) => watching.aborted || show(latest),
      );
      fill(notice, job.notice);
      poll(1000, watching, job.refresh);
    } catch (error) {
      fill(outcome);
      fill(notice, failure(error));
    }
    button.ariaDisabled = null;
  };

  const warning = {
    ask: "It will wait for approval.",
    allow: skill.writes && "It writes at once, with no approval.",
    deny: "The config denies it.",
  };
  const element = form(
    "card stack",
    call,
    h("div", "row", h("h2", "grow", "Try it"), mode),
    fields?.element,
    raw,
    h("details", "", h("summary", "", "Context"), context),
    h(
      "div",
      "row",
      button,
      h("span", "keys", h("kbd", "", "Ctrl"), h("kbd", "", "Enter")),
      h("span", "muted small", warning[skill.approval]),
    ),
    notice,
  );
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    call();
  });
  return { element, outcome };
}
