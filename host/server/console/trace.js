// One trace: its waterfall, beside the selected span.

/** @import { Branch } from "./span-tree.js" */
/** @import { Route, Span } from "./types.js" */
import { current, remember } from "./address.js";
import { get, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { caller, duration, plural, stamp } from "./format.js";
import { afterTyping, live, poll } from "./live.js";
import { heading, statusBadge } from "./parts.js";
import { causeOf, everyBranch, isFailure, nameOf, spanTree } from "./span-tree.js";
import { fanOutView, spanView } from "./span.js";
import { timeline } from "./timeline.js";
import { waterfall } from "./waterfall.js";

/**
 * Spans are written in batches, so those of a call that has just ended may not be there yet.
 * @param {string} id
 * @returns {Promise<Span[]>}
 */
async function load(id, triesLeft = 4) {
  try {
    return (await get(`traces/${encodeURIComponent(id)}`)).spans;
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 404 && triesLeft)) throw error;
    await new Promise((resolve) => setTimeout(resolve, 200));
    return load(id, triesLeft - 1);
  }
}

/**
 * @param {Span[]} spans
 * @param {AbortSignal} signal
 */
function traceView(spans, signal) {
  const [roots, axis] = [spanTree(spans), timeline(spans)];
  // A call that waited for approval has a pending span, and then the one that says how it ended.
  const outermost = roots.flatMap((root) => (root.isFanOut ? root.children : root));
  // A canary's call is followed by the baseline's, whose result the caller never sees.
  /** @param {Span} span */
  const isBaseline = (span) =>
    span.skill_name === spans[0].skill_name && span.skill_version !== spans[0].skill_version;
  const outcome =
    outermost.findLast((root) => root.span.kind === "run") ??
    outermost.findLast(({ span }) => !isBaseline(span)) ??
    outermost[0];
  const named = everyBranch(roots).find(
    (branch) => !branch.isFanOut && branch.span.span_id === current().query.get("span"),
  );
  const first = named ?? (isFailure(outcome) ? causeOf(outcome) : outcome);

  const panel = h("section", { class: "card stack", "aria-label": "Span", tabindex: 0, "data-key": "span" });
  let shown = first;
  // Browsers limit how often the address may change, and a held key would pass that.
  const rememberSoon = afterTyping(signal, () =>
    remember({ span: shown.isFanOut ? "" : shown.span.span_id }),
  );
  const draw = () => {
    fill(panel, shown.isFanOut ? fanOutView(shown, jump) : spanView(shown.span, axis.origin));
    panel.scrollTop = 0;
  };
  const { element, select } = waterfall(roots, axis, first, (branch) => {
    shown = branch;
    draw();
    rememberSoon();
  });
  /** @param {Branch} branch */
  function jump(branch) {
    select(branch);
    panel.focus();
  }
  draw();

  const summary = [
    stamp(axis.origin / 1000).slice(0, 19),
    duration(axis.totalMs),
    plural(spans.length, "span"),
    caller(outcome.span.caller),
  ];
  const content = [
    heading(
      nameOf(outcome.span),
      statusBadge(outcome.span.status),
      h("span", "muted grow", summary.join(" · ")),
      h("code", "muted whole", outcome.span.trace_id),
    ),
    h("div", "trace", element, panel),
  ];
  // A step is outermost only until the call that it is part of has ended.
  const { status, step } = outcome.span;
  return { content, hasEnded: status !== "pending" && status !== "running" && !step };
}

/** @param {Route} route */
export async function tracePage({ argument, signal }) {
  const [page, ended] = [h("div", "slot"), new AbortController()];
  const { notice, refresh } = live(
    () => load(argument),
    (spans) => {
      const { content, hasEnded } = traceView(spans, signal);
      fill(page, content);
      if (hasEnded) ended.abort();
    },
  );
  fill(page, heading("Trace", h("code", "muted", argument)));
  await refresh();
  if (page.querySelector(".trace")) poll(2000, AbortSignal.any([signal, ended.signal]), refresh);
  return [page, notice];
}
