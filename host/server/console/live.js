// Keeps what is on the page up to date.

import { fill, h } from "./dom.js";
import { failure } from "./parts.js";

/**
 * Repeats `work` while the tab is visible, until `signal` is aborted.
 * @param {number} pauseMs
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} work
 */
export function poll(pauseMs, signal, work) {
  const turn = async () => {
    if (signal.aborted) return;
    if (!document.hidden) await work();
    setTimeout(turn, pauseMs);
  };
  setTimeout(turn, pauseMs);
}

/**
 * Gives `refresh`, which fetches and draws, and `notice`, which says so if that fails. An answer that has
 * been overtaken is dropped. So is an unchanged one, which would undo the reader's selection.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(loaded: T) => void} draw
 */
export function live(load, draw) {
  const notice = h("div", "slot");
  let [newest, drawn] = [0, ""];
  const refresh = async () => {
    const turn = ++newest;
    try {
      const loaded = await load();
      if (turn !== newest) return;
      const text = JSON.stringify(loaded);
      if (text !== drawn) draw(loaded);
      drawn = text;
      fill(notice);
    } catch (error) {
      if (turn === newest) fill(notice, failure(error));
    }
  };
  return { notice, refresh };
}

/**
 * Calls `work` once typing pauses.
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 */
export function afterTyping(signal, work) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || work(), 150);
  };
}
