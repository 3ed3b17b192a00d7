// Timers and waiting for the host, on top of the engine's event loop. That loop traps when a
// callback throws or a promise can never settle; here both fail the call with a reason.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.12";
import { type Pollable, poll } from "wasi:io/poll@0.2.12";
import { requireCall } from "./cell.ts";

/** The engine's loop can't see our pollables, so the two take turns. A timer may be this late. */
const TURN_NANOSECONDS = 10_000_000n;
/** The engine has short tasks of its own, such as reading a Blob, so one idle moment proves nothing. */
const IDLE_CHECKS = 10;
const IDLE_CHECK_MS = 100;

type Callback = (...values: unknown[]) => void;

interface Timer {
  id: number;
  due: number;
  period: number | undefined;
  run: () => void;
}

const { setTimeout: engineTimeout, clearTimeout: engineClear, queueMicrotask: engineMicrotask } = globalThis;

/** In order of `due`. They share one of the engine's timers, as each of those holds a host resource. */
let timers: Timer[] = [];
let lastId = 0;
let alarm: ReturnType<typeof engineTimeout> | undefined;
let turn: typeof alarm;
const waiting = new Map<Pollable, () => void>();
let fail = (error: unknown): void => console.error(error);

function guarded(run: () => void): void {
  try {
    run();
  } catch (error) {
    fail(error);
  }
}

function arm(): void {
  if (alarm !== undefined) engineClear(alarm);
  alarm = timers[0] && engineTimeout(ring, Math.max(0, Math.ceil(timers[0].due - performance.now())));
}

function insert(timer: Timer): void {
  const index = timers.findLastIndex(({ due }) => due <= timer.due) + 1;
  timers.splice(index, 0, timer);
  if (index === 0) arm();
}

function ring(): void {
  alarm = undefined;
  const timer = timers[0] && timers[0].due <= performance.now() ? timers.shift() : undefined;
  arm();
  if (!timer) return;
  if (timer.period !== undefined) insert({ ...timer, due: performance.now() + timer.period });
  guarded(timer.run);
}

function scheduler(name: string, repeats: boolean) {
  return (callback: Callback, delay?: number, ...values: unknown[]): number => {
    requireCall(name);
    const wait = Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31 - 1);
    const period = repeats ? wait : undefined;
    insert({ id: ++lastId, due: performance.now() + wait, period, run: () => callback(...values) });
    return lastId;
  };
}

export const setTimeout = scheduler("setTimeout", false);
export const setInterval = scheduler("setInterval", true);

export function clearTimeout(id?: number): void {
  timers = timers.filter((timer) => timer.id !== id);
}

export function queueMicrotask(callback: () => void): void {
  engineMicrotask(() => guarded(callback));
}

function takeTurn(): void {
  using limit = subscribeDuration(TURN_NANOSECONDS);
  const wakers = [...waiting.values()];
  if (wakers.length > 0) for (const index of poll([...waiting.keys(), limit])) wakers[index]?.();
  turn = waiting.size > 0 ? engineTimeout(takeTurn, 0) : undefined;
}

/** Waits until the host has something for `source`, while timers and other requests go on. */
export async function ready(source: { subscribe(): Pollable }, signal?: AbortSignal | null): Promise<void> {
  signal?.throwIfAborted();
  using pollable = source.subscribe();
  if (pollable.ready()) return;
  await new Promise<void>((resolve) => {
    const wake = (): void => {
      waiting.delete(pollable);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    waiting.set(pollable, wake);
    signal?.addEventListener("abort", wake);
    turn ??= engineTimeout(takeTurn, 0);
  });
  signal?.throwIfAborted();
}

/** The result of an async skill. Timers and requests that are still pending then are abandoned. */
export function settle(output: PromiseLike<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    fail = reject;
    output.then(resolve, reject);
    const watch = (idle: number): void => {
      if (idle === IDLE_CHECKS) return reject(new Error("the skill awaits a promise that nothing will settle"));
      const before = lastId;
      engineTimeout(() => {
        const busy = timers.length > 0 || waiting.size > 0 || lastId !== before;
        watch(busy ? 0 : idle + 1);
      }, IDLE_CHECK_MS);
    };
    watch(0);
  });
}
