// A terminal's screen, as its grid of cells.

/**
 * Among the screen's colours, these numbers mark what a font must not decide. Any character but ASCII
 * is in a cell of its own. What comes before the top has scrolled off.
 */
const [CELL_END, NARROW_CELL, WIDE_CELL, CURSOR, TOP] = ["1000", "1001", "1002", "1003", "1004"];

/** @typedef {{text: string, width: number, pen: Pen, isCursor: boolean}} Cell */

/**
 * @param {number} columns
 * @param {string} text
 * @returns {HTMLElement}
 */
function drawScreen(columns, text) {
  const rows = gridOf(columns, text);
  /** @type {(cell: Cell) => boolean} */
  const isBlank = ({ text, pen, isCursor }) => text === " " && !isCursor && !pen.paper && pen.attributes.size === 0;
  while (rows.at(-1)?.every(isBlank)) rows.pop();
  const screen = html("pre", "screen", ...rows.map(drawCells));
  screen.style.width = `${columns}ch`;
  screen.style.fontSize = `clamp(9px, (100cqw - 18px) / ${0.61 * columns}, 13px)`;
  const frame = html("div", "", screen);
  frame.style.containerType = "inline-size";
  return frame;
}

/**
 * Wraps the lines as the terminal has.
 * @param {number} columns
 * @param {string} text
 * @returns {Cell[][]}
 */
function gridOf(columns, text) {
  /** @type {Cell[][]} */
  let rows = [[]];
  /** @type {Pen} */
  let pen = { attributes: new Set() };
  let [column, cellWidth, isCursor] = [0, 0, false];
  for (const [index, piece] of text.split(COLOUR_SEQUENCE).entries()) {
    if (index % 2 === 0) {
      // A hidden secret may have taken the end of a cell with it.
      const isOneCell = cellWidth > 0 && /^.[^\0-\x7f]*$/u.test(piece);
      for (const character of isOneCell ? [piece] : piece) {
        const width = isOneCell ? cellWidth : 1;
        if (character === "\n" || column + width > columns) [column] = [0, rows.push([])];
        if (character === "\n") continue;
        rows[rows.length - 1].push({ text: pen.attributes.has(8) ? " " : character, width, pen, isCursor });
        [column, isCursor] = [column + width, false];
      }
    } else if (piece === TOP) [rows, column] = [[[]], 0];
    else if (piece === CURSOR) isCursor = true;
    else if ([CELL_END, NARROW_CELL, WIDE_CELL].includes(piece)) cellWidth = Number(piece) - Number(CELL_END);
    else pen = changePen(pen, piece);
  }
  return rows;
}

/**
 * @param {Cell[]} cells
 * @returns {HTMLElement}
 */
function drawCells(cells) {
  const row = html("div", "");
  /** @type {(cell: Cell) => boolean} */
  const isAlone = ({ text, width, isCursor }) => isCursor || width > 1 || /[^ -~]/.test(text);
  for (let start = 0, end = 1; start < cells.length; start = end++) {
    const first = cells[start];
    while (!isAlone(first) && end < cells.length && !isAlone(cells[end]) && cells[end].pen === first.pen) end++;
    const span = written(cells.slice(start, end).map((cell) => cell.text).join(""), first.pen, true);
    span.style.width = `${first.width * (end - start)}ch`;
    span.classList.toggle("cell", isAlone(first));
    span.classList.toggle("cursor", first.isCursor);
    row.append(span);
  }
  return row;
}
