// Privacy masks: the list of those on air, and the one that is being drawn or changed.

import { refreshAdjustments, rigRotation } from "./adjust.js";
import { Refusal, ask, explain, pathOf } from "./api.js";
import { Corners, showCorners } from "./corners.js";
import { fill, find, part, setText, showList } from "./dom.js";
import { addPainter, repaint } from "./overlay.js";
import { mayChange, onPanelChange, openPanel, showPanel } from "./panels.js";
import { CORNERS, centreOf, curvesOf, insideOf, withShortEdges } from "./polygon.js";
import { angleBetween, axesOf, directionOf, enter, leave, rayOf } from "./projection.js";
import { clearFailure, confirmThat, showFailure } from "./prompts.js";
import { recall, remember } from "./storage.js";
import { overPanorama } from "./viewer.js";
import { overView } from "./views.js";

const SAME_DEGREES = 0.01;

/**
 * @typedef {object} Draft
 * @property {Corners} corners
 * @property {Mask | null} original as it was when it was opened; null for a new one
 * @property {Pose} rotation of the rig, in the panorama whose angles the other two have
 */

const editor = find("#mask-editor", HTMLFormElement);
const nameField = find("#mask-name", HTMLInputElement);
const styleField = /** @type {RadioNodeList} */ (editor.elements.namedItem("mask-style"));

/** @type {Privacy} */
let onAir = { masks: [], error: null };
/** @type {Rig | null} */
let rig = null;
/** @type {Draft | null} */
let draft = null;
let saving = false;
let asked = 0; // so that a late answer never replaces a newer one

/** @param {string} name */
const drawnMask = (name) => onAir.masks.find((mask) => mask.source === "drawn" && mask.name === name);

/** A ground view's pixels are places, and a mask's corners are directions. */
const mayDraw = () => mayChange() && rig !== null && rig.canvas.projection !== "ground";

/** @param {{ style: string, polygon: Direction[] }} a @param {Mask} b */
function hidesAlike(a, b) {
  const [ours, theirs] = [a, b].map(({ polygon }) => withShortEdges(polygon).map(rayOf));
  const isNear = (/** @type {Ray} */ ray, /** @type {number} */ i) => angleBetween(ray, theirs[i]) < SAME_DEGREES;
  return a.style === b.style && ours.length === theirs.length && ours.every(isNear);
}

function isUnsaved() {
  if (!draft) return false;
  const { original, corners } = draft;
  if (!original) return corners.polygon.length > 0;
  const mask = { polygon: corners.polygon, style: styleField.value };
  return nameField.value.trim() !== original.name || !hidesAlike(mask, original);
}

/** A mask stays on its place in the scene when the rig is levelled, so a draft has to as well. */
function followRig() {
  if (!draft || JSON.stringify(draft.rotation) === JSON.stringify(rigRotation())) return;
  const [before, now] = [draft.rotation, rigRotation()].map(axesOf);
  const turned = (/** @type {Direction[]} */ polygon) =>
    polygon.map((corner) => directionOf(leave(now, enter(before, rayOf(corner)))));

  draft.corners.polygon = turned(draft.corners.polygon);
  draft.original = draft.original && { ...draft.original, polygon: turned(draft.original.polygon) };
  draft.rotation = rigRotation();
}

/** @param {string} method @param {string[]} path @param {object} [body] */
async function askForMasks(method, path, body) {
  const turn = ++asked;
  const answer = await ask(method, pathOf("privacy", ...path), body);

  if (turn !== asked && method === "GET") return;
  asked++;
  onAir = answer;
}

/** @param {{ name: string, style: string, polygon: Direction[], original: Mask | null, rotation: Pose }} from */
function open({ name, style, polygon, original, rotation }) {
  const corners = new Corners(polygon, show);

  nameField.value = name;
  styleField.value = style;
  draft = { corners, original, rotation };
  clearFailure("privacy");
  show();
}

