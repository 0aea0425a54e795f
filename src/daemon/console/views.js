// The chosen view, live; steering it; and each view's outline on the panorama.

import { repeat } from "./api.js";
import { find, isOnScreen, part, setText, showList } from "./dom.js";
import { Gestures, ZOOM_STEP } from "./gestures.js";
import { showLive } from "./live.js";
import { Overlay, addPainter, repaint } from "./overlay.js";
import { mayChange, onPanelChange, openPanel } from "./panels.js";
import { showPresets } from "./presets.js";
import { aimToShow, axesOf, canvasOf, clamp, directionOf, isCube, leave, rayAt } from "./projection.js";
import { allViews, moveView, onViewsChange, refreshViews, turnView } from "./steering.js";
import { overPanorama, panoramaGestures } from "./viewer.js";

const STEP = 1 / 9; // of the field, for a key or a button
const POLL_MS = { moving: 100, still: 400 };

const stage = part("#view-stage");
const picture = find("#view-picture", HTMLCanvasElement);

export const overView = new Overlay(stage);

/** @type {string | null} it stays if the view goes, so that nobody steers another by mistake */
let chosenName = null;

export const chosenView = () => allViews().find((view) => view.name === chosenName);

/** @param {(view: View) => void} steer */
function withChosen(steer) {
  const view = chosenView();
  if (view && mayChange()) steer(view);
}

/**
 * Brings what is under `from` to `to`.
 * @param {Point} from
 * @param {Point} to
 * @param {number} widen
 */
function carry(from, to, widen = 1) {
  const surface = overView.surface();

  withChosen((view) => {
    if (!surface) return;
    const [before, now] = [from, to].map((at) => surface.toCanvas(surface.fromWindow(at)));
    const hfov = clamp(view.hfov * widen, view.min_hfov, view.max_hfov);
    const held = leave(axesOf(view), rayAt(canvasOf(view), before));
    const [yaw, pitch] = aimToShow(view, rayAt(canvasOf({ ...view, hfov }), now), held);
    turnView(view, { yaw, pitch, hfov });
  });
}

/** @param {number} right @param {number} up @param {number} widen */
function step(right, up, widen) {
  withChosen((view) => {
    const turn = (isCube(view) ? 90 : Math.min(view.hfov, 90)) * STEP;
    turnView(view, { yaw: view.yaw + right * turn, pitch: view.pitch + up * turn, hfov: view.hfov * widen });
  });
}

/** @param {Ray | null} ray */
function lookAlong(ray) {
  if (!ray || openPanel() !== "views") return;
  const [yaw, pitch] = directionOf(ray);
  withChosen((view) => moveView(view.name, { yaw, pitch: clamp(pitch, view.min_pitch, view.max_pitch) }));
}

const home = () => withChosen(({ name }) => moveView(name, { home: true }));

/** @param {View} view @returns {import("./overlay.js").Outline} */
function outlineOf(view) {
  const { name, yaw, pitch, roll, hfov, projection, width, height } = view;
  const [canvas, axes] = [canvasOf(view), axesOf(view)];
  const corners = [[0, 0], [width, 0], [width, height], [0, height], [0, 0]];
  const curves = corners.slice(1).map(([x, y], i) => (/** @type {number} */ along) => {
    const [fromX, fromY] = corners[i];
    return leave(axes, rayAt(canvas, [fromX + (x - fromX) * along, fromY + (y - fromY) * along]));
  });

  return {
    name,
    look: name === chosenName ? "chosen-view" : "view",
    shape: [name, yaw, pitch, roll, hfov, projection, width, height],
    curves: isCube(view) ? [] : curves, // a cube sees everything
    centre: axes[2],
  };
}

/** @param {View} view */
function describe(view) {
  const degrees = (/** @type {number} */ angle) => `${Number(angle.toFixed(1)).toFixed(1).replace("-", "−")}°`;
  const facts = [`Yaw ${degrees(view.yaw)}`, `pitch ${degrees(view.pitch)}`];

  if (Math.abs(view.roll) >= 0.05) facts.push(`roll ${degrees(view.roll)}`);
  if (!isCube(view)) facts.push(`field ${degrees(view.hfov)}`);
  return facts.join(" · ");
}

function show() {
  const views = allViews();
  if (chosenName === null && views.length > 0) chosenName = views[0].name;
  const view = chosenView();

  part("#look").hidden = views.length === 0;
  showList(part("#view-names"), "view-name", views, (label, { name }) => {
    Object.assign(find("input", HTMLInputElement, label), { value: name, checked: name === chosenName });
    setText(part("span", label), name);
  });
  stage.hidden = part("#steering").hidden = !view;
  setText(part("#view-gone"), view ? "" : `The config no longer has the view "${chosenName}". Choose another.`);
  overView.lieOn(view ? canvasOf(view) : null, view);
  viewGestures.steers = mayChange();
  panoramaGestures.steers = mayChange() && Boolean(view) && openPanel() === "views";
  overPanorama.stage.classList.toggle("aims", panoramaGestures.steers);
  picture.tabIndex = mayChange() ? 0 : -1;
  picture.setAttribute("role", mayChange() ? "application" : "img");
  repaint();
  if (!view) return;

  const keys = mayChange() ? " Arrow keys steer it, plus and minus zoom, and Home goes home." : "";
  picture.setAttribute("aria-label", `The view ${view.name}.${keys}`);
  stage.style.aspectRatio = `${view.width} / ${view.height}`;
  setText(part("#view-angles"), describe(view));
  showPresets(view);
}

const viewGestures = new Gestures(picture, { drag: carry, zoom: carry, step, home, tap: (at) => overView.tap(at) });

picture.addEventListener("dblclick", ({ clientX, clientY }) => lookAlong(overView.rayUnder([clientX, clientY])));
overPanorama.onTap.push(lookAlong);
panoramaGestures.handlers.drag = (_from, to) => lookAlong(overPanorama.rayUnder(to));

for (const [id, right, up, widen] of /** @type {[string, number, number, number][]} */ ([
  ["left", -1, 0, 1], ["right", 1, 0, 1], ["up", 0, 1, 1], ["down", 0, -1, 1],
  ["in", 0, 0, 1 / ZOOM_STEP], ["out", 0, 0, ZOOM_STEP],
])) part(`#steer-${id}`).addEventListener("click", () => step(right, up, widen));
part("#steer-home").addEventListener("click", home);

part("#view-names").addEventListener("change", () => {
  chosenName = find("[name=view-name]:checked", HTMLInputElement).value;
  picture.width = 16; // which wipes the last view's picture
  show();
});
onViewsChange(show);
onPanelChange(show);

addPainter(() => {
  const panel = openPanel();
  const shown = allViews().filter(({ name }) => panel === "views" || (panel === "privacy" && name === chosenName));
  overPanorama.show(".views", shown.map(outlineOf));
});

showLive(stage, picture, () => {
  const view = chosenView();
  return view ? { query: { view: view.name }, period: 0 } : null;
});

// More often than the status, so that the outlines keep up with a tour or with another client.
repeat(async () => {
  const watched = openPanel() !== "adjust" && (isOnScreen(stage) || isOnScreen(overPanorama.stage));
  if (watched && allViews().length > 0) await refreshViews().catch(() => {}); // the next status says why
  return allViews().some((view) => view.moving) ? POLL_MS.moving : POLL_MS.still;
});
