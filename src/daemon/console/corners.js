// The corners of the mask that is being drawn: a handle for each on every picture, for pointer and keys.

import { part, showList } from "./dom.js";
import { keepFromFlinging, pointOfEvent, stepOf } from "./gestures.js";
import { placeAt, repaint } from "./overlay.js";
import { CORNERS, along, edgesOf, nearestEdge } from "./polygon.js";
import { clamp, directionOf, rayOf, wrap } from "./projection.js";
import { showFailure } from "./prompts.js";

/** @typedef {import("./overlay.js").Overlay} Overlay */

const FIRST_SIZE = 0.15; // half the side of a square to start from, in the picture's shorter side

export class Corners {
  /** @param {Direction[]} polygon @param {() => void} changed */
  constructor(polygon, changed) {
    this.polygon = polygon;
    this.changed = changed;
    this.selected = polygon.length - 1;
    /** While a new outline is being clicked out, each corner follows the last. Later ones go into the nearest edge. */
    this.inOrder = polygon.length < CORNERS.least;
    /** @type {Overlay | null} whose handle is to get the focus when it has been painted */
    this.focusOn = null;
  }

  /** @param {number} index @param {number} removed @param {Direction[]} added */
  splice(index, removed, ...added) {
    if (this.polygon.length - removed + added.length > CORNERS.most) {
      showFailure("privacy", `A mask can have ${CORNERS.most} corners at most.`);
      return;
    }
    this.polygon = [...this.polygon.slice(0, index), ...added, ...this.polygon.slice(index + removed)];
    this.selected = Math.min(Math.max(index + added.length - 1, 0), this.polygon.length - 1);
    this.changed();
  }

  /** @param {Ray} ray */
  addAt(ray) {
    const { polygon } = this;
    const after = this.inOrder || polygon.length < CORNERS.least ? polygon.length - 1 : nearestEdge(polygon, ray);
    this.splice(after + 1, 0, directionOf(ray));
  }

  /** For those with no pointer: halves the edge after the selected corner, or starts with a square. */
  add(/** @type {Overlay} */ overlay) {
    const { polygon, selected } = this;
    const surface = overlay.surface();

    this.focusOn = overlay;
    this.inOrder = false;
    if (polygon.length >= 2) {
      this.splice(selected + 1, 0, along(edgesOf(polygon)[selected], 0.5));
    } else if (surface) {
      const [x, y] = (polygon.length > 0 && surface.pointOf(rayOf(polygon[0]))) || surface.middle();
      const reach = FIRST_SIZE * Math.min(surface.size.width, surface.size.height);
      const square = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
      const corners = square.map(([right, down]) => directionOf(surface.rayAt([x + right * reach, y + down * reach])));
      this.splice(0, polygon.length, ...corners);
    }
  }

  remove() {
    if (this.selected >= 0) this.splice(this.selected, 1);
  }

  /** @param {number} index */
  select(index) {
    if (index !== this.polygon.length - 1) this.inOrder = false;
    this.selected = index;
    repaint();
  }

  /** @param {Overlay} overlay @param {HTMLElement} handle @param {number} index @param {PointerEvent} event */
  grab(overlay, handle, index, event) {
    const { x, y, width, height } = handle.getBoundingClientRect();
    const offset = [x + width / 2 - event.clientX, y + height / 2 - event.clientY];
    if (event.button !== 0) return;

    this.select(index);
    handle.setPointerCapture(event.pointerId);
    handle.onlostpointercapture = () => (handle.onpointermove = null);
    handle.onpointermove = (move) => {
      const surface = overlay.surface();
      const at = pointOfEvent(move);
      if (!surface || move.pointerId !== event.pointerId) return;
      this.splice(index, 1, directionOf(surface.rayAt(surface.fromWindow([at[0] + offset[0], at[1] + offset[1]]))));
    };
  }

  /** By pixels of the picture; and at its edge by yaw and pitch, which leads across the wrap. */
  nudge(/** @type {Overlay} */ overlay, /** @type {number} */ right, /** @type {number} */ up) {
    const surface = overlay.surface();
    const [yaw, pitch] = this.polygon[this.selected];
    const from = surface && surface.pointOf(rayOf([yaw, pitch]));
    if (!surface || !from) return;

    const to = /** @type {Point} */ ([from[0] + right, from[1] - up]);
    const step = surface.degreesPerPixel;
    const moved = surface.shows(to)
      ? directionOf(surface.rayAt(to))
      : /** @type {Direction} */ ([wrap(yaw + right * step), clamp(pitch + up * step, -90, 90)]);
    if (surface.pointOf(rayOf(moved))) this.splice(this.selected, 1, moved);
  }

  /** @param {Overlay} overlay @param {KeyboardEvent} event */
  press(overlay, event) {
    const by = stepOf(event);
    const pixels = event.shiftKey ? 10 : 1;

    if (event.key === "Delete" || event.key === "Backspace" || (by && by[2] > 1)) {
      this.focusOn = overlay;
      this.remove();
    } else if (event.key === "Insert" || (by && by[2] < 1)) {
      this.add(overlay);
    } else if (by) {
      this.nudge(overlay, by[0] * pixels, by[1] * pixels);
    } else {
      return;
    }
    event.preventDefault();
  }
}

/** @param {Overlay} overlay @param {Corners | null} corners */
export function showCorners(overlay, corners) {
  const surface = overlay.surface();
  const list = part(".corners", overlay.stage);

  showList(list, "corner", surface && corners ? [...corners.polygon.entries()] : [], (handle, [index, corner]) => {
    const point = surface && surface.pointOf(rayOf(corner));
    const [yaw, pitch] = corner;
    if (!corners) return;

    handle.hidden = !point;
    handle.classList.toggle("selected", index === corners.selected);
    handle.setAttribute("aria-label", `Corner ${index + 1}: yaw ${yaw.toFixed(1)}, pitch ${pitch.toFixed(1)}`);
    handle.onfocus = () => corners.select(index);
    handle.onpointerdown = (event) => corners.grab(overlay, handle, index, event);
    handle.addEventListener("touchmove", keepFromFlinging, { passive: false }); // which is added only once
    handle.onkeydown = (event) => corners.selected >= 0 && corners.press(overlay, event);
    if (point) placeAt(handle, point);
  });
  if (corners && corners.focusOn === overlay) {
    const handle = list.querySelector(".selected:not([hidden])");
    (handle instanceof HTMLElement ? handle : part("#add-corner")).focus();
    corners.focusOn = null;
  }
}