/** @param {Mask | null} mask null for a new one */
function edit(mask) {
  let number = 1;
  while (onAir.masks.some(({ name }) => name === `mask-${number}`)) number++;

  const original = mask && { ...mask, polygon: withShortEdges(mask.polygon) };
  open({ name: `mask-${number}`, style: "solid", polygon: [], ...original, original, rotation: rigRotation() });
  part("#mask-title").focus({ preventScroll: true });
}

function close() {
  draft = null;
  show();
  part("#masks-title").focus({ preventScroll: true });
}

async function cancel() {
  const what = draft && draft.original ? `the changes to "${draft.original.name}"` : "the mask that you have drawn";
  if (saving || (isUnsaved() && !(await confirmThat(`Discard ${what}?`, "Discard")))) return;
  clearFailure("privacy");
  close();
}

/**
 * Asks before it overwrites what this page has not been editing.
 * @param {string} name
 * @param {Mask | null} original
 */
async function mayOverwrite(name, original) {
  const now = original && drawnMask(original.name);

  if (original && now && !hidesAlike(now, original)) {
    const question = `"${now.name}" has changed since you opened it. Replace it with yours?`;
    if (!(await confirmThat(question, "Replace"))) return false;
  }
  if (!drawnMask(name) || (original && original.name === name)) return true;
  return confirmThat(`There is already a mask called "${name}". Replace it, and uncover what it hides?`, "Replace");
}

/**
 * Under a new name the old mask goes last, so that nothing is uncovered meanwhile.
 * @param {Draft} saved
 */
async function store(saved) {
  const name = nameField.value.trim();
  const { margin, nearest } = saved.original || { margin: undefined, nearest: undefined };
  let failure = `The mask "${name}" was not saved`;

  try {
    if (rig) await refreshAdjustments(rig);
    await askForMasks("GET", []);
    followRig();
    if (!(await mayOverwrite(name, saved.original))) return;

    const polygon = withShortEdges(saved.corners.polygon);
    await askForMasks("PUT", [name], { polygon, style: styleField.value, margin, nearest });
    clearFailure("privacy");
    close();

    const old = saved.original && saved.original.name !== name && drawnMask(saved.original.name);
    failure = `"${name}" is saved, but is still there under its old name too`;
    if (old) await askForMasks("DELETE", [old.name]);
  } catch (error) {
    showFailure("privacy", `${failure}: ${explain(error)}.`);
  }
}

