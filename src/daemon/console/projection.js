// Rays, poses and projections, as src/lib/rig/space.c and panorama.c have them. Angles are degrees; a ray's x is
// to the right, y down and z ahead. Points of a canvas count from its top left corner, not from that pixel's centre.

export const DEGREE = Math.PI / 180;

const EAC_MARGIN = 2; // pixels round each row of an equi-angular cubemap

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * To between -180 and 180.
 * @param {number} angle
 */
export const wrap = (angle) => angle - 360 * Math.round(angle / 360);

/** @param {Ray} a @param {Ray} b */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @param {Ray} a @param {Ray} b @returns {Ray} */
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** @param {number} x @param {number} y @param {number} z @returns {Ray} */
export function towards(x, y, z) {
  const length = Math.hypot(x, y, z) || 1;
  return [x / length, y / length, z / length];
}

/** @param {Ray} a @param {Ray} b */
export const angleBetween = (a, b) => Math.atan2(Math.hypot(...cross(a, b)), dot(a, b)) / DEGREE;

/** @param {Direction} direction @returns {Ray} */
export function rayOf([yaw, pitch]) {
  const level = Math.cos(pitch * DEGREE);
  return [level * Math.sin(yaw * DEGREE), -Math.sin(pitch * DEGREE), level * Math.cos(yaw * DEGREE)];
}

/** @param {Ray} ray @returns {Direction} */
export const directionOf = ([x, y, z]) => [Math.atan2(x, z) / DEGREE, Math.atan2(-y, Math.hypot(x, z)) / DEGREE];

/** @param {Pose} pose @returns {Axes} */
export function axesOf({ yaw, pitch, roll }) {
  const [ahead, up, level] = [rayOf([yaw, pitch]), rayOf([yaw, pitch + 90]), rayOf([yaw + 90, 0])];
  /** @param {number} angle @returns {Ray} */
  const rolled = (angle) => {
    const [c, s] = [Math.cos(angle * DEGREE), Math.sin(angle * DEGREE)];
    return [c * level[0] - s * up[0], c * level[1] - s * up[1], c * level[2] - s * up[2]];
  };
  return [rolled(roll), rolled(roll + 90), ahead];
}

/**
 * From outside into the axes' own space.
 * @param {Axes} axes
 * @param {Ray} ray
 * @returns {Ray}
 */
export const enter = (axes, ray) => [dot(axes[0], ray), dot(axes[1], ray), dot(axes[2], ray)];

/**
 * The reverse.
 * @param {Axes} axes
 * @param {Ray} ray
 * @returns {Ray}
 */
export function leave([right, down, ahead], [x, y, z]) {
  const along = (/** @type {number} */ i) => x * right[i] + y * down[i] + z * ahead[i];
  return [along(0), along(1), along(2)];
}

/** @param {number[][]} poses */
const facesAt = (poses) => poses.map(([yaw, pitch, roll]) => axesOf({ yaw, pitch, roll }));

/** @type {Record<string, Axes[]>} in reading order */
const FACES = {
  "cubemap": facesAt([[90, 0, 0], [-90, 0, 0], [0, 90, 0], [0, -90, 0], [0, 0, 0], [180, 0, 0]]),
  "equiangular-cubemap": facesAt([[-90, 0, 0], [0, 0, 0], [90, 0, 0], [0, -90, 90], [180, 0, -90], [0, 90, 90]]),
};

/** @param {{ projection: string }} canvas */
export const isCube = ({ projection }) => projection in FACES;

/** @param {Canvas} canvas */
function cubeLayout({ projection, width, height }) {
  const even = projection !== "cubemap";
  const margins = even ? 2 * EAC_MARGIN : 0;
  return { even, faces: FACES[projection], across: (width - margins) / 3, down: height / 2 - margins };
}

/** @param {Canvas} canvas @param {number} x @param {number} y from the middle */
function rayOnCube(canvas, x, y) {
  const { even, faces, across, down } = cubeLayout(canvas);
  const [column, row] = [clamp(Math.round(x / across), -1, 1), y < 0 ? -1 : 1];
  const [u, v] = [(2 * x) / across - 2 * column, (2 * y - (row * canvas.height) / 2) / down].map((part) =>
    even ? Math.tan(part * 45 * DEGREE) : part,
  );
  return leave(faces[column + (row < 0 ? 1 : 4)], towards(u, v, 1));
}

