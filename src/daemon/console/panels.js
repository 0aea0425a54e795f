// The tabs beside the panorama, and what this token may do.

import { find, part } from "./dom.js";

const tab = (/** @type {string} */ name) => find(`[name=panel][value=${name}]`, HTMLInputElement);

/** @type {(() => void)[]} */
const listeners = [];
let full = false;
let first = true;

/** @returns {string} "views", "adjust" or "privacy" */
export const openPanel = () => find("[name=panel]:checked", HTMLInputElement).value;

/** False with the view-only token. */
export const mayChange = () => full;

/** @param {() => void} listener also called when mayChange() changes */
export const onPanelChange = (listener) => listeners.push(listener);

function arrange() {
  part("#side").dataset.panel = openPanel();
  for (const listener of listeners) listener();
}

/** @param {string} name */
export function showPanel(name) {
  tab(name).checked = true;
  arrange();
}

/** @param {Rig} rig @param {boolean} hasViews */
export function offerPanels(rig, hasViews) {
  full = rig.access !== "view";
  document.body.classList.toggle("view-only", !full);
  part(".workbench").classList.toggle("with-views", hasViews);
  part("#views-tab").hidden = !hasViews;
  if (first && hasViews && openPanel() === "adjust") tab("views").checked = true;
  if (!hasViews && openPanel() === "views") tab("adjust").checked = true;
  first = false;
  arrange();
}

part("#tabs").addEventListener("change", arrange);
