// What is drawn over a picture: the outlines of views and masks. Rays are in the space of the panorama on air.

import { find, part, setText, showList } from "./dom.js";
import { distance } from "./gestures.js";
import { DEGREE, angleBetween, axesOf, clamp, enter, leave, pointOf, rayAt } from "./projection.js";

const SEGMENT_PX = 6; // the longest straight piece of a curve
const FIRST_PIECES = 8; // of a curve, so that one whose ends meet is not taken for a point
const MAX_HALVINGS = 16; // a piece that is still long then is a jump: the wrap, a pole or the edge of a cube's face
const CELL_PX = 3; // of a shaded area

/**
 * @typedef {(along: number) => Ray} Curve from 0 to 1
 * @typedef {object} Outline
 * @property {string} name
 * @property {string} look what the style sheet knows it by
 * @property {unknown} shape all that the rest depends on, so that an unchanged one is not traced again
 * @property {Curve[]} curves
 * @property {Ray | null} centre where the name goes
 * @property {(ray: Ray) => boolean} [contains] for one that is shaded
 */

/** @param {Point} point */
const written = ([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`;

/** @param {HTMLElement} element @param {Point} point */
export function placeAt(element, [x, y]) {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
}

/** A picture as it lies in its stage, which it may not fill. Points are CSS pixels from the stage's corner. */
export class Surface {
  /** @param {HTMLElement} stage @param {Canvas} canvas @param {Pose} pose */
  constructor(stage, canvas, { yaw, pitch, roll }) {
    const { left, right, top, bottom } = canvas.crop;
    const { width, height } = stage.getBoundingClientRect();

    this.stage = stage;
    this.canvas = canvas;
    this.size = { width, height };
    this.axes = axesOf({ yaw, pitch, roll });
    this.scale = Math.min(width / (right - left), height / (bottom - top));
    this.origin = [(width - (left + right) * this.scale) / 2, (height - (top + bottom) * this.scale) / 2];
    this.key = JSON.stringify([canvas, yaw, pitch, roll, width, height]);
    this.degreesPerPixel = 1 / (canvas.pixels_per_radian * this.scale * DEGREE);
    /** Nothing that it shows is further than this from its axis. */
    this.radius = canvas.projection === "rectilinear" ? angleBetween(rayAt(canvas, [0, 0]), [0, 0, 1]) : 180;
  }

  /** @returns {Point} */
  middle() {
    return [this.size.width / 2, this.size.height / 2];
  }

  /** @param {Point} point of the browser's window @returns {Point} */
  fromWindow([x, y]) {
    const { left, top } = this.stage.getBoundingClientRect();
    return [x - left, y - top];
  }

  /** @param {Point} point @returns {Point} */
  toCanvas([x, y]) {
    return [(x - this.origin[0]) / this.scale, (y - this.origin[1]) / this.scale];
  }

  /** @param {Point} point */
  shows(point) {
    const [x, y] = this.toCanvas(point);
    const { left, right, top, bottom } = this.canvas.crop;
    return x >= left && x <= right && y >= top && y <= bottom;
  }

  /**
   * Beyond the picture it is that of the nearest edge.
   * @param {Point} point
   */
  rayAt(point) {
    const [x, y] = this.toCanvas(point);
    const { left, right, top, bottom } = this.canvas.crop;
    const inset = 1e-4; // which keeps the two sides of the wrap apart
    const [across, down] = [clamp(x, left + inset, right - inset), clamp(y, top + inset, bottom - inset)];
    return leave(this.axes, rayAt(this.canvas, [across, down]));
  }

  /** @param {Ray} ray @returns {Point | null} */
  pointOf(ray) {
    const point = pointOf(this.canvas, enter(this.axes, ray));
    return point && [this.origin[0] + point[0] * this.scale, this.origin[1] + point[1] * this.scale];
  }

  /**
   * An SVG path, broken wherever the curve leaves the picture or jumps.
   * @param {Curve} curve
   */
  trace(curve) {
    /** @typedef {{ along: number, ray: Ray, point: Point | null }} Sample */
    /** @param {number} along @returns {Sample} */
    const sample = (along) => {
      const ray = curve(along);
      return { along, ray, point: this.pointOf(ray) };
    };
    let path = "";
    /** @type {Sample | null} */
    let pen = null;

    /** @param {Sample} a @param {Sample} b @param {number} halvings */
    const join = (a, b, halvings) => {
      if (a.point && b.point && distance(a.point, b.point) <= SEGMENT_PX) {
        path += `${pen === a ? "" : `M${written(a.point)}`}L${written(b.point)}`;
        pen = b;
      } else if (halvings < MAX_HALVINGS && (a.point || b.point || this.mayCross(a.ray, b.ray))) {
        const middle = sample((a.along + b.along) / 2);
        join(a, middle, halvings + 1);
        join(middle, b, halvings + 1);
      }
    };
    const samples = Array.from({ length: FIRST_PIECES + 1 }, (_, i) => sample(i / FIRST_PIECES));
    for (let i = 0; i < FIRST_PIECES; i++) join(samples[i], samples[i + 1], 0);
    return path;
  }

  /**
   * Whether a piece of curve with both ends out of sight may still be seen.
   * @param {Ray} a
   * @param {Ray} b
   */
  mayCross(a, b) {
    const length = angleBetween(a, b);
    return length > SEGMENT_PX * this.degreesPerPixel && angleBetween(a, this.axes[2]) - length < this.radius;
  }

  /**
   * An SVG path of small cells. An outline that is broken cannot be filled, and says nothing of a pole inside it.
   * @param {(ray: Ray) => boolean} contains
   */
  shade(contains) {
    const { width, height } = this.size;
    let path = "";

    for (let y = 0; y < height; y += CELL_PX) {
      let start = -1;
      for (let x = 0; x < width + CELL_PX; x += CELL_PX) {
        const middle = /** @type {Point} */ ([x + CELL_PX / 2, y + CELL_PX / 2]);
        const inside = this.shows(middle) && contains(this.rayAt(middle));

        if (inside && start < 0) start = x;
        if (inside || start < 0) continue;
        path += `M${start} ${y}H${x}v${CELL_PX}H${start}z`;
        start = -1;
      }
    }
    return path;
  }
}

/** @type {(() => void)[]} */
const painters = [];
/** @type {WeakMap<Element, string>} */
const traced = new WeakMap();
let due = false;

/** Has every painter run before the next frame. */
export function repaint() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    for (const paint of painters) paint();
  });
}

/** @param {() => void} paint */
export const addPainter = (paint) => painters.push(paint);

export class Overlay {
  /** @param {HTMLElement} stage */
  constructor(stage) {
    this.stage = stage;
    /** @type {{ canvas: Canvas, pose: Pose } | null} */
    this.picture = null;
    /** @type {((ray: Ray) => void)[]} */
    this.onTap = [];
    new ResizeObserver(repaint).observe(stage);
  }

  /** @param {Canvas | null} canvas null if its points have no rays @param {Pose} pose */
  lieOn(canvas, pose = { yaw: 0, pitch: 0, roll: 0 }) {
    const before = JSON.stringify(this.picture);
    this.picture = canvas && { canvas, pose };
    if (JSON.stringify(this.picture) !== before) repaint();
  }

  /** Null while there is nothing to draw on. */
  surface() {
    const { picture, stage } = this;
    return picture && stage.clientWidth > 0 ? new Surface(stage, picture.canvas, picture.pose) : null;
  }

  /** @param {Point} at in the browser's window @returns {Ray | null} null beside the picture */
  rayUnder(at) {
    const surface = this.surface();
    return surface && surface.shows(surface.fromWindow(at)) ? surface.rayAt(surface.fromWindow(at)) : null;
  }

  /** @param {Point} at */
  tap(at) {
    const ray = this.rayUnder(at);
    if (ray) for (const listener of this.onTap) listener(ray);
  }

  /** @param {string} layer a selector within the stage @param {Outline[]} outlines */
  show(layer, outlines) {
    const surface = this.surface();

    showList(part(layer, this.stage), "outline", surface ? outlines : [], (element, outline) => {
      const key = JSON.stringify([surface && surface.key, outline.shape]);
      const label = part(".label", element);

      element.dataset.look = outline.look;
      setText(label, outline.name);
      if (!surface || traced.get(element) === key) return;
      traced.set(element, key);

      const line = outline.curves.map((curve) => surface.trace(curve)).join("");
      const centre = outline.centre && surface.pointOf(outline.centre);
      const paths = { ".area": outline.contains ? surface.shade(outline.contains) : "", ".halo": line, ".line": line };
      for (const [name, path] of Object.entries(paths)) find(name, SVGElement, element).setAttribute("d", path);
      label.hidden = !centre;
      if (centre) placeLabel(label, centre, find(".line", SVGPathElement, element).getBBox(), surface);
    });
  }
}

/**
 * Above a small outline, which it would hide, and otherwise at the centre.
 * @param {HTMLElement} label @param {Point} centre @param {DOMRect} box of the outline @param {Surface} surface
 */
function placeLabel(label, [x, y], box, { size }) {
  const [across, down] = [label.offsetWidth / 2 + 2, label.offsetHeight / 2 + 2];
  const compact = box.width > 0 && box.width < size.width / 2 && box.height < size.height / 2;
  const beside = box.y > 2 * down ? box.y - down : box.y + box.height + down;
  placeAt(label, [clamp(x, across, size.width - across), clamp(compact ? beside : y, down, size.height - down)]);
}
