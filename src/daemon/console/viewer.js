// The live panorama, or one of the debug views of it: flat, or as a sphere to look round in.

import { find, offer, part, setText } from "./dom.js";
import { Gestures } from "./gestures.js";
import { limitRate, showLive } from "./live.js";
import { Overlay } from "./overlay.js";
import { Sphere } from "./sphere.js";
import { isSteering } from "./steering.js";

const SLOW_PERIOD_MS = 250; // the debug views are painted on the CPU, and a view that is being steered goes first
const CAMERA_PREFIX = "camera:";

/** @type {Record<string, string>} */
const HINTS = {
  seams: "Where one camera hands over to the next.",
  tint: "Each camera's share in a colour of its own.",
  difference: "Overlaps are black where the cameras agree.",
};

const stage = part("#stage");
const flat = find("#flat", HTMLCanvasElement);
const round = find("#sphere", HTMLCanvasElement);
const view = find("#view", HTMLSelectElement);
const [showFlat, showSphere, guides] = ["#show-flat", "#show-sphere", "#guides"].map((selector) =>
  find(selector, HTMLInputElement),
);

export const overPanorama = new Overlay(stage);
export const panoramaGestures = new Gestures(flat, { tap: (at) => overPanorama.tap(at) });

/** @type {Sphere | null} */
let sphere = null;
/** @type {Canvas | null} */
let canvas = null;

/**
 * Lays the grid over the picture, which may not fill the stage.
 * @param {Canvas} of
 */
function placeGrid({ crop, height, projection }) {
  const [across, down] = [crop.right - crop.left, crop.bottom - crop.top];
  const scale = Math.min(stage.clientWidth / across, stage.clientHeight / down);
  const level = !projection.includes("cubemap") && projection !== "ground";
  const horizon = (12 * (height / 2 - crop.top)) / down; // in the grid's own units

  Object.assign(find("#grid", SVGElement).style, { width: `${across * scale}px`, height: `${down * scale}px` });
  find("#horizon", SVGElement).setAttribute("d", level ? `M0 ${horizon}h24` : "");
}

function arrange() {
  if (!canvas) return;
  if (showSphere.checked && !sphere) sphere = Sphere.on(round, overPanorama);
  if (showSphere.checked && !sphere) showSphere.dataset.lacks = "This browser has no WebGL";

  const lack = canvas.projection === "ground" ? "A ground view is flat" : showSphere.dataset.lacks;
  showSphere.disabled = Boolean(lack);
  part("#show-sphere + span").title = lack || "";
  if (lack) showFlat.checked = true;

  flat.hidden = showSphere.checked;
  round.hidden = !showSphere.checked;
  stage.classList.toggle("round", showSphere.checked);
  stage.classList.toggle("with-grid", guides.checked && showFlat.checked);
  placeGrid(canvas);
  if (sphere && showSphere.checked) sphere.show(flat, canvas, guides.checked);
  else overPanorama.lieOn(canvas.projection === "ground" ? null : canvas);

  const hint = showSphere.checked ? "Drag to look round; scroll or pinch to zoom." : "";
  setText(part("#view-hint"), HINTS[view.value] || hint || showSphere.dataset.lacks || "");
}

/** @returns {import("./live.js").Wanted} */
function chosenPicture() {
  const camera = view.value.startsWith(CAMERA_PREFIX) && view.value.slice(CAMERA_PREFIX.length);
  const period = view.value !== "panorama" || isSteering() ? SLOW_PERIOD_MS : 0;
  return { query: camera ? { view: "camera", camera } : { view: view.value }, period, whole: showSphere.checked };
}

/** @param {Rig} rig @param {Status} status */
export function showRig(rig, status) {
  canvas = rig.canvas;
  limitRate(status.panorama.target_fps);
  offer(view, part("#view-cameras"), status.cameras.map((camera) => camera.name), CAMERA_PREFIX);
  arrange();
}

part(".toolbar").addEventListener("change", arrange);
window.addEventListener("resize", arrange);

showLive(stage, flat, chosenPicture, () => showSphere.checked && arrange());
