// Text with a terminal's colours. The harness has taken out every other escape sequence.

/**
 * @typedef {number[]} Rgb
 * @typedef {{rgb: Rgb, index?: number}} Colour The first sixteen have their `index`.
 * @typedef {{attributes: Set<number>, ink?: Colour, paper?: Colour}} Pen
 */

const COLOUR_SEQUENCE = /\x1b\[([\d;:]*)m/g;

/** The first sixteen colours, as in a terminal. On the page's own ground they are `--c0` and so on. */
const PALETTE = "000000 e5484d 23b568 d9b420 3b7ddd bc4fc4 1fa9c4 e5e5e5 777777 ff7074 4fe08f f5e15a 6fa8ff e283ea 56d4ea ffffff"
  .split(" ")
  .map((hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16)));
/** `--paper`, in the light theme and in the dark one. */
const PAPERS = [[255, 255, 255], [24, 28, 35]];
const LEAST_CONTRAST = 4.6;
/** Black and white stand out equally on a ground with this much light. */
const MIDDLE_LIGHT = 0.23;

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
    if (index % 2 === 1) pen = changePen(pen, piece);
    else if (piece) all.append(written(piece, pen, false));
  });
  return all;
}

/**
 * @param {Pen} before
 * @param {string} sequence Its numbers.
 * @returns {Pen}
 */
function changePen(before, sequence) {
  const codes = sequence.replace(":2::", ":2:").split(/[;:]/).map(Number);
  /** @type {() => Colour} */
  const extended = () =>
    codes.shift() === 5 ? indexedColour(codes.shift() ?? 0) : { rgb: [0, 1, 2].map(() => Math.min(255, codes.shift() ?? 0)) };
  let pen = { ...before, attributes: new Set(before.attributes) };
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
 * @returns {Colour}
 */
function indexedColour(index) {
  if (index < 16) return { rgb: PALETTE[index], index };
  const steps = [36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6);
  return { rgb: steps.map((step) => (index >= 232 ? Math.min(255, 8 + 10 * (index - 232)) : step && 55 + 40 * step)) };
}

/**
 * @param {Rgb} rgb
 * @returns {string}
 */
function css(rgb) {
  return `rgb(${rgb.join(" ")})`;
}

/**
 * The contrast of two colours is the ratio of these.
 * @param {Rgb} rgb
 * @returns {number}
 */
function light(rgb) {
  const [red, green, blue] = rgb.map((level) => ((level / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
}

/**
 * The `ink`, made as much lighter or darker as it takes to read it on that `paper`.
 * @param {Rgb} ink
 * @param {Rgb} paper
 * @returns {string}
 */
function readable(ink, paper) {
  const goal = light(paper) > MIDDLE_LIGHT ? 0 : 255;
  for (let share = 0; ; share += 0.05) {
    const mixed = ink.map((level) => Math.round(level + (goal - level) * Math.min(1, share)));
    const ratio = light(mixed) / light(paper);
    if (share >= 1 || Math.max(ratio, 1 / ratio) >= LEAST_CONTRAST) return css(mixed);
  }
}

/**
 * Where a program has chosen both of its colours, they stay. Otherwise the text is made readable.
 * @param {string} text
 * @param {Pen} pen
 * @param {boolean} isOnScreen
 * @returns {HTMLElement}
 */
function written(text, { attributes, ink, paper }, isOnScreen) {
  const span = html("span", "", text);
  const [isInverse, isDim] = [attributes.has(7), attributes.has(2)];
  if (isOnScreen || paper || isInverse) {
    const isOnLight = paper && light(paper.rgb) > MIDDLE_LIGHT;
    const usual = [ink?.rgb ?? PALETTE[isDim ? 8 : isOnLight ? 0 : 7], paper?.rgb ?? PALETTE[0]];
    const [front, back] = isInverse ? usual.reverse() : usual;
    span.style.color = ink && paper ? css(front) : readable(front, back);
    if (paper || isInverse) span.style.backgroundColor = css(back);
  } else if (ink?.index !== undefined) span.style.color = `var(--c${ink.index})`;
  else if (ink) span.style.color = `light-dark(${PAPERS.map((ground) => readable(ink.rgb, ground))})`;
  else if (isDim || attributes.has(8)) span.style.color = "var(--faint)";
  if (attributes.has(1)) span.style.fontWeight = "bold";
  if (attributes.has(3)) span.style.fontStyle = "italic";
  if (attributes.has(4) || attributes.has(9)) span.style.textDecoration = attributes.has(4) ? "underline" : "line-through";
  return span;
}
