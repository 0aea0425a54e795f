// client.js USER PASSWORD PROFILE token|digest
// Finds a rig with npm's onvif, steers a profile, and prints what it learned as JSON.
"use strict";
const { promisify } = require("util");
const { Cam, Discovery } = require("onvif");

const [username, password, profileToken, login] = process.argv.slice(2);
const IN_VIEW = "http://www.onvif.org/ver10/tptz/PanTiltSpaces/TranslationSpaceFov";

async function find() {
  for (;;) {
    const found = await promisify(Discovery.probe)({ timeout: 300, resolve: false });
    if (found.length) return found.map((each) => each.probeMatches.probeMatch);
  }
}

async function main() {
  const found = await find();
  const { hostname, port } = new URL(found[0].XAddrs);
  const useWSSecurity = login === "token";
  const cam = new Cam({ hostname, port, username, password, useWSSecurity, autoconnect: false });
  const call = (name, ...rest) => promisify(cam[name]).call(cam, ...rest);
  const ptz = (name, options) => call(name, { profileToken, ...options });
  const position = async () => (await ptz("getStatus")).position;

  await call("connect");
  const result = {
    found,
    information: await call("getDeviceInformation"),
    encodings: cam.profiles.map((each) => [each.name, each.videoEncoderConfiguration.encoding]),
    stream: (await ptz("getStreamUri")).uri,
    snapshot: (await ptz("getSnapshotUri")).uri,
  };

  await ptz("absoluteMove", { x: -0.5, y: 0, zoom: 0.5 });
  await ptz("setPreset", { presetName: "west" });
  await ptz("relativeMove", { x: 1, y: 0, xyspace: IN_VIEW });
  result.centred = await position();
  await ptz("continuousMove", { x: 0, y: 0.5 });
  while ((await position()).y <= 0);
  await ptz("stop");
  await ptz("gotoPreset", { preset: (await ptz("getPresets")).west });
  console.log(JSON.stringify(result));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
