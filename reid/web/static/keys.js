// Keys press buttons. A button lists its keys in `data-keys`, and shows one of them in a <kbd>.

import { byId } from "./dom.js";

const TYPED_INTO = "input:not([type=checkbox], [type=file]), select, textarea";
const DOUBLE_TAP_MS = 350;

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches(TYPED_INTO);
    if (isTyping || event.altKey || event.repeat || document.querySelector("dialog[open]")) return;
    const target = buttonFor(event);
    if (target) {
      event.preventDefault();
      target.click();
    }
  });
}

/** @param {KeyboardEvent} event */
function buttonFor(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    return key === "z" ? byId(event.shiftKey ? "redo" : "undo") : undefined;
  }
  const buttons = [...document.querySelectorAll("button")];
  return buttons.find((one) => one.dataset.keys?.split(" ").includes(key) && one.offsetParent);
}

let lastTap = Number.NEGATIVE_INFINITY;

/**
 * The second tap of a double one would decide on something that nobody has seen.
 * @param {MouseEvent} event
 */
export function isSecondTap(event) {
  const isTouch = event instanceof PointerEvent && event.pointerType === "touch";
  if (event.detail > 1 || (isTouch && event.timeStamp - lastTap < DOUBLE_TAP_MS)) return true;
  lastTap = event.timeStamp;
  return false;
}
