// Small helpers for building and updating pages. Text is always set as text, never as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`The page lacks #${id}.`);
  return /** @type {T} */ (element);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...Child} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== false && child != null));
}

/** @param {string} words @param {() => unknown} action */
export function button(words, action, className = "") {
  return make("button", { type: "button", className, onclick: action }, words);
}

/**
 * Give `parent` just these children. One that holds the focus is never moved, so it keeps that.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  /** @type {Element | null} */
  let next = null;
  for (const child of [...children].reverse()) {
    const isInPlace = child.parentNode === parent && child.nextElementSibling === next;
    if (!isInPlace && !child.contains(document.activeElement)) parent.insertBefore(child, next);
    next = child;
  }
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A page's place is kept in its address, so that Back and a reload return there. */
export const place = {
  read: () => new URLSearchParams(location.hash.slice(1)),

  /** @param {Record<string, string>} values Empty ones are left out. */
  write(values) {
    const kept = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
    history.replaceState(null, "", `#${kept}`);
  },
};

/**
 * A large window over the page. It is removed when it is closed.
 * @param {string} title
 * @param {...Child} children
 */
export function openDialog(title, ...children) {
  const dialog = make("dialog", { ariaLabel: title });
  const close = button("Close", () => dialog.close());
  const head = make("header", {}, make("h2", {}, title), close);
  dialog.append(head, make("div", { className: "inside" }, ...children));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
