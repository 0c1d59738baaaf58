// Whether the offline page can take an edit, and its words. These mirror admission.py and
// wording.py in catalogue/.

import { counted } from "./dom.js";
import { caseless, faultOfName } from "./local_names.js";
import { titleOf } from "./words.js";

/** @import { CatalogueData, LocalState } from "./local_state.js" */
/** @import { Edit, Photo } from "./types.js" */

/**
 * @param {LocalState} state
 * @param {Edit} edit
 * @param {CatalogueData} data
 * @returns {string} Why it cannot be taken; empty if it can.
 */
export function refusalOf(state, edit, data) {
  return (
    changeSinceSeen(state, edit) ||
    faultOfName(edit.name ?? "", data.nameRule) ||
    otherBearer(state, edit) ||
    clashOf(state, edit, data.overlaps)
  );
}

/** @param {LocalState} state @param {Edit} edit */
function changeSinceSeen(state, edit) {
  for (const seen of [...edit.photos, ...(edit.along ?? [])]) {
    const photo = state.photos.get(seen.photo);
    if (photo?.group !== seen.group || photo.decided !== seen.decided) {
      return `Another tab has changed ${photo?.file} since it was shown.`;
    }
  }
  for (const seen of edit.groups) {
    const group = state.groups.get(seen.group);
    if (!group) return "One of these groups has been merged or dissolved since it was shown.";
    if (group.name !== seen.name) {
      return `Group ${group.number} has been renamed since it was shown.`;
    }
    if (seen.size !== null && seen.size !== group.size) {
      return `${titleOf(group)} has other photos than when it was shown.`;
    }
  }
  return "";
}

/** @param {LocalState} state @param {Edit} edit */
function otherBearer(state, { name, group, absorbs }) {
  if (!name) return "";
  const others = [...state.groups.values()].filter((one) => ![group, ...absorbs].includes(one.id));
  const bearer = others.find((other) => caseless(other.name) === caseless(name));
  const cure = "If they are one individual, merge them.";
  return bearer ? `Group ${bearer.number} is called ${bearer.name} already. ${cure}` : "";
}

/** @param {LocalState} state @param {Edit} edit @param {[number, number][]} overlaps */
function clashOf(state, edit, overlaps) {
  if (edit.group === null) return "";
  const photos = [
    ...edit.photos.flatMap((seen) => state.photos.get(seen.photo) ?? []),
    ...[edit.group, ...edit.absorbs].flatMap((id) => state.groups.get(id)?.photos ?? []),
  ];
  const tracks = Map.groupBy(photos, (photo) => photo.track);
  for (const [a, b] of overlaps) {
    for (const one of tracks.get(a) ?? []) {
      const other = tracks.get(b)?.find((photo) => shareAFrame(one, photo));
      if (other) {
        return `${one.trackTitle} and ${other.trackTitle} share a frame, so they are two individuals.`;
      }
    }
  }
  return "";
}

/** Unknown frames may be any. @param {Photo} one @param {Photo} other */
function shareAFrame({ frames: one }, { frames: other }) {
  return !one || !other || (one[0] <= other[1] && other[0] <= one[1]);
}

/** What an edit is about to do, as words that can follow "Undo". @param {LocalState} state @param {Edit} edit */
export function wordsFor(state, edit) {
  if (edit.group === null) return `take ${counted(edit.photos.length, "photo")} out of all groups`;
  const title = (/** @type {string} */ id) => {
    const group = state.groups.get(id);
    return group ? titleOf(group) : "a new individual";
  };
  const target = title(edit.group);
  const parts = [];
  if (edit.absorbs.length) parts.push(`merge ${edit.absorbs.map(title).join(", ")} into ${target}`);
  const own = [edit.group, ...edit.absorbs];
  const moved = edit.photos.filter((seen) => !own.includes(seen.group ?? ""));
  if (moved.length) parts.push(`move ${counted(moved.length, "photo")} to ${target}`);
  if (edit.along?.length) parts.push(`take ${counted(edit.along.length, "proposed photo")} along`);
  if (edit.name !== null) {
    parts.push(edit.name ? `give ${target} the name ${edit.name}` : `clear the name ${target}`);
  }
  const confirmed = edit.photos.filter((seen) => own.includes(seen.group ?? "") && !seen.decided);
  const confirming = `confirm ${counted(confirmed.length, "photo")}`;
  if (confirmed.length) parts.push(parts.length ? confirming : `${confirming} in ${target}`);
  return parts.join(", and ") || `leave ${target} as it is`;
}
