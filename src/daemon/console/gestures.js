// Turns what mouse, fingers and keys do on a picture into drags, steps and taps. Points are the browser window's.

import { clamp } from "./projection.js";

export const ZOOM_STEP = 1.2;
const CLICK_SLACK_PX = 4;
const SWIPE_PX = 16; // by when a browser has decided whether a finger scrolls the page
const SCROLL_REST_MS = 300;

/** @type {Record<string, [number, number, number]>} */
const STEPS = {
  ArrowLeft: [-1, 0, 1],
  ArrowRight: [1, 0, 1],
  ArrowUp: [0, 1, 1],
  ArrowDown: [0, -1, 1],
  "+": [0, 0, 1 / ZOOM_STEP],
  "=": [0, 0, 1 / ZOOM_STEP],
  "-": [0, 0, ZOOM_STEP],
};

let scrolledAt = -Infinity;
window.addEventListener("scroll", (event) => (scrolledAt = event.timeStamp));

/** @param {KeyboardEvent} event @returns {[number, number, number] | null} right, up, and the factor to widen by */
export const stepOf = (event) => (!event.ctrlKey && !event.metaKey && !event.altKey && STEPS[event.key]) || null;

/**
 * Chromium has a quick drag run on unseen, even where nothing may scroll, and takes the next tap for stopping that.
 * @param {TouchEvent} event
 */
export const keepFromFlinging = (event) => event.cancelable && event.preventDefault();

/** @param {MouseEvent} event @returns {Point} */
export const pointOfEvent = (event) => [event.clientX, event.clientY];

/** @param {Point} a @param {Point} b */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** @param {Point} a @param {Point} b @returns {Point} */
const midway = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];

/**
 * @typedef {object} Handlers
 * @property {(from: Point, to: Point) => void} [drag]
 * @property {(from: Point, to: Point, widen: number) => void} [zoom] by the wheel, or by two fingers about their middle
 * @property {(right: number, up: number, widen: number) => void} [step] by a key
 * @property {() => void} [home]
 * @property {(at: Point) => void} [tap]
 */

export class Gestures {
  /** @param {HTMLElement} element @param {Handlers} handlers */
  constructor(element, handlers) {
    this.element = element;
    this.handlers = handlers;
    /** If not, there are only taps. */
    this.steers = true;
    this.dragged = false;
    /** @type {Map<number, Point>} where each pointer that is down was last acted on */
    this.pointers = new Map();

    element.addEventListener("pointerdown", (event) => this.grab(event));
    element.addEventListener("lostpointercapture", (event) => this.pointers.delete(event.pointerId));
    element.addEventListener("pointermove", (event) => this.move(event));
    element.addEventListener("keydown", (event) => this.press(event));
    element.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    element.addEventListener("touchmove", (event) => this.dragged && keepFromFlinging(event), { passive: false });
    // A click, since the browser sends none for the touch that stops a scrolling page.
    element.addEventListener("click", (event) => !this.dragged && handlers.tap && handlers.tap(pointOfEvent(event)));
  }

  /** @param {PointerEvent} event */
  grab(event) {
    if (event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, pointOfEvent(event));
    this.dragged = this.pointers.size > 1;
  }

  /** A finger that may yet scroll the page has to go clearly sideways first. */
  isDrag(/** @type {PointerEvent} */ event, /** @type {Point} */ from) {
    const [across, down] = [Math.abs(event.clientX - from[0]), Math.abs(event.clientY - from[1])];
    if (event.pointerType === "mouse" || getComputedStyle(this.element).touchAction === "none")
      return Math.hypot(across, down) > CLICK_SLACK_PX;
    return across > SWIPE_PX && across > 1.5 * down;
  }

  /** @param {PointerEvent} event */
  move(event) {
    const { drag, zoom } = this.handlers;
    const [from, to] = [this.pointers.get(event.pointerId), pointOfEvent(event)];
    const other = [...this.pointers.values()].find((each) => each !== from);
    if (!from || !(this.dragged || this.isDrag(event, from))) return;

    this.dragged = true;
    this.pointers.set(event.pointerId, to);
    if (!this.steers) return;
    if (!other && drag) drag(from, to);
    if (other && zoom) {
      const [before, after] = [from, to].map((at) => Math.max(distance(at, other), 1));
      zoom(midway(from, other), midway(to, other), before / after);
    }
  }

  /** A page that is scrolling goes on, though that brings the picture under the pointer. */
  scroll(/** @type {WheelEvent} */ event) {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * 33;
    const at = pointOfEvent(event);
    if (!this.steers || !this.handlers.zoom || event.timeStamp - scrolledAt < SCROLL_REST_MS) return;

    event.preventDefault();
    this.handlers.zoom(at, at, ZOOM_STEP ** clamp(pixels / 100, -1, 1));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { step, home } = this.handlers;
    const by = stepOf(event);

    if (!this.steers) return;
    if (by && step) step(...by);
    else if (event.key === "Home" && home) home();
    else return;
    event.preventDefault();
  }
}
