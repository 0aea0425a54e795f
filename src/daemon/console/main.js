// Asks for the daemon's state once a second, and hands it to each part of the page.

import { refreshAdjustments } from "./adjust.js";
import { Refusal, ask, explain, hasToken, repeat, setToken } from "./api.js";
import { showCameras } from "./cameras.js";
import { describePaths } from "./copies.js";
import { fill, find, part, setText, showList, showState } from "./dom.js";
import { refreshMasks } from "./masks.js";
import { offerPanels } from "./panels.js";
import { addToPlots } from "./plots.js";
import { clearFailure } from "./prompts.js";
import { allViews, refreshViews } from "./steering.js";
import { showStreams } from "./streams.js";
import { showRig } from "./viewer.js";

const PERIOD_MS = 1000;

const page = part("#console");

/** @param {string[]} notices */
const showNotices = (notices) => showList(part("#notices"), "notice", notices, setText);

/** @param {number} ms */
function duration(ms) {
  const minutes = Math.floor(ms / 60000);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  return hours > 0 ? `${hours} h ${minutes % 60} min` : `${minutes} min`;
}

/** @param {Status} status @param {Rig} rig */
function showOverview(status, rig) {
  const { panorama, cameras } = status;
  const live = `${cameras.filter((camera) => camera.state === "live").length} of ${cameras.length}`;

  document.title = `${rig.name} · stitchd`;
  showState(part("#health"), status.health);
  part("#links").hidden = hasToken(); // a link cannot carry it
  fill(document, {
    "#rig-name": rig.name,
    "#summary": `${panorama.width}×${panorama.height} · ${panorama.fps.toFixed(1)} fps · ${live} cameras`,
    "#about": `stitchd ${status.version} on ${status.backend} (${status.device}), up ${duration(status.uptime_ms)}`,
    "#gpu-paths": describePaths(status.gpu_paths),
  });
}

async function refresh() {
  /** @type {Status} */
  const status = await ask("GET", "status");
  /** @type {Rig} */
  const rig = await ask("GET", "rig");
  const notices = (await refreshAdjustments(rig)).map((notice) => `stitchd ${notice}.`);

  await refreshViews();
  notices.push(...(await refreshMasks(rig)));
  if (status.reload_error) notices.push(`The last reload was refused: ${status.reload_error}`);
  if (status.fallback) notices.push(`After repeated GPU faults, stitchd fell back to "${status.fallback}".`);
  if (status.violations) notices.push("Checked mode has found a bad access. The log names it.");
  for (const { name } of status.cameras.filter((camera) => camera.refused))
    notices.push(`A frame of camera "${name}" failed the check before a launch. The log says why.`);
  if (page.classList.contains("stale")) clearFailure();
  page.hidden = false;
  page.classList.remove("stale");
  showNotices(notices);
  showOverview(status, rig);
  offerPanels(rig, allViews().length > 0);
  showRig(rig, status);
  showCameras(status.cameras);
  addToPlots(status);
  showStreams(status.streams);
}

async function signIn() {
  const form = part("#sign-in");
  const field = find("#token", HTMLInputElement);

  page.hidden = true;
  form.hidden = false;
  document.body.classList.remove("view-only");
  showNotices([]);
  showState(part("#health"), "locked");
  setText(part("#sign-in-error"), hasToken() ? "That is not the token." : "");
  field.focus();
  await new Promise((resolve) => {
    form.onsubmit = (event) => resolve(event.preventDefault());
  });
  setToken(field.value);
  field.value = "";
  form.hidden = true;
}

part("#sign-out").addEventListener("click", () => setToken("")); // so that the next request is refused

repeat(async () => {
  try {
    await refresh();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) {
      await signIn();
      return 0;
    }
    page.classList.add("stale");
    showState(part("#health"), "offline");
    showNotices([`${explain(error)}. Trying again.`]);
  }
  return PERIOD_MS;
});
