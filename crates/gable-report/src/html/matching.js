// What a search finds, and how well.

/**
 * gable numbers the names that look alike once they are short.
 * @param {string} search
 */
const tidied = (search) =>
  search
    .trim()
    .toLowerCase()
    .replace(/ #\d+$/, "");

/**
 * Shortening only leaves parts of a name out, so what is left occurs in the name in that order.
 * @param {string} short
 * @returns {(text: string) => boolean}
 */
function abbreviates(short) {
  const pieces = short.split("…");
  const parts = pieces.flatMap((piece) =>
    [...piece.matchAll(/\w+|\S/g)].map(({ 0: part, index }) => {
      if (!/\w/.test(part)) return new RegExp(`\\${part}`, "g");
      // Only a word beside a cut may be a part of one.
      const before = index > 0 ? "\\b" : "";
      const after = index + part.length < piece.length ? "\\b" : "";
      return new RegExp(before + part + after, "g");
    }),
  );
  return (text) => {
    let from = 0;
    return parts.every((part) => {
      part.lastIndex = from;
      const isFound = part.test(text);
      from = part.lastIndex;
      return isFound;
    });
  };
}

/**
 * Whether a text holds every word of a search, in any letter case, or is the name that the search
 * is short for.
 * @param {string} search
 * @returns {(text: string) => boolean}
 */
export function matcher(search) {
  const wanted = tidied(search);
  const words = wanted.split(/\s+/);
  const isShortFor = /[<(…]/.test(wanted) ? abbreviates(wanted) : undefined;
  return (text) => {
    const lower = text.toLowerCase();
    if (!isShortFor) return words.every((word) => lower.includes(word));
    return lower.includes(wanted) || isShortFor(lower);
  };
}

/**
 * How far a name is from a search: 0 if they are the same, and more for each looser kind of match.
 * @param {string} search
 * @param {string} name
 */
export function distance(search, name) {
  const wanted = tidied(search);
  const lower = name.toLowerCase();
  const plain = lower.replace(/^void /, "").replace(/(\(anonymous namespace\)|\w+)::/g, "");
  const kinds = [
    lower === wanted || plain === wanted,
    lower.startsWith(`${wanted} `) || plain.startsWith(`${wanted}(`),
    lower.startsWith(wanted) || plain.startsWith(wanted),
    ` ${lower} `.includes(` ${wanted} `),
    wanted.split("…").every((piece) => lower.includes(piece) || plain.includes(piece)),
    wanted.split(/\s+/).every((word) => lower.includes(word)),
    true,
  ];
  return kinds.indexOf(true);
}
