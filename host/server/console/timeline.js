// A waterfall's time axis. A long wait, as for an approval, is cut out, or it would leave every bar a sliver.

/** @import { Span } from "./types.js" */
import { roundUp } from "./format.js";
import { endOf } from "./span-tree.js";

const TICKS = 6;
/** Past this, a tick has no room for its label. */
const LAST_TICK = 0.92;

/** @param {Span[]} spans In the order of their start. */
export function timeline(spans) {
  const origin = spans[0].started_at_us;
  const gaps = [];
  let end = origin;
  for (const span of spans) {
    if (span.started_at_us > end) gaps.push({ from: end, length: span.started_at_us - end });
    end = Math.max(end, endOf(span));
  }
  const busy = gaps.reduce((left, gap) => left - gap.length, end - origin);
  const cuts = gaps.filter((gap) => gap.length > busy);
  /** @param {number} us */
  const elapsed = (us) => cuts.reduce((sum, cut) => (us > cut.from ? sum - cut.length : sum), us - origin);
  const length = Math.max(elapsed(end), 1);
  const step = roundUp(length / TICKS);
  return {
    origin,
    totalMs: (end - origin) / 1000,
    /**
     * A time's place on the axis, from 0 to 1.
     * @param {number} us
     */
    at: (us) => elapsed(us) / length,
    ticks: Array.from({ length: Math.ceil((LAST_TICK * length) / step) }, (_, index) => ({
      at: (index * step) / length,
      ms: (index * step) / 1000,
    })),
    cuts: cuts.map((cut) => ({ at: elapsed(cut.from) / length, ms: cut.length / 1000 })),
  };
}