async function save() {
  const name = nameField.value.trim();
  if (!draft || saving) return;

  if (draft.corners.polygon.length < CORNERS.least) {
    showFailure("privacy", `A mask needs ${CORNERS.least} corners or more. Click or tap the picture to add them.`);
  } else if (/^\.{0,2}$|\//.test(name)) {
    showFailure("privacy", "The mask needs a name, which cannot be . or .. or have a /.");
  } else {
    const focused = document.activeElement; // a field loses the focus while it is disabled

    saving = true;
    show();
    await store(draft);
    saving = false;
    show();
    if (draft && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }
}

/** @param {string} name */
async function remove(name) {
  if (!(await confirmThat(`Delete the mask "${name}"? What it hides will be on air at once.`, "Delete"))) return;
  try {
    await askForMasks("DELETE", [name]);
    clearFailure("privacy");
    part("#masks-title").focus({ preventScroll: true });
  } catch (error) {
    const outcome = error instanceof Refusal ? "was not" : "may not have been";
    showFailure("privacy", `The mask "${name}" ${outcome} deleted: ${explain(error)}.`);
  }
  show();
}

/** @param {HTMLElement} row @param {Mask} mask */
function showMask(row, mask) {
  const drawn = mask.source === "drawn";
  const facts = [mask.style === "pixelate" ? "Pixelated" : "Solid", ...(drawn ? [] : ["in the config"])];
  const warning = mask.notice || (mask.cameras.length > 0 ? "" : "No camera sees it, so it hides nothing.");

  fill(row, { ".name": mask.name, ".facts": facts.join(" · "), ".warning": warning });
  Object.assign(part(".edit", row), { hidden: !drawn || !mayDraw(), onclick: () => edit(mask) });
  Object.assign(part(".drop", row), { hidden: !drawn || !mayChange(), onclick: () => remove(mask.name) });
  part(".edit", row).setAttribute("aria-label", `Edit the mask ${mask.name}`);
  part(".drop", row).setAttribute("aria-label", `Delete the mask ${mask.name}`);
}

/** The draft, while it is on screen. */
const openDraft = () => (mayDraw() && openPanel() === "privacy" ? draft : null);

function show() {
  if (!rig) return;
  const editing = openDraft() !== null;
  const unsaved = isUnsaved();

  followRig();
  showList(part("#masks"), "mask", onAir.masks, showMask);
  part("#mask-list").hidden = editing;
  part("#no-masks").hidden = onAir.masks.length > 0;
  part("#new-mask").hidden = !mayDraw();
  part("#ground-masks").hidden = !mayChange() || mayDraw();
  editor.hidden = !editing;
  find("#mask-fields", HTMLFieldSetElement).disabled = saving;
  part(".workbench").classList.toggle("drawing", editing);
  part("#privacy-tab").classList.toggle("changed", unsaved);
  repaint();
  if (!unsaved) remember("mask", "");
  if (!draft) return;

  const { original, rotation, corners } = draft;
  const state = unsaved || !original ? "Not saved" : drawnMask(original.name) ? "Unchanged" : "Deleted elsewhere";
  setText(part("#mask-title"), original ? "Edit mask" : "New mask");
  setText(part("#mask-state"), saving ? "Saving…" : state);
  part("#mask-state").classList.toggle("changed", unsaved);
  part("#remove-corner").setAttribute("aria-disabled", String(corners.polygon.length === 0));
  if (unsaved) {
    const [name, style] = [nameField.value, styleField.value];
    remember("mask", JSON.stringify({ name, style, polygon: corners.polygon, original, rotation }));
  }
}

/** @param {Rig} now @returns {Promise<string[]>} notices */
export async function refreshMasks(now) {
  if (!saving) await askForMasks("GET", []);
  if (!rig && recall("mask")) {
    open(JSON.parse(recall("mask")));
    showPanel("privacy");
  }
  rig = now;
  show();
  return onAir.error ? [`Nothing is shown, because the privacy masks cannot be applied: ${onAir.error}`] : [];
}

/** @param {Ray} ray */
function tap(ray) {
  if (!mayDraw() || openPanel() !== "privacy" || saving) return;
  const under = onAir.masks.find(({ source, polygon }) => source === "drawn" && insideOf(polygon)(ray));

  if (draft) draft.corners.addAt(ray);
  else if (under) edit(under);
}

addPainter(() => {
  const shown = openDraft();
  const edited = shown && shown.original && drawnMask(shown.original.name);
  /** @type {import("./overlay.js").Outline[]} */
  const outlines = (openPanel() === "privacy" ? onAir.masks : []).map((mask) => ({
    name: mask === edited ? "" : mask.name,
    look: mask === edited ? "old-mask" : `${mask.source}-mask`,
    shape: [mask === edited, mask.name, mask.polygon],
    curves: curvesOf(mask.polygon),
    centre: mask === edited ? null : centreOf(mask.polygon),
  }));

  if (shown) {
    const { polygon } = shown.corners;
    const contains = polygon.length >= CORNERS.least ? insideOf(polygon) : undefined;
    outlines.push({ name: "", look: "draft", shape: polygon, curves: curvesOf(polygon), centre: null, contains });
  }
  for (const overlay of [overPanorama, overView]) {
    overlay.show(".masks", outlines);
    showCorners(overlay, shown && !saving ? shown.corners : null);
  }
});

overPanorama.onTap.push(tap);
overView.onTap.push(tap);
onPanelChange(show);
editor.addEventListener("input", show);
editor.addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
part("#new-mask").addEventListener("click", () => edit(null));
part("#cancel-mask").addEventListener("click", cancel);
part("#add-corner").addEventListener("click", () => {
  if (draft) draft.corners.add(overView.surface() ? overView : overPanorama);
});
part("#remove-corner").addEventListener("click", () => draft && draft.corners.remove());
window.addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
