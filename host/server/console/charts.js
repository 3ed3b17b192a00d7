// Rate, latency and errors over time.

/** @import { Route, Stats } from "./types.js" */
import { href, remember } from "./address.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { fill, form, h } from "./dom.js";
import { count, duration, percent, short } from "./format.js";
import { afterTyping, live, poll } from "./live.js";
import { choice, heading, PERIODS, skillNames, textBox } from "./parts.js";

/** @param {Stats} stats */
function tiles({ buckets, bucket_ms }) {
  const calls = buckets.reduce((sum, bucket) => sum + bucket.calls, 0);
  const errors = buckets.reduce((sum, bucket) => sum + bucket.errors, 0);
  const figures = {
    Calls: count(calls),
    "Peak calls a minute": short((Math.max(...buckets.map((bucket) => bucket.calls)) * 6e4) / bucket_ms),
    "Worst p99": duration(calls ? Math.max(...buckets.map((bucket) => bucket.p99_ms ?? 0)) : null),
    Errors: [count(errors), errors > 0 && h("small", "muted", ` ${percent(errors, calls)}`)],
  };
  return Object.entries(figures).map(([name, figure]) =>
    h("div", "card", h("dt", "muted", name), h("dd", "", figure)),
  );
}

/** @param {Route} route */
export async function chartsPage({ query, signal }) {
  const skill = textBox("Every skill", {
    value: query.get("skill"),
    list: "skill-names",
    "aria-label": "Skill",
    "data-shortcut": "/",
  });
  const minutes = choice("Time", PERIODS, query.get("minutes") ?? "60");
  const chosen = () => ({ skill: skill.value.trim(), minutes: minutes.value });
  const [totals, failed] = [h("dl", "tiles"), h("a", "button", "Failed traces")];
  let bucketMinutes = 1;

  /** @type {Parameters<typeof chart>[0][]} */
  const kinds = [
    {
      title: "Rate",
      shape: "bars",
      series: [{ label: "calls a minute", tone: "accent", value: (bucket) => bucket.calls / bucketMinutes }],
      format: short,
      leastTop: 0.01,
    },
    {
      title: "Latency",
      shape: "lines",
      series: [
        { label: "p50", tone: "accent", value: (bucket) => bucket.p50_ms },
        { label: "p99", tone: "second", value: (bucket) => bucket.p99_ms },
      ],
      format: duration,
      leastTop: 0.1,
    },
    {
      title: "Errors",
      shape: "bars",
      series: [{ label: "failed calls", tone: "failed", value: (bucket) => bucket.errors }],
      format: short,
      leastTop: 2,
    },
  ];
  const charts = kinds.map((kind) => chart(kind, pointAll));
  /** @param {number | undefined} index */
  function pointAll(index) {
    for (const { point } of charts) point(index);
  }

  /** @returns {Promise<Stats>} */
  const load = () => {
    failed.href = href("traces", "", { ...chosen(), status: "failed" });
    return get("stats", chosen());
  };
  const { notice, refresh } = live(load, (stats) => {
    bucketMinutes = stats.bucket_ms / 6e4;
    fill(totals, tiles(stats));
    for (const { draw } of charts) draw(stats.buckets);
  });
  await refresh();
  poll(10_000, signal, refresh);

  const controls = form("row", refresh, skill, minutes, skillNames());
  const refreshSoon = afterTyping(signal, refresh);
  controls.addEventListener("input", () => {
    remember(chosen());
    refreshSoon();
  });
  return [
    heading("Charts", h("span", "grow"), controls, failed),
    notice,
    totals,
    h(
      "div",
      "charts",
      charts.map(({ element }) => element),
    ),
  ];
}
