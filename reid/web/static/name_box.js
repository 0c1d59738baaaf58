// The box in which a group is named. What is typed there outlasts changes from elsewhere.

import { make } from "./dom.js";
import { naming } from "./edits.js";
import { Away } from "./notice.js";

/** @import { Edit, Group } from "./types.js" */

export class NameBox {
  element = make("input", { className: "name", placeholder: "Add a name", autocomplete: "off" });
  /** @type {Group | null} */
  #shown = null;
  /** @type {Group | null} The group as it was when the typing began. The name is meant for that. */
  #typedFor = null;
  #sending = 0;

  /** @param {(edit: Edit) => Promise<Error | null>} send */
  constructor(send) {
    this.send = send;
    this.element.oninput = () => {
      this.#typedFor ??= this.#shown;
    };
    this.element.onblur = () => {
      // The box keeps its focus while another window is in front, and the name is not done yet.
      if (document.activeElement !== this.element) this.#save();
    };
    this.element.onkeydown = (event) => {
      if (event.key === "Escape") this.#typedFor = null;
      if (["Enter", "Escape"].includes(event.key) && !event.isComposing) this.element.blur();
    };
    this.element.addEventListener("leaving", () => this.#save());
  }

  /** @param {Group} group */
  show(group) {
    this.#shown = group;
    this.element.ariaLabel = `Name of Group ${group.number}`;
    this.#showName();
  }

  #showName() {
    const name = this.#shown?.name ?? "";
    if (!this.#typedFor && !this.#sending && this.element.value !== name) this.element.value = name;
  }

  async #save() {
    const [group, name] = [this.#typedFor, this.element.value.normalize().trim()];
    this.#typedFor = null;
    if (group && name !== group.name) {
      this.#sending += 1;
      const failure = await this.send(naming(group, name));
      this.#sending -= 1;
      if (failure instanceof Away) this.#typedFor ??= group; // Enter tries it again.
    }
    this.#showName();
  }
}

addEventListener("pagehide", () => document.activeElement?.dispatchEvent(new Event("leaving")));
