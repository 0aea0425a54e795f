// Asking the daemon. The token travels in a header and is never a cookie, so no other site's page
// can make the browser send it. Paths are relative, so the console works under a proxy's prefix.

import { recall, remember } from "./storage.js";

const TIMEOUT_MS = { quick: 10000, planned: 300000 }; // a change of anything but a view waits for the new plan

/** An answer other than 200. Its message is the daemon's. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Refusal ? error.message : "stitchd does not answer";

let token = recall("token");

export const hasToken = () => token !== "";

/** @param {string} text */
export function setToken(text) {
  token = text;
  remember("token", text);
}

/** @param {string} method @param {string} route @param {object} [body] */
async function request(method, route, body) {
  const watch = new AbortController();
  const timeout = method === "GET" || route.startsWith("views") ? TIMEOUT_MS.quick : TIMEOUT_MS.planned;
  const timer = setTimeout(() => watch.abort(), timeout);
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  if (token) headers.set("Authorization", `Bearer ${token}`);

  try {
    const options = { method, headers, body: JSON.stringify(body), signal: watch.signal };
    const response = await fetch(`api/v1/${route}`, options);
    if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
    return await response.blob();
  } finally {
    clearTimeout(timer);
  }
}

/** @param {string} method @param {string} route @param {object} [body] */
export async function ask(method, route, body) {
  return JSON.parse(await (await request(method, route, body)).text());
}

/** @param {string[]} names */
export const pathOf = (...names) => names.map(encodeURIComponent).join("/");

/** @param {Record<string, string>} query */
export async function fetchPreview(query) {
  const pairs = Object.entries(query).map(([name, text]) => `${name}=${encodeURIComponent(text)}`);
  return createImageBitmap(await request("GET", `preview.jpg?${pairs.join("&")}`));
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs `step` for ever, one at a time, but not while the page is hidden.
 * @param {() => Promise<number>} step gives the milliseconds from its start to the next one's
 */
export async function repeat(step) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    const start = performance.now();
    const period = await step();
    await sleep(start + period - performance.now());
  }
}
