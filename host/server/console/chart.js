// One chart of buckets of time, as bars or lines.

/** @import { Bucket } from "./types.js" */
import { fill, h, styled, svg } from "./dom.js";
import { roundUp, stamp } from "./format.js";

/** @typedef {{label: string, tone: string, value: (bucket: Bucket) => number | null}} Series */

/**
 * @param {(number | null)[]} heights From 0 to 1.
 * @param {string} tone
 */
function bars(heights, tone) {
  // The least bar is still visible.
  const outlines = heights.map((height, x) =>
    height ? `M${x + 0.12} 1v${-Math.max(height, 0.012)}h.76V1z` : "",
  );
  return svg("path", { class: `bars ${tone}`, d: outlines.join("") });
}

/**
 * It breaks where there is no value. A lone value is a dot.
 * @param {(number | null)[]} heights
 * @param {string} tone
 */
function line(heights, tone) {
  const points = heights.map((height, x) => (height === null ? null : `${x + 0.5} ${1 - height}`));
  const strokes = points.map((point, x) => (point ? `${points[x - 1] ? "L" : "M"}${point}` : ""));
  const dots = points.map((point, x) => (point && !points[x - 1] && !points[x + 1] ? `M${point}h.001` : ""));
  return [
    svg("path", { class: `stroke ${tone}`, d: strokes.join("") }),
    svg("path", { class: `stroke dots ${tone}`, d: dots.join("") }),
  ];
}

/**
 * @param {object} options
 * @param {string} options.title
 * @param {"bars" | "lines"} options.shape
 * @param {Series[]} options.series
 * @param {(value: number) => string} options.format
 * @param {number} options.leastTop The axis goes at least this high.
 * @param {(index: number | undefined) => void} onPoint Told which bucket the pointer or the arrow keys are on.
 */
export function chart({ title, shape, series, format, leastTop }, onPoint) {
  const [legend, ys, xs, cursor] = [
    h("div", "row small"),
    h("div", "ys"),
    h("div", "xs"),
    h("div", "cursor"),
  ];
  const drawing = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  const plot = h("div", { class: "plot", tabindex: 0, role: "slider", "aria-label": title }, drawing, cursor);
  /** @type {Bucket[]} */
  let buckets = [];
  /** @type {number | undefined} */
  let pointed;

  /** @param {number} ms */
  function clock(ms) {
    const hours = ((buckets.at(-1)?.at_ms ?? 0) - buckets[0].at_ms) / 36e5;
    return stamp(ms).slice(hours > 12 ? 5 : 11, hours < 0.5 ? 19 : 16);
  }

  /** @param {number | undefined} index */
  function point(index) {
    pointed = index;
    const bucket = buckets[index ?? -1];
    const keys = series.map(({ label, tone, value }) => {
      const figure = bucket && value(bucket);
      return h(
        "span",
        `legend ${tone}`,
        `${label} `,
        bucket && h("strong", "", figure === null ? "–" : format(figure), " "),
      );
    });
    fill(legend, bucket && h("span", "muted", clock(bucket.at_ms), " "), keys);
    cursor.hidden = !bucket;
    styled(cursor, { left: `${(100 * (index ?? 0)) / buckets.length}%`, width: `${100 / buckets.length}%` });
    Object.assign(plot, { ariaValueNow: `${index ?? 0}`, ariaValueText: legend.textContent });
  }

  /** @param {Bucket[]} latest */
  function draw(latest) {
    buckets = latest;
    const values = series.map(({ value }) => buckets.map(value));
    const top = 2 * roundUp(Math.max(leastTop, ...values.flat().map(Number)) / 2);
    const paint = shape === "bars" ? bars : line;
    drawing.setAttribute("viewBox", `0 0 ${buckets.length} 1`);
    fill(
      drawing,
      values.map((each, index) =>
        paint(
          each.map((value) => value && value / top),
          series[index].tone,
        ),
      ),
    );
    fill(
      ys,
      [top, top / 2, 0].map((value) => h("span", "", format(value))),
    );
    fill(
      xs,
      [0, 1, 2, 3].map((quarter) =>
        h("span", "", clock(buckets[Math.floor((quarter * buckets.length) / 4)].at_ms)),
      ),
    );
    point(pointed);
  }

  /** @param {number} index */
  const pointAt = (index) => onPoint(Math.min(Math.max(index, 0), buckets.length - 1));
  plot.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    pointAt(Math.floor(((clientX - left) / width) * buckets.length));
  });
  plot.addEventListener("focus", () => pointAt(pointed ?? Infinity));
  for (const leaving of ["pointerleave", "blur"]) plot.addEventListener(leaving, () => onPoint(undefined));
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    pointAt((pointed ?? buckets.length) + step);
  });

  const element = h(
    "section",
    "card stack",
    h("div", "row", h("h2", "grow", title), legend),
    h("div", "chart", ys, plot, xs),
  );
  return { element, draw, point };
}
