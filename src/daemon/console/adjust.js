// Levelling, nudging, saving and reverting.

import { ask, explain, sleep } from "./api.js";
import { Dial } from "./dial.js";
import { find, offer, part, setText } from "./dom.js";
import { mayChange, onPanelChange } from "./panels.js";

const SPACING_MS = 100; // between changes, which keeps a drag within the daemon's limit

/** @param {string} unit @param {number} step @param {number} reach @returns {import("./dial.js").Scale} */
const around = (unit, step, reach) => ({ unit, step, span: (middle) => [middle - reach, middle + reach] });

const TILT = around("degrees", 1, 20);
const NUDGE = around("degrees", 1, 5);
const PLACE = around("metres", 0.1, 0.25);
/** @type {import("./dial.js").Scale} */
const HEADING = { unit: "degrees", step: 1, span: () => [-180, 180] };
/** @type {import("./dial.js").Scale} */
const DISTANCE = { unit: "metres", step: 0.2, span: () => [0, 2], inverse: true };

const camera = find("#camera", HTMLSelectElement);

/** @type {Adjustments | null} as the daemon last told them, but for the changes in `unanswered` */
let state = null;
/** @type {Map<string, number>} values that the daemon does not have yet, by their path as JSON */
const unanswered = new Map();
/** Requests are made one at a time, so that an old answer never follows a newer one. */
let queue = Promise.resolve();
let requestsQueued = 0;
let changeIsQueued = false;

/** @param {any} tree @param {string[]} path @returns {number} */
const valueAt = (tree, path) => path.reduce((branch, key) => branch[key], tree);

/** @param {Map<string, number>} values */
function patchOf(values) {
  const patch = Object.create(null); // without a prototype, since a camera may have any name
  for (const [path, value] of values) {
    /** @type {string[]} */
    const keys = JSON.parse(path);
    const last = String(keys.pop());
    keys.reduce((branch, key) => (branch[key] = branch[key] || Object.create(null)), patch)[last] = value;
  }
  return patch;
}

/** @param {() => Promise<Adjustments>} request */
function inTurn(request) {
  requestsQueued++;
  const turn = queue.then(async () => {
    try {
      state = await request();
    } finally {
      requestsQueued--;
      show();
    }
  });
  queue = turn.catch(() => {});
  return turn;
}

/** @param {() => Promise<Adjustments>} request */
function act(request) {
  const message = part("#adjust-error");
  inTurn(request).then(
    () => setText(message, ""),
    (error) => setText(message, explain(error)),
  );
  queue = queue.then(() => sleep(SPACING_MS)).then(() => {});
}

async function sendChanges() {
  const sent = new Map(unanswered);
  changeIsQueued = false;
  try {
    return await ask("PATCH", "adjustments", patchOf(sent));
  } finally {
    for (const [path, value] of sent) if (unanswered.get(path) === value) unanswered.delete(path);
  }
}

/** Changes that come while a plan is being built go together in the next request. */
function change(/** @type {string[]} */ path, /** @type {number} */ value) {
  unanswered.set(JSON.stringify(path), value);
  show();
  if (!changeIsQueued) act(sendChanges);
  changeIsQueued = true;
}

/** @param {string} group @param {string} label @param {import("./dial.js").Scale} scale @param {() => string[]} path */
function addDial(group, label, scale, path) {
  const dial = new Dial(`${group}-${path().pop()}`, label, scale, (value) => change(path(), value));
  part(`#${group}-dials`).append(dial.element);
  return { dial, path };
}

const ofRig = (/** @type {string} */ key) => () => ["panorama", "rotate", key];
const ofCamera = (/** @type {string} */ key) => () => ["cameras", camera.value, "pose", key];
const dials = [
  addDial("level", "Tilt", TILT, ofRig("pitch")),
  addDial("level", "Roll", TILT, ofRig("roll")),
  addDial("level", "Heading", HEADING, ofRig("yaw")),
  addDial("angle", "Yaw", NUDGE, ofCamera("yaw")),
  addDial("angle", "Pitch", NUDGE, ofCamera("pitch")),
  addDial("angle", "Roll", NUDGE, ofCamera("roll")),
  addDial("position", "Right, m", PLACE, ofCamera("x")),
  addDial("position", "Down, m", PLACE, ofCamera("y")),
  addDial("position", "Ahead, m", PLACE, ofCamera("z")),
  addDial("distance", "Metres", DISTANCE, () => ["panorama", "distance"]),
];

/** Not `disabled`, which would take the focus from whoever has just pressed it. */
function addButton(/** @type {string} */ selector, /** @type {() => Promise<Adjustments>} */ request) {
  const button = part(selector);
  button.addEventListener("click", () => button.getAttribute("aria-disabled") !== "true" && act(request));
  return (/** @type {boolean} */ enabled) => button.setAttribute("aria-disabled", String(!enabled));
}

const enableSave = addButton("#save", () => ask("POST", "adjustments/save"));
const enableRevert = addButton("#revert", () => ask("POST", "adjustments/revert"));
const enableReset = addButton("#reset", () => ask("PATCH", "adjustments", { panorama: null, cameras: null }));

function show() {
  if (!state) return;
  const { current, saved, configured, notices } = state;
  const fineness = Number(find("[name=step]:checked", HTMLInputElement).value);
  const unsaved = state.unsaved || unanswered.size > 0;
  const adjusted = JSON.stringify(current) !== JSON.stringify(configured);

  offer(camera, camera, Object.keys(current.cameras));
  for (const { dial, path } of dials) {
    const [now, kept, written] = [current, saved, configured].map((tree) => valueAt(tree, path()));
    const wanted = unanswered.get(JSON.stringify(path()));
    dial.show({ current: wanted === undefined ? now : wanted, saved: kept, configured: written }, fineness);
    dial.enable(mayChange());
  }
  part("#distance-hint").hidden = Object.values(current.cameras).some(({ pose }) => pose.x || pose.y || pose.z);
  setText(part("#saved-state"), unsaved ? "Not saved" : adjusted ? "Saved" : "As in the config");
  part("#saved-state").classList.toggle("changed", unsaved);
  part("#adjust-tab").classList.toggle("changed", unsaved);
  enableSave(unsaved || notices.length > 0);
  enableRevert(unsaved);
  enableReset(adjusted);
}

/**
 * Picks up changes that were made elsewhere, unless that means waiting for a plan.
 * @param {Rig} rig
 * @returns {Promise<string[]>} notices
 */
export async function refreshAdjustments(rig) {
  part("#distance-group").hidden = rig.canvas.projection === "ground";
  if (requestsQueued === 0) await inTurn(() => ask("GET", "adjustments"));
  return state ? state.notices : [];
}

/** How the rig is turned in the panorama on air. @returns {Pose} */
export const rigRotation = () => (state ? state.current.panorama.rotate : { yaw: 0, pitch: 0, roll: 0 });

part("#side").addEventListener("change", show);
onPanelChange(show);
