// Keeps a canvas showing the daemon's pictures, for as long as it is on screen.

import { explain, fetchPreview, repeat } from "./api.js";
import { find, isOnScreen, paint, part, setText } from "./dom.js";

const MAX_FPS = 15;
const IDLE_PERIOD_MS = 200;
const RETRY_PERIOD_MS = 1000;
const PREVIEW_SIZE = { least: 16, most: 4096 };

/**
 * @typedef {object} Wanted
 * @property {Record<string, string>} query
 * @property {number} period the least milliseconds from one picture to the next
 * @property {boolean} [whole] at its own size, not the stage's
 */

let fps = MAX_FPS;

/** @param {number} rate at which the daemon stitches */
export function limitRate(rate) {
  fps = Math.min(rate, MAX_FPS);
}

/**
 * @param {HTMLElement} stage
 * @param {HTMLCanvasElement} canvas
 * @param {() => Wanted | null} choose
 * @param {() => void} painted
 */
export function showLive(stage, canvas, choose, painted = () => {}) {
  const note = part(".stage-note", stage);
  const pause = find("#pause", HTMLInputElement);

  repeat(async () => {
    const wanted = choose();
    if (pause.checked) setText(note, "Paused");
    if (pause.checked || !wanted || !isOnScreen(stage)) return IDLE_PERIOD_MS;

    const fits = wanted.whole ? Infinity : Math.max(stage.clientWidth, stage.clientHeight) * window.devicePixelRatio;
    const size = Math.ceil(Math.max(PREVIEW_SIZE.least, Math.min(fits, PREVIEW_SIZE.most)));
    try {
      const picture = await fetchPreview({ size: String(size), ...wanted.query });
      const now = choose();
      if (now && JSON.stringify(now.query) === JSON.stringify(wanted.query)) paint(canvas, picture);
    } catch (error) {
      setText(note, `No picture: ${explain(error)}`);
      return RETRY_PERIOD_MS;
    }
    setText(note, "");
    painted();
    return Math.max(1000 / fps, wanted.period);
  });
}
