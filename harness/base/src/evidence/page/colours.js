// Text with a terminal's colours. The harness has taken out every other escape sequence.

/** @typedef {{attributes: Set<number>, ink?: string, paper?: string}} Pen */

const COLOUR_SEQUENCE = /\x1b\[([\d;:]*)m/g;

/**
 * @param {string} text
 * @returns {string}
 */
function withoutColour(text) {
  return text.replace(COLOUR_SEQUENCE, "");
}

/**
 * @param {string} text
 * @returns {DocumentFragment}
 */
function inColour(text) {
  const all = new DocumentFragment();
  /** @type {Pen} */
  let pen = { attributes: new Set() };
  text.split(COLOUR_SEQUENCE).forEach((piece, index) => {
    if (index % 2 === 1) pen = changePen(pen, piece.replace(":2::", ":2:").split(/[;:]/).map(Number));
    else if (piece) all.append(written(piece, pen));
  });
  return all;
}

/**
 * @param {Pen} pen
 * @param {number[]} codes
 * @returns {Pen}
 */
function changePen(pen, codes) {
  const extended = () =>
    codes.shift() === 5 ? indexedColour(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3).join(" ")})`;
  for (let code; (code = codes.shift()) !== undefined; ) {
    const isInk = code < 40 || (code >= 90 && code < 100);
    if (code === 0) pen = { attributes: new Set() };
    else if (code < 10) pen.attributes.add(code);
    else if (code >= 22 && code < 30) (code === 22 ? [1, 2] : [code - 20]).forEach((it) => pen.attributes.delete(it));
    else if (code === 58) extended();
    else if ((code >= 30 && code < 50) || (code >= 90 && code < 108)) {
      const digit = code % 10;
      pen[isInk ? "ink" : "paper"] =
        digit === 9 ? undefined : digit === 8 ? extended() : indexedColour(digit + (code >= 90 ? 8 : 0));
    }
  }
  return pen;
}

/**
 * One of the 256: sixteen named ones, a cube of six levels a side, and greys.
 * @param {number} index
 * @returns {string}
 */
function indexedColour(index) {
  if (index < 16) return `var(--c${index})`;
  const steps = [36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6);
  const levels = steps.map((step) => (index >= 232 ? 8 + 10 * (index - 232) : step && 55 + 40 * step));
  return `rgb(${levels.join(" ")})`;
}

/**
 * @param {string} text
 * @param {Pen} pen
 * @returns {HTMLElement}
 */
function written(text, { attributes, ink, paper }) {
  const span = html("span", paper ? "painted" : "", text);
  if (attributes.has(7)) [ink, paper] = [paper ?? "var(--paper)", ink ?? "var(--ink)"];
  if (ink ?? paper) span.style.color = ink ?? "var(--ink)";
  if (paper) span.style.backgroundColor = paper;
  if (attributes.has(1)) span.style.fontWeight = "bold";
  if (attributes.has(2) || attributes.has(8)) span.style.opacity = "0.6";
  if (attributes.has(3)) span.style.fontStyle = "italic";
  if (attributes.has(4) || attributes.has(9)) span.style.textDecoration = attributes.has(4) ? "underline" : "line-through";
  return span;
}
