// The card with which a catalogue of tracks opens: what was done to them, as it stands now.

import { byId, counted } from "./dom.js";
import { cameraOf, neighbours } from "./pieces.js";

/** @import { Pieces } from "./pieces.js" */

/** @param {Pieces} pieces @param {boolean} isEdited Whether this page has an edit that counts. */
export function showOverview(pieces, isEdited) {
  const { all, byGroup } = pieces;
  const tracks = new Set(all.map((piece) => piece.track)).size;
  const clips = new Set(all.flatMap((piece) => piece.track.clip || [])).size;
  const cameras = all.some((piece) => piece.track.camera) ? new Set(all.map(cameraOf)).size : 0;
  const cuts = all.flatMap((piece) => piece.cutAfter ?? []);
  const links = [...byGroup.values()].flatMap(neighbours);
  const crossing = links.filter(([a, b]) => cameraOf(a) !== cameraOf(b)).length;

  const words = [counted(tracks, "track")];
  if (clips) words.push(`in ${counted(clips, "clip")}`);
  if (cameras) words.push(`from ${counted(cameras, "camera")}`);
  words.push(`became ${counted(byGroup.size, "individual")},`);
  words.push(`with ${counted(cuts.length, "cut")} and ${counted(links.length, "link")}.`);
  if (links.length && (cameras || clips) > 1) {
    const count = crossing.toLocaleString("en");
    const verb = crossing === 1 ? "crosses" : "cross";
    words.push(
      `Of the links, ${count} ${verb} from one ${cameras ? "camera" : "clip"} to another.`,
    );
  }
  byId("overview").hidden = !tracks;
  byId("done").textContent = words.join(" ");
  byId("how-to-cut").hidden = !pieces.haveFrames;
  // These two are there only if the summary says something of them.
  document.getElementById("no-overlap")?.toggleAttribute("hidden", (cameras || clips) < 2);
  document.getElementById("outdated")?.toggleAttribute("hidden", !isEdited);
}
