// A view's presets and tours.

import { find, part, setText, showList } from "./dom.js";
import { mayChange } from "./panels.js";
import { wrap } from "./projection.js";
import { confirmThat } from "./prompts.js";
import { changePreset, moveView } from "./steering.js";

const SAME_DEGREES = 0.05;

const nameField = find("#preset-name", HTMLInputElement);

/** @type {View | null} */
let shown = null;

/** @param {View} view @param {Preset} preset */
const isAt = (view, preset) =>
  [wrap(view.yaw - preset.yaw), view.pitch - preset.pitch, view.hfov - preset.hfov].every(
    (difference) => Math.abs(difference) < SAME_DEGREES,
  );

/** @param {string} view @param {string} preset */
async function remove(view, preset) {
  if (!(await confirmThat(`Delete the preset "${preset}" of "${view}"?`, "Delete"))) return;
  if (await changePreset("DELETE", view, preset)) part("#presets-title").focus();
}

async function save() {
  const [view, name] = [shown, nameField.value.trim()];
  if (!view || !name) return;

  const taken = view.presets.some((preset) => preset.name === name && preset.source !== "config");
  if (taken && !(await confirmThat(`Replace the preset "${name}" with where "${view.name}" looks now?`, "Replace")))
    return;
  if ((await changePreset("PUT", view.name, name)) && nameField.value.trim() === name) nameField.value = "";
}

/** @param {View} view */
export function showPresets(view) {
  shown = view;
  showList(part("#presets"), "preset", view.presets, (item, preset) => {
    const [go, drop] = [".go", ".drop"].map((selector) => find(selector, HTMLButtonElement, item));

    setText(go, preset.name);
    go.disabled = !mayChange();
    go.onclick = () => moveView(view.name, { preset: preset.name });
    go.setAttribute("aria-current", String(isAt(view, preset)));
    drop.hidden = !mayChange() || preset.source === "config";
    drop.onclick = () => remove(view.name, preset.name);
    drop.setAttribute("aria-label", `Delete the preset ${preset.name}`);
  });
  showList(part("#tours"), "tour", view.tours, (item, { name }) => {
    const button = find("button", HTMLButtonElement, item);

    setText(button, name);
    button.disabled = !mayChange();
    button.onclick = () => moveView(view.name, { tour: view.tour === name ? null : name });
    button.setAttribute("aria-pressed", String(view.tour === name));
  });
  part("#presets-group").hidden = view.presets.length === 0 && !mayChange();
  part("#tours-group").hidden = view.tours.length === 0;
}

part("#new-preset").addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
