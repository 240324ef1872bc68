// One lane of the timeline. All of its like marks are one path, so that thousands make few elements.

/** The height of a lane with one track, and of each further track. */
const [LANE_HEIGHT, TRACK_HEIGHT] = [30, 22];

/** Each is drawn from its middle. Those that come first get a caption first. @type {Record<Topic, string>} */
const SHAPES = {
  outage: "m-3 -4h1v8h-1zm5 0h1v8h-1z",
  fault: "m-4 -4l8 8m0 -8l-8 8",
  death: "m-3.5 -3.5h7v7h-7z",
  signal: "m0 -4.5l4.5 4.5l-4.5 4.5l-4.5 -4.5z",
  recovery: "m0 -4l4 7h-8z",
  ready: "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0 -6 0",
  start: "m-3 -4l6 4l-6 4z",
  call: "m0 -5v10",
  other: "m-1 -1h2v2h-2z",
  exit: "m-2.5 -2.5h5v5h-5z",
};

/**
 * @param {Lane} lane
 * @returns {number}
 */
function heightOf(lane) {
  return LANE_HEIGHT + (lane.tracks - 1) * TRACK_HEIGHT;
}

/**
 * The class of a span's bar.
 * @param {Span} span
 * @returns {string}
 */
function lookOf({ kind, isMarked }) {
  return isMarked ? "offender" : ["fault", "partition", "outline"].includes(kind) ? "down" : kind;
}

class LaneDrawing {
  /** For each track, where it has captions. @type {[left: number, right: number][][]} */
  #taken = [];
  #lane;
  #top;
  #width;
  #x;
  group;

  /**
   * @param {Lane} lane
   * @param {number} top
   * @param {number} width
   * @param {(at: number) => number} x
   */
  constructor(lane, top, width, x) {
    this.#lane = lane;
    this.#top = top;
    this.#width = width;
    this.#x = x;
    this.group = svg("g", { "data-lane": lane.name });
    this.group.style.color = colourOf(lane);
    const spans = lane.spans.filter(({ from, to }) => x(to) >= 0 && x(from) <= width);
    this.#drawBars(spans);
    this.group.append(svg("path", { class: "lines", d: this.#path(lane.output, this.#y(0) + 6, "v3") }));
    // A caption would only mislead among things that are too many to tell apart.
    const captioned = spans.filter((span) => span.kind !== "life" && span.kind !== "omitted");
    const [offenders, rest] = [captioned.filter((span) => span.isMarked), captioned.filter((span) => !span.isMarked)];
    for (const span of [...offenders.reverse(), ...(rest.length > (lane.tracks * width) / 40 ? [] : rest)]) {
      this.#caption(span.text, Math.max(0, x(span.from)), span.track, span.isMarked ? "caption marked" : "caption");
    }
    this.#drawMarks(captioned.length > 0);
  }

  /** @type {(track: number) => number} */
  #y = (track) => this.#top + 19 + track * TRACK_HEIGHT;

  /** @type {(moments: number[], top: number, shape: string) => string} */
  #path = (moments, top, shape) => {
    const places = new Set(moments.map((at) => Math.round(this.#x(at))));
    return [...places].filter((x) => x >= 0 && x <= this.#width).map((x) => `M${x} ${top}${shape}`).join("");
  };

  /** @param {Span[]} spans */
  #drawBars(spans) {
    for (const look of ["life", "omitted", "down", "ok", "failed", "unknown", "offender"]) {
      const [least, height] = look === "offender" ? [5, 10] : [look === "down" ? 3 : 1, 8];
      const bars = spans.filter((span) => lookOf(span) === look).map(({ from, to, track }) => {
        const [left, right] = [from, to].map((at) => Math.round(Math.min(this.#width, Math.max(0, this.#x(at)))));
        // The gap keeps one operation apart from the next.
        const width = Math.max(least, right - left - Number(look !== "life"));
        return `M${left} ${this.#y(track) - height / 2}h${width}v${height}h${-width}z`;
      });
      if (bars.length > 0) this.group.append(svg("path", { class: `span ${look}`, d: [...new Set(bars)].join("") }));
    }
  }

  /** @param {boolean} hasBars They say what the starts and ends of faults would. */
  #drawMarks(hasBars) {
    for (const [topic, shape] of Object.entries(SHAPES)) {
      const events = this.#lane.events.filter((row) => row.topic === topic);
      if (events.length === 0) continue;
      const marks = svg("path", { class: `mark ${topic}`, d: this.#path(events.map((row) => row.at), this.#y(0), shape) });
      this.group.insertBefore(marks, this.group.querySelector(".mark"));
      const inView = events.filter((row) => this.#x(row.at) >= 0 && this.#x(row.at) <= this.#width);
      if (inView.length > this.#width / 60 || (hasBars && (topic === "outage" || topic === "recovery"))) continue;
      for (const { at, text } of inView) this.#caption(topic === "start" ? text.split(":")[0] : text, this.#x(at) - 4, 0, "caption");
    }
  }

  /**
   * Adds one, if there is room.
   * @param {string} text
   * @param {number} x
   * @param {number} track
   * @param {string} classes
   */
  #caption(text, x, track, classes) {
    const letters = [...text];
    const words = letters.length > 40 ? `${letters.slice(0, 39).join("")}…` : text;
    const length = (classes === "caption" ? 6.2 : 7) * columnsOf(words) + 8;
    const taken = (this.#taken[track] ??= []);
    /** @type {(left: number) => boolean} */
    const isFree = (left) => taken.every(([from, to]) => left >= to || from >= left + length);
    // An offender's may also end at its bar.
    const places = (classes === "caption" ? [x] : [x, x - length]).map((left) => Math.max(0, Math.min(left, this.#width - length)));
    const left = places.find(isFree);
    if (left === undefined) return;
    taken.push([left, left + length]);
    this.group.append(svg("text", { class: classes, x: left, y: this.#y(track) - 8 }, words));
  }
}
