// A privacy mask's polygon, as src/lib/privacy/polygon.c has it: its edges are straight in yaw and pitch.

import { DEGREE, angleBetween, directionOf, rayOf, towards, wrap } from "./projection.js";

export const CORNERS = { least: 3, most: 128 };
const LONGEST_EDGE = 90; // degrees of yaw; the daemon refuses a longer one across the wrap

/** @typedef {{ from: Direction, turn: number, rise: number }} Edge */

/**
 * Each goes the short way round, but from 180 to -180 is a whole turn, unless the outline is crossing the wrap there.
 * @param {Direction[]} polygon
 * @returns {Edge[]}
 */
export function edgesOf(polygon) {
  const corner = (/** @type {number} */ i) => polygon[(i + polygon.length) % polygon.length];
  const written = (/** @type {number} */ i) => corner(i + 1)[0] - corner(i)[0];

  return polygon.map((from, i) => {
    const turn = written(i);
    const passes = [written(i - 1), written(i + 1)].every((next) => next * turn < 0 && Math.abs(next) < 360);
    const asWritten = Math.abs(turn) <= 180 || (Math.abs(turn) === 360 && !passes);
    return { from, turn: asWritten ? turn : wrap(turn), rise: corner(i + 1)[1] - from[1] };
  });
}

/** @param {Edge} edge @param {number} share from 0 to 1 @returns {Direction} */
export const along = ({ from, turn, rise }, share) => [wrap(from[0] + turn * share), from[1] + rise * share];

/** @param {Direction[]} polygon @returns {import("./overlay.js").Curve[]} */
export const curvesOf = (polygon) => edgesOf(polygon).map((edge) => (share) => rayOf(along(edge, share)));

/** @param {Direction[]} polygon */
export function centreOf(polygon) {
  const rays = withShortEdges(polygon).map(rayOf);
  const [x, y, z] = [0, 1, 2].map((i) => rays.reduce((sum, ray) => sum + ray[i], 0));
  return towards(x, y, z);
}

/**
 * An outline that goes right round holds the pole that it touches, or else the one on its smaller side.
 * @param {Edge[]} edges
 */
function windingAtZenith(edges) {
  const laps = Math.round(edges.reduce((sum, { turn }) => sum + turn, 0) / 360);
  const height = edges.reduce((sum, edge) => sum + edge.turn * Math.sin(along(edge, 0.5)[1] * DEGREE), 0);
  const [zenith, nadir] = [90, -90].map((pole) => edges.some(({ from }) => from[1] === pole));
  return (zenith === nadir ? height * laps > 0 : zenith) ? laps : 0;
}

/** @param {Direction[]} polygon @returns {(ray: Ray) => boolean} */
export function insideOf(polygon) {
  const edges = edgesOf(polygon);
  const atZenith = windingAtZenith(edges);

  return (ray) => {
    const [yaw, pitch] = directionOf(ray);
    let winding = atZenith;

    for (const { from, turn, rise } of edges) {
      const ahead = (yaw + 1e-8 - from[0]) * Math.sign(turn); // off any corner, so that no edge counts twice
      const share = (ahead - 360 * Math.floor(ahead / 360)) / Math.abs(turn);
      if (share < 1 && from[1] + rise * share > pitch) winding -= Math.sign(turn);
    }
    return winding !== 0;
  };
}

/** @param {Direction[]} polygon @param {Ray} ray @returns {number} the corner at which it starts */
export function nearestEdge(polygon, ray) {
  const steps = Array.from({ length: 64 }, (_, i) => (i + 0.5) / 64);
  const distances = curvesOf(polygon).map((curve) => Math.min(...steps.map((at) => angleBetween(curve(at), ray))));
  return distances.indexOf(Math.min(...distances));
}

/**
 * The same outline, with no edge that could go either way round.
 * @param {Direction[]} polygon
 */
export const withShortEdges = (polygon) =>
  edgesOf(polygon).flatMap((edge) => {
    const pieces = Math.max(Math.ceil(Math.abs(edge.turn) / LONGEST_EDGE), 1);
    return Array.from({ length: pieces }, (_, i) => along(edge, i / pieces));
  });
