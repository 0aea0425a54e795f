// Which way the 360 degree view looks. It steers nothing but this page. Angles are radians.

import { Gestures } from "./gestures.js";
import { DEGREE, clamp } from "./projection.js";

const FIELD = { narrowest: 5 * DEGREE, usual: 90 * DEGREE, widest: 130 * DEGREE }; // across
const KEY_TURN = 1 / 9; // of the field

export class Gaze {
  /** @param {HTMLElement} element @param {() => void} changed @param {(at: Point) => void} tap */
  constructor(element, changed, tap) {
    this.changed = changed;
    this.yaw = 0;
    this.pitch = 0;
    this.field = FIELD.usual;

    new Gestures(element, {
      drag: (from, to) => {
        const perPixel = (2 * Math.tan(this.field / 2)) / element.clientWidth;
        this.move((from[0] - to[0]) * perPixel, (to[1] - from[1]) * perPixel, 1);
      },
      zoom: (_from, _to, widen) => this.move(0, 0, widen),
      step: (right, up, widen) => this.move(right * this.field * KEY_TURN, up * this.field * KEY_TURN, widen),
      home: () => this.move(-this.yaw, -this.pitch, FIELD.usual / this.field),
      tap,
    });
  }

  /** @param {number} right @param {number} up @param {number} widen a factor */
  move(right, up, widen) {
    this.yaw += right;
    this.pitch = clamp(this.pitch + up, -Math.PI / 2, Math.PI / 2);
    this.field = clamp(this.field * widen, FIELD.narrowest, FIELD.widest);
    this.changed();
  }
}
