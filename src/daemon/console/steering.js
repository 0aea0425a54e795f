// Where the views look, and the requests that move them. One request is under way at a time, and moves that are made
// meanwhile go together in the next, so a slow link gets fewer steps and never a backlog.

import { Refusal, ask, explain, pathOf, sleep } from "./api.js";
import { clamp, wrap } from "./projection.js";
import { clearFailure, showFailure } from "./prompts.js";

const SPACING_MS = 33; // from one request to the next: a frame, and well within the daemon's limit
const THROTTLED_MS = 250;
const THROTTLED_TRIES = 8;

/**
 * @typedef {{ yaw: number, pitch: number, hfov: number }} Turn
 * @typedef {object} Order
 * @property {string} view
 * @property {string} failure what has not happened if it fails
 * @property {Partial<Turn> & { relative?: Turn, preset?: string, tour?: string | null, home?: true }} [move]
 * @property {() => Promise<unknown>} [request] for anything but a move
 * @property {(succeeded: boolean) => void} [done]
 */

/** @type {View[]} as the daemon last told them */
let known = [];
/** @type {Order[]} the first is under way */
const orders = [];
/** @type {(() => void)[]} */
const listeners = [];
let asked = 0; // counts questions and orders, so that a late answer never replaces a newer one
let orderedAt = -Infinity;

/** @param {() => void} listener */
export const onViewsChange = (listener) => listeners.push(listener);

const announce = () => listeners.forEach((listener) => listener());

export const isSteering = () => performance.now() - orderedAt < 1000;

/** @param {View} view @param {Order} order @returns {View} */
function after(view, { view: name, move }) {
  if (name !== view.name || !move) return view;
  const { yaw = view.yaw, pitch = view.pitch, relative = { yaw: 0, pitch: 0, hfov: 0 } } = move;
  return {
    ...view,
    yaw: wrap(yaw + relative.yaw),
    pitch: clamp(pitch + relative.pitch, view.min_pitch, view.max_pitch),
    hfov: clamp(view.hfov + relative.hfov, view.min_hfov, view.max_hfov),
  };
}

/** As they will be when the daemon has all that was ordered. */
export const allViews = () => known.map((view) => orders.reduce(after, view));

export async function refreshViews() {
  if (orders.length > 0) return;
  const turn = ++asked;
  const { views } = await ask("GET", "views");

  if (turn !== asked) return;
  known = views;
  announce();
}

/** @param {Order} order */
async function send({ view, move, request }) {
  for (let tries = 1; ; tries++) {
    try {
      return await (request ? request() : ask("PATCH", pathOf("views", view), move));
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 429) || tries === THROTTLED_TRIES) throw error;
      await sleep(THROTTLED_MS);
    }
  }
}

async function sendAll() {
  while (orders.length > 0) {
    const [order] = orders;
    const rest = sleep(SPACING_MS);

    try {
      const answer = await send(order);
      await rest;
      if (order.move) known = known.map((view) => (view.name === order.view ? answer : view));
      clearFailure("steering");
      orders.shift();
      if (order.done) order.done(true);
    } catch (error) {
      showFailure("steering", `${order.failure}: ${explain(error)}.`);
      for (const { done } of orders.splice(0)) if (done) done(false); // they were to follow on from it
    }
    announce();
  }
}

/** @param {Order} order */
function place(order) {
  const waiting = orders.length > 1 && orders[orders.length - 1];
  const earlier = waiting && waiting.view === order.view && waiting.move;
  const { move } = order;

  if (earlier && earlier.relative && move && move.relative) {
    for (const key of /** @type {const} */ (["yaw", "pitch", "hfov"])) earlier.relative[key] += move.relative[key];
  } else if (earlier && move && Object.keys(earlier).join() === Object.keys(move).join()) {
    orders[orders.length - 1] = order;
  } else if (orders.push(order) === 1) {
    sendAll();
  }
  asked++;
  orderedAt = performance.now();
  announce();
}

/** @param {string} view @param {Order["move"]} move */
export const moveView = (view, move) => place({ view, move, failure: `"${view}" has not moved` });

/**
 * Relative, so that it adds to a move made elsewhere and does not undo it.
 * @param {View} view
 * @param {Turn} to
 */
export function turnView(view, to) {
  const relative = {
    yaw: wrap(to.yaw - view.yaw),
    pitch: clamp(to.pitch, view.min_pitch, view.max_pitch) - view.pitch,
    hfov: clamp(to.hfov, view.min_hfov, view.max_hfov) - view.hfov,
  };
  if (relative.yaw || relative.pitch || relative.hfov) moveView(view.name, { relative });
}

/**
 * In its turn after the moves.
 * @param {"PUT" | "DELETE"} method
 * @param {string} view
 * @param {string} preset
 * @returns {Promise<boolean>}
 */
export async function changePreset(method, view, preset) {
  const request = () => ask(method, pathOf("views", view, "presets", preset), method === "PUT" ? {} : undefined);
  const failure = `The preset "${preset}" was not ${method === "PUT" ? "saved" : "deleted"}`;
  const succeeded = await new Promise((done) => place({ view, request, failure, done }));

  await refreshViews().catch(() => {}); // the next status says why
  return succeeded;
}
