// Everything that is known of one span, or of a fan-out.

/** @import { Branch } from "./span-tree.js" */
/** @import { Span } from "./types.js" */
import { href } from "./address.js";
import { h } from "./dom.js";
import { count, duration, memory, plural, short, stamp } from "./format.js";
import { jsonView } from "./json.js";
import { chip, chips, facts, faultView, logsAndDenials, section, statusBadge, table } from "./parts.js";
import { isFailure, nameOf, stepOf } from "./span-tree.js";

const PAYLOADS = { call: ["Input", "Output"], run: ["Request", "Answer"], model: ["Prompt", "Reply"] };

/**
 * @param {string} title
 * @param {unknown} value
 * @param {Span} span
 */
function payload(title, value, span) {
  if (value === undefined) return undefined;
  return section(
    title,
    span.kind === "run" && typeof value === "string" ? h("p", "prose", value) : jsonView(value),
  );
}

/**
 * @param {Span} span
 * @param {number} origin When the trace started, in microseconds.
 */
export function spanView(span, origin) {
  const { candidates, unverified, provider, model, input_tokens, output_tokens, ...rest } =
    span.details ?? {};
  const [inputTitle, outputTitle] = PAYLOADS[span.kind];
  const name = nameOf(span);
  const title = span.kind === "call" ? h("a", { href: href("skills", name) }, name) : name;
  const offset = (span.started_at_us - origin) / 1000;
  return [
    h(
      "div",
      "row",
      h("h2", "", title),
      h("span", "muted grow", span.skill_version),
      statusBadge(span.status),
    ),
    span.error_code &&
      faultView({ code: span.error_code, message: span.error_message ?? "", hint: span.error_hint }),
    span.status === "running" &&
      h("p", "notice warn", "This was recorded before it started, and has not ended."),
    facts({
      Step: span.step && h("code", "", span.step),
      Started: [
        stamp(span.started_at_us / 1000).slice(11),
        offset > 0 && h("span", "muted", ` · +${duration(offset)}`),
      ],
      Took: [
        duration(span.duration_ms),
        span.cpu_ms > 0 && h("span", "muted", ` · ${duration(span.cpu_ms)} of CPU`),
      ],
      Used: span.fuel > 0 && [
        `${short(span.fuel)} fuel`,
        span.peak_memory_kb > 0 && ` · ${memory(span.peak_memory_kb)}`,
      ],
      Attempts: span.attempts > 1 && count(span.attempts),
      Model: model && [model, provider && h("span", "muted", ` · ${provider}`)],
      Tokens: input_tokens !== undefined && `${count(input_tokens)} in · ${count(output_tokens ?? 0)} out`,
      Unverified: chips((unverified ?? []).map((number) => h("span", "badge warn", `${number}`))),
      Hosts: chips((span.hosts ?? []).map((host) => chip(host))),
      Folders: chips((span.folders ?? []).map((folder) => chip(folder))),
      Job: span.job_id && h("a", { href: href("approvals", span.job_id), class: "mono" }, span.job_id),
    }),
    payload(inputTitle, span.input, span),
    payload(outputTitle, span.output, span),
    span.input === undefined &&
      span.input_hash &&
      h("p", "muted small", "The input was not kept; its hash is below."),
    logsAndDenials(span),
    !!candidates?.length &&
      section(
        "Skills offered",
        table(
          { Skill: "", Source: "w-25", Score: "w-20 number" },
          candidates.map((each) => [each.name, each.skill_source, each.score.toFixed(2)]),
        ),
      ),
    span.context_tags &&
      Object.keys(span.context_tags).length > 0 &&
      section("Context", jsonView(span.context_tags)),
    Object.keys(rest).length > 0 && section("Details", jsonView(rest)),
    h(
      "details",
      "",
      h("summary", "", "Ids and hashes"),
      facts({
        Span: h("code", "", span.span_id),
        Parent: span.parent_span_id && h("code", "", span.parent_span_id),
        Input: span.input_hash && h("code", "", span.input_hash),
        Output: span.output_hash && h("code", "", span.output_hash),
      }),
    ),
  ];
}

/**
 * @param {Branch} fanOut
 * @param {(branch: Branch) => void} select
 */
export function fanOutView({ span, children, start, end }, select) {
  const byTime = children.toSorted((a, b) => a.span.duration_ms - b.span.duration_ms);
  /** @param {number} share */
  const quantile = (share) => duration(byTime[Math.ceil(share * byTime.length) - 1].span.duration_ms);
  /** @type {(branch: Branch, text: string) => HTMLElement} */
  const jump = (branch, text) => h("button", { class: "link", onclick: () => select(branch) }, text);
  const failures = [...Map.groupBy(children.filter(isFailure), (child) => child.span.error_code ?? "")];
  const slowest = byTime.slice(-5).toReversed();
  return [
    h("div", "row", h("h2", "", nameOf(span)), h("span", "muted", plural(children.length, "call"))),
    facts({ "In all": duration((end - start) / 1000), Median: quantile(0.5), p99: quantile(0.99) }),
    failures.length > 0 &&
      table(
        { Failures: "", Calls: "w-25 number" },
        failures.map(([code, failed]) => [jump(failed[0], code), count(failed.length)]),
      ),
    table(
      { Slowest: "", Took: "w-25 number" },
      slowest.map((child) => [
        jump(child, stepOf(child.span) || child.span.span_id),
        duration(child.span.duration_ms),
      ]),
    ),
  ];
}
