// What may be a name on the offline page. Its patterns are Python's, and come with the page.

/**
 * As web/name_rule.py gives it.
 * @typedef {object} NameRule
 * @property {number} longest
 * @property {string} notKnown
 * @property {string} errorValue
 * @property {string} withExponent
 * @property {number} alwaysRounded
 */

/** Going through capitals folds such pairs as ß and ss. @param {string} name */
export const caseless = (name) => name.toUpperCase().toLowerCase();

/** Why this cannot be a name; empty if it can. @param {string} name @param {NameRule} rule */
export function faultOfName(name, rule) {
  if ([...name].length > rule.longest || /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]/u.test(name)) {
    return `A name is one line of at most ${rule.longest} characters.`;
  }
  if (isRoundedNumber(name, rule)) {
    return `${name} is a number that a spreadsheet has rounded. Type all its digits, as text.`;
  }
  if (name !== "Nan" && isPlaceholder(name, rule)) {
    return `'${name}' means "not known", so it is no name. Leave it empty, or add a number.`;
  }
  return "";
}

/** @param {string} name @param {NameRule} rule */
function isPlaceholder(name, rule) {
  const spaced = name.normalize("NFKC").replace(/[\s_-]+/g, " ");
  const text = caseless(spaced.trim()) || name;
  if (new RegExp(rule.errorValue, "u").test(text)) return true;
  return new RegExp(rule.notKnown, "u").test(text) && !/\p{Nd}/u.test(text);
}

/** @param {string} name @param {NameRule} rule */
function isRoundedNumber(name, rule) {
  const parts = new RegExp(rule.withExponent, "u").exec(name)?.groups;
  if (!parts) return false;
  const exponent = Number(parts.exponent);
  if (parts.mark === "e" && exponent < rule.alwaysRounded) return false;
  return (parts.decimals ?? "").length < exponent;
}