/** @param {Canvas} canvas @param {Ray} ray @returns {Point} from the middle */
function pointOnCube(canvas, ray) {
  const { even, faces, across, down } = cubeLayout(canvas);
  const nearness = faces.map((axes) => dot(axes[2], ray));
  const face = nearness.indexOf(Math.max(...nearness));
  const [x, y, z] = enter(faces[face], ray);
  const [u, v] = [x / z, y / z].map((part) => (even ? Math.atan(part) / (45 * DEGREE) : part));
  return [((face % 3) - 1 + u / 2) * across, ((face < 3 ? -1 : 1) * canvas.height) / 4 + (v * down) / 2];
}

/**
 * Of any projection but the ground's.
 * @param {Canvas} canvas
 * @param {Point} point
 * @returns {Ray}
 */
export function rayAt(canvas, point) {
  const [x, y] = [point[0] - canvas.width / 2, point[1] - canvas.height / 2];
  const [u, v] = [x / canvas.pixels_per_radian, y / canvas.pixels_per_radian];

  switch (canvas.projection) {
  case "equirectangular":
    return rayOf([u / DEGREE, -v / DEGREE]);
  case "cylindrical":
    return towards(Math.sin(u), v, Math.cos(u));
  case "rectilinear":
    return towards(u, v, 1);
  case "stereographic":
    return towards(u, v, 1 - (u * u + v * v) / 4);
  default:
    return rayOnCube(canvas, x, y);
  }
}

/**
 * The reverse.
 * @param {Canvas} canvas
 * @param {Ray} ray
 * @returns {Point | null} null if the crop does not show it
 */
export function pointOf(canvas, ray) {
  const { crop, width, height, pixels_per_radian: scale } = canvas;
  const [x, y, z] = ray;
  const level = Math.hypot(x, z);
  /** @param {number} u @param {number} v @param {number} unit in pixels @returns {Point | null} */
  const shown = (u, v, unit = scale) => {
    const [across, down] = [width / 2 + u * unit, height / 2 + v * unit];
    const near = (/** @type {number} */ at, /** @type {number} */ low, /** @type {number} */ high) =>
      at > low - 1e-3 && at < high + 1e-3;
    return near(across, crop.left, crop.right) && near(down, crop.top, crop.bottom) ? [across, down] : null;
  };

  switch (canvas.projection) {
  case "equirectangular": {
    const v = Math.atan2(y, level); // a canvas of more than 180 degrees carries on over the poles
    return shown(Math.atan2(x, z), v) || shown(Math.atan2(-x, -z), (v < 0 ? -Math.PI : Math.PI) - v);
  }
  case "cylindrical":
    return shown(Math.atan2(x, z), y / level);
  case "rectilinear":
    return z > 0 ? shown(x / z, y / z) : null;
  case "stereographic":
    return shown((2 * x) / (1 + z), (2 * y) / (1 + z));
  default:
    return shown(...pointOnCube(canvas, ray), 1);
  }
}

/** @param {{ projection: string, width: number, height: number, hfov: number }} view @returns {Canvas} */
export function canvasOf({ projection, width, height, hfov }) {
  const half = (isCube({ projection }) ? 135 : hfov / 2) * DEGREE;
  const units = { rectilinear: Math.tan(half), stereographic: 2 * Math.tan(half / 2) }[projection] || half;
  const crop = { left: 0, right: width, top: 0, bottom: height };
  return { projection, width, height, crop, pixels_per_radian: width / 2 / units };
}

/**
 * The yaw and pitch at which a view's own ray `own` looks along `target`, or as near as a level horizon allows.
 * @param {Pose} pose as it is now
 * @param {Ray} own
 * @param {Ray} target
 * @returns {Direction}
 */
export function aimToShow({ pitch, roll }, own, target) {
  const [x, y, z] = leave(axesOf({ yaw: 0, pitch: 0, roll }), own);
  const reach = Math.hypot(y, z) || 1;
  const dip = Math.asin(clamp(target[1] / reach, -1, 1));
  const [near, far] = [dip, Math.PI - dip].map((each) => wrap((Math.atan2(y, z) - each) / DEGREE - pitch));
  const tilted = clamp(pitch + (Math.abs(near) <= Math.abs(far) ? near : far), -90, 90);
  const bearing = directionOf(leave(axesOf({ yaw: 0, pitch: tilted, roll: 0 }), [x, y, z]))[0];
  return [wrap(directionOf(target)[0] - bearing), tilted];
}
