// The app's server, as a store.

import { Away } from "./notice.js";

/** @import { CatalogueStore, ReviewStore } from "./types.js" */

const POLL_MS = 1500;
const KEEPALIVE_CHARACTERS = 20_000; // A browser finishes a small request even if the page closes.

/** @param {string} address @param {RequestInit} [options] @returns {Promise<any>} */
async function request(address, options) {
  let response;
  let text;
  try {
    response = await fetch(address, options);
    text = await response.text();
  } catch {
    throw new Away();
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const reply = isJson ? JSON.parse(text) : {};
  if (!response.ok) {
    throw new Error(reply.error ?? `The app failed (${response.status}). Its terminal says why.`);
  }
  return reply;
}

/** @param {string} address @param {Record<string, string | number>} [values] */
export function get(address, values) {
  const pairs = Object.entries(values ?? {}).map(([name, value]) => [name, String(value)]);
  return request(values ? `${address}?${new URLSearchParams(pairs)}` : address);
}

/** @param {string} address @param {unknown} body A file, or anything that JSON can hold. */
export function post(address, body) {
  if (body instanceof Blob) return request(address, { method: "POST", body });
  const text = JSON.stringify(body);
  return request(address, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: text,
    keepalive: text.length < KEEPALIVE_CHARACTERS,
  });
}

/** @type {CatalogueStore & ReviewStore} */
export const server = {
  isOffline: false,
  state: () => get("api/state"),
  submit: async (event) => (await post("api/events", event)).words,
  watch(look) {
    setInterval(() => document.hidden || look(), POLL_MS);
  },
  addresses: (photo, size) => [`pictures/${photo}/${size}`],
  rings: async (a, b) => (await get("api/rings", { a, b })).rings,
  groups(query) {
    const unfolded = [...query.unfolded].map(([group, count]) => `${group}:${count}`).join();
    return get("api/groups", { ...query, unfolded });
  },
  tracking: () => get("api/tracks"),
  individual: (id, count) => get("api/individual", { id, count }),
  duplicates: async (id) => (await get("api/duplicates", { id })).candidates,
  questions: () => get("api/review"),
};
