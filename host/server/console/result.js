// A call's result.

/** @import { Result } from "./types.js" */
import { href } from "./address.js";
import { h } from "./dom.js";
import { duration, memory, short } from "./format.js";
import { jsonView } from "./json.js";
import { faultView, logsAndDenials, statusBadge } from "./parts.js";

/** @param {Result} result */
export function resultView(result) {
  const { usage } = result;
  const figures = usage && [
    usage.duration_ms && duration(usage.duration_ms),
    usage.fuel && `${short(usage.fuel)} fuel`,
    usage.peak_memory_kb && memory(usage.peak_memory_kb),
  ];
  return h(
    "section",
    { class: "stack", "aria-label": "Result" },
    h(
      "div",
      "row",
      statusBadge(result.status),
      h("span", "muted grow", figures?.filter(Boolean).join(" · ")),
      h("a", { href: href("traces", result.trace_id), "data-key": "trace" }, "Open the trace"),
    ),
    result.waiting_for === "approval" &&
      h(
        "p",
        "notice warn",
        "This call waits for approval. ",
        h("a", { href: href("approvals", result.job_id), "data-key": "review" }, "Review it"),
      ),
    result.error && faultView(result.error),
    result.status === "success" && jsonView(result.output ?? null),
    logsAndDenials(result),
  );
}
