// The jobs: those that wait for a decision, and the latest of the rest.

/** @import { Job, Route } from "./types.js" */
import { href } from "./address.js";
import { get, result } from "./api.js";
import { countUnseen, fill, h } from "./dom.js";
import { caller, count, plural } from "./format.js";
import { jsonView } from "./json.js";
import { live, poll } from "./live.js";
import { empty, facts, failure, heading, itemLink, section, statusBadge, time } from "./parts.js";
import { resultView } from "./result.js";

/** The most that the daemon lists. */
const LISTED_JOBS = 100;

/** The number in the bar. */
export const waitingCount = h("span", "count");

/** @param {Job} job */
const isWaiting = (job) => job.state === "waiting";

/** @returns {Promise<Job[]>} */
export async function fetchJobs() {
  const { jobs } = await get("jobs");
  const waiting = jobs.filter(isWaiting).length;
  fill(waitingCount, waiting > 0 && count(waiting), waiting === LISTED_JOBS && "+");
  return jobs;
}

/** @param {Job} job */
const stateBadge = (job) => statusBadge(job.state === "done" ? job.result.status : job.state);

/**
 * @param {Job} job
 * @param {boolean} isShown
 */
function listItem(job, isShown) {
  const link = itemLink(href("approvals", job.id), job.result.skill);
  link.ariaCurrent = isShown ? "true" : null;
  const made = h("div", "muted small", time(Date.parse(job.created_at)), ` · ${caller(job.caller)}`);
  return h("li", "row", h("div", "grow", link, made), stateBadge(job));
}

/**
 * @param {Job} job
 * @param {(action: string) => void} decide
 */
function jobView(job, decide) {
  const { input, context, plan, writes, result: outcome } = job;
  const unseen = countUnseen(JSON.stringify([input, context, plan]));
  /** @type {(action: string, text: string, classes: string, key?: string) => HTMLElement} */
  const button = (action, text, classes, key) =>
    h(
      "button",
      { class: classes, "data-shortcut": key, onclick: () => decide(action) },
      text,
      key && h("kbd", { "aria-hidden": "true" }, key),
    );
  return [
    h(
      "div",
      "row",
      h("h2", "", outcome.skill),
      h("span", "muted grow", outcome.version),
      job.state !== "done" && stateBadge(job),
    ),
    facts({
      Caller: caller(job.caller),
      Made: time(Date.parse(job.created_at)),
      Job: h("code", "", job.id),
      Trace:
        job.state !== "done" &&
        h("a", { href: href("traces", outcome.trace_id), class: "mono" }, outcome.trace_id),
    }),
    writes &&
      section(
        "Why it counts as writing",
        h(
          "ul",
          "bullets",
          writes.map((why) => h("li", "", why)),
        ),
      ),
    unseen > 0 &&
      h("p", "notice warn", `This call has ${plural(unseen, "invisible character")}, marked below.`),
    input !== undefined && section("Exact input", jsonView(input)),
    context && Object.keys(context).length > 0 && section("Context", jsonView(context)),
    plan !== undefined && section("Plan", jsonView(plan)),
    job.state === "done" && [h("hr"), resultView(outcome)],
    isWaiting(job) &&
      h("div", "row", button("approve", "Approve", "primary", "a"), button("deny", "Deny", "danger", "d")),
    ["queued", "running"].includes(job.state) && h("div", "row", button("cancel", "Cancel it", "danger")),
  ];
}

/** @param {Route} route */
export async function approvalsPage({ argument, signal }) {
  const [total, list, refusal] = [h("span", "muted"), h("ul", "card flush jobs"), h("div", "slot")];
  const detail = h("section", { class: "card stack", "aria-label": "Job", tabindex: -1, "data-first": true });
  // Only the operator changes which job is shown, so a click can't land on another one's button.
  let [id, drawn] = [argument, ""];

  /** @param {string} action */
  const decide = async (action) => {
    const buttons = detail.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    detail.focus({ preventScroll: true });
    await result("POST", `jobs/${encodeURIComponent(id)}/${action}`).then(
      () => fill(refusal),
      (error) => fill(refusal, failure(error)),
    );
    await refresh();
    for (const button of buttons) button.disabled = false;
  };

  const load = async () => {
    const jobs = await fetchJobs();
    id ||= jobs.find(isWaiting)?.id ?? "";
    const isListed = !id || jobs.some((job) => job.id === id);
    return {
      jobs,
      unlisted: isListed ? null : await result("GET", `jobs/${encodeURIComponent(id)}`).catch(failure),
    };
  };
  const { notice, refresh } = live(load, ({ jobs, unlisted }) => {
    const waiting = jobs.filter(isWaiting).length;
    fill(total, `${waiting === LISTED_JOBS ? "At least " : ""}${waiting || "None"} waiting`);
    fill(
      list,
      jobs.map((job) => listItem(job, job.id === id)),
      !jobs.length && h("li", "empty", "No jobs yet."),
    );

    const shown = jobs.find((job) => job.id === id);
    const text = JSON.stringify([shown, unlisted]);
    if (text === drawn) return;
    drawn = text;
    if (shown) fill(detail, jobView(shown, decide));
    else if (unlisted instanceof Node) fill(detail, unlisted);
    else if (unlisted)
      fill(
        detail,
        h(
          "p",
          "muted",
          `Only ${LISTED_JOBS} jobs are listed with their input. For this one, run `,
          h("code", "", `skillcell jobs ${id}`),
        ),
        resultView(unlisted),
      );
    else fill(detail, empty("Nothing waits for approval. A call that writes shows up here before it runs."));
  });
  await refresh();
  poll(2000, signal, refresh);
  // The list can't be scrolled until it is on the page.
  requestAnimationFrame(() =>
    list.querySelector("li:has([aria-current])")?.scrollIntoView({ block: "nearest" }),
  );
  return [heading("Approvals", total), notice, refusal, h("div", "columns list-first", list, detail)];
}
