// The streams and their sinks.

import { describeCopies } from "./copies.js";
import { fill, part, showList, showState } from "./dom.js";

/** @param {number} bytes */
function amount(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), units.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power > 1 ? 1 : 0)} ${units[power]}`;
}

/** @param {HTMLElement} row @param {Sink} sink */
function showSink(row, sink) {
  showState(part(".badge", row), sink.state);
  fill(row, {
    ".location": sink.location,
    ".viewers": sink.viewers,
    ".sent": amount(sink.bytes),
    ".drops": sink.drops,
    ".restarts": sink.restarts,
    ".error": sink.error,
  });
}

/** @param {HTMLElement} card @param {Stream} stream */
function showStream(card, stream) {
  const size = `${stream.width}×${stream.height}`;
  const [view, idle] = [stream.view && `view ${stream.view}`, stream.idle && "idle"];
  const facts = [view, size, stream.encoder, describeCopies(stream), `${stream.drops}\u00a0dropped`, idle];
  const error = stream.error || (stream.audio && stream.audio.error && `Audio: ${stream.audio.error}`);

  showState(part(".badge", card), stream.state);
  fill(card, { ".name": stream.name, ".format": facts.filter(Boolean).join(" · "), ".error": error });
  showList(part(".sinks", card), "sink", stream.sinks, showSink);
}

/** @param {Stream[]} streams */
export function showStreams(streams) {
  showList(part("#streams"), "stream", streams, showStream);
  part("#no-streams").hidden = streams.length > 0;
}
