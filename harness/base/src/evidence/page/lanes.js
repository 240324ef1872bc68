// The timeline: a lane for each process and fixture. All of a lane's like marks are one path, so that
// thousands of events make few elements.

const LANE_HEIGHT = 30;
const MARGIN = 12;

/** Each is drawn from its middle. Those that come first get a caption first. @type {Record<Topic, string>} */
const SHAPES = {
  partition: "m-3 -4h1v8h-1zm5 0h1v8h-1z",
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

class Timeline {
  #plot = byId("plot", SVGSVGElement);
  #ruler = byId("axis", SVGSVGElement);
  #cursor = svg("line", { class: "cursor", y2: "100%" });
  #range = svg("rect", { class: "range", height: "100%" });
  #at = 0;
  #width = 0;
  #model;
  #axis;

  /**
   * @param {Model} model
   * @param {(at: number, row?: Row) => void} choose
   */
  constructor(model, choose) {
    this.#model = model;
    const moments = model.rows.filter((row) => row.kind === "event" || row.kind === "finding");
    this.#axis = new Axis(moments.map((row) => row.at), model.ended);
    this.#plot.style.height = `${Math.max(1, model.lanes.length) * LANE_HEIGHT}px`;
    this.#plot.setAttribute("aria-valuemax", String(model.ended));
    this.#drawLegend(new Set(moments.map((row) => row.topic)));
    for (const target of [this.#plot, this.#ruler]) this.#followPointer(target, choose);
    new ResizeObserver(() => this.#draw()).observe(byId("lanes", HTMLElement));
  }

  /**
   * @param {number} at
   * @param {string} words
   */
  showMoment(at, words) {
    this.#at = at;
    this.#plot.setAttribute("aria-valuenow", String(at));
    this.#plot.setAttribute("aria-valuetext", words);
    const place = this.#axis.place(at);
    if (place >= 0 && place <= 1) return this.#moveCursor();
    this.#axis.show(place - 0.5, place + 0.5);
    this.#draw();
  }

  /**
   * Zooms about the chosen moment. A factor of 0 shows all.
   * @param {number} factor
   */
  zoom(factor) {
    const [middle, half] = [this.#axis.place(this.#at), 0.5 / Math.max(factor, 1e-9)];
    this.#axis.show(middle - half, middle + half);
    this.#draw();
  }

  /** @type {(at: number) => number} */
  #x = (at) => MARGIN + this.#axis.place(at) * (this.#width - 2 * MARGIN);

  /**
   * A click chooses a moment, and a drag zooms.
   * @param {SVGSVGElement} target
   * @param {(at: number, row?: Row) => void} choose
   */
  #followPointer(target, choose) {
    /** @type {(x: number) => number} */
    const place = (x) => Math.min(1, Math.max(0, (x - MARGIN) / (this.#width - 2 * MARGIN)));
    /** @type {(event: PointerEvent) => number} */
    const xOf = (event) => event.clientX - this.#plot.getBoundingClientRect().left;
    target.onpointerdown = (down) => {
      const from = xOf(down);
      target.setPointerCapture(down.pointerId);
      target.onpointermove = (event) => {
        this.#range.setAttribute("x", String(Math.min(from, xOf(event))));
        this.#range.setAttribute("width", String(Math.abs(from - xOf(event))));
      };
      target.onlostpointercapture = () => {
        target.onpointermove = target.onpointerup = null;
        this.#range.removeAttribute("width");
      };
      target.onpointerup = (event) => {
        const to = xOf(event);
        if (Math.abs(to - from) > 5) {
          this.#axis.show(place(Math.min(from, to)), place(Math.max(from, to)));
          return this.#draw();
        }
        const lane = this.#model.lanes[Math.floor((event.clientY - this.#plot.getBoundingClientRect().top) / LANE_HEIGHT)];
        /** @type {(row: Row) => number} */
        const distance = (row) => Math.abs(this.#x(row.at) - to);
        const marks = target === this.#plot ? (lane?.events ?? []) : this.#model.findings;
        const [row] = marks.filter((row) => distance(row) <= 8).sort((a, b) => distance(a) - distance(b));
        choose(row?.at ?? this.#axis.moment(place(to)), row);
      };
    };
  }

  /** @param {Set<Topic | undefined>} used */
  #drawLegend(used) {
    /** @type {[Topic, string][]} */
    const names = [
      ["start", "start"], ["ready", "ready"], ["call", "call"], ["signal", "signal"], ["fault", "fault"], ["outage", "lasting fault"],
      ["partition", "partition"], ["recovery", "recovery"], ["exit", "exit"], ["death", "bad exit"],
    ];
    for (const [topic, name] of names.filter(([topic]) => used.has(topic))) {
      const icon = svg("svg", {});
      icon.append(svg("path", { class: `mark ${topic}`, d: `M7 6${SHAPES[topic]}` }));
      byId("legend", HTMLElement).append(html("li", "", icon, name));
    }
  }

  #moveCursor() {
    for (const end of ["x1", "x2"]) this.#cursor.setAttribute(end, String(this.#x(this.#at)));
  }

  #draw() {
    this.#width = this.#plot.getBoundingClientRect().width;
    const [under, ruler] = [new DocumentFragment(), new DocumentFragment()];
    for (const { from, to } of this.#axis.stretches.filter((it) => it.isSqueezed)) {
      const box = this.#box(from, to);
      under.append(svg("rect", { class: "quiet", ...box, height: "100%" }));
      ruler.append(svg("rect", { class: "quiet", ...box, height: "100%" }));
      const words = `${(to - from).toFixed(1)} s, squeezed`;
      if (box.width > 90) ruler.append(svg("text", { x: box.x + box.width / 2, y: 14, "text-anchor": "middle" }, words));
    }
    let free = -Infinity;
    for (const { at, label } of this.#axis.ticks(this.#width / 80)) {
      const x = this.#x(at);
      under.append(svg("line", { class: "grid", x1: x, x2: x, y2: "100%" }));
      if (x < free || x > this.#width - 24) continue;
      ruler.append(svg("text", { x, y: 30, "text-anchor": x < 30 ? "start" : "middle" }, label));
      free = x + 50;
    }
    /** @type {number[]} */
    const flags = [];
    for (const [index, { at }] of this.#model.findings.entries()) {
      let x = this.#x(at);
      under.append(svg("line", { class: "found", x1: x, x2: x, y2: "100%" }));
      const step = x > this.#width / 2 ? -4 : 4;
      if (x < 0 || x > this.#width || flags.length >= 9) continue;
      while (flags.some((other) => Math.abs(other - x) < 17)) x += step;
      flags.push(x);
      ruler.append(svg("circle", { class: "flag", cx: x, cy: 10, r: 8 }), svg("text", { class: "number", x, y: 14 }, `${index + 1}`));
    }
    this.#ruler.replaceChildren(ruler);
    this.#plot.replaceChildren(under, ...this.#model.lanes.map((lane) => this.#drawLane(lane)), this.#range, this.#cursor);
    this.#moveCursor();
  }

  /** @type {(from: number, to: number) => {x: number, width: number}} */
  #box = (from, to) => {
    const [left, right] = [from, to].map((at) => Math.min(this.#width, Math.max(0, this.#x(at))));
    return { x: left, width: right - left };
  };

  /**
   * @param {Lane} lane
   * @returns {SVGElement}
   */
  #drawLane(lane) {
    const group = svg("g", { "data-lane": lane.name });
    group.style.color = colourOf(lane);
    const y = lane.index * LANE_HEIGHT + 19;
    /** @type {(moments: number[], top: number, shape: string) => string} */
    const path = (moments, top, shape) => {
      const places = new Set(moments.map((at) => Math.round(this.#x(at))));
      return [...places].filter((x) => x >= 0 && x <= this.#width).map((x) => `M${x} ${top}${shape}`).join("");
    };
    /** @type {(isLife: boolean) => string} */
    const bars = (isLife) => {
      const boxes = lane.spans.filter((it) => (it.kind === "life") === isLife).map((it) => this.#box(it.from, it.to));
      return boxes.map(({ x, width }) => `M${x} ${y - 4}h${width}v8h${-width}z`).join("");
    };
    for (const { from, to } of lane.spans.filter((it) => it.kind === "partition")) {
      group.append(svg("rect", { class: "split", ...this.#box(from, to), height: "100%" }));
    }
    group.append(
      svg("path", { class: "life", d: bars(true) }),
      svg("path", { class: "down", d: bars(false) }),
      svg("path", { class: "lines", d: path(lane.output, y + 6, "v3") }),
    );
    /** @type {[number, number][]} */
    const taken = [];
    for (const [topic, shape] of Object.entries(SHAPES)) {
      const events = lane.events.filter((row) => row.topic === topic);
      if (events.length === 0) continue;
      group.insertBefore(svg("path", { class: `mark ${topic}`, d: path(events.map((row) => row.at), y, shape) }), group.querySelector(".mark"));
      const inView = events.filter((row) => this.#x(row.at) >= 0 && this.#x(row.at) <= this.#width);
      // A caption would only mislead among marks that are too many to tell apart.
      for (const { at, text } of inView.length > this.#width / 60 ? [] : inView) {
        const words = topic === "start" ? text.split(":")[0] : text.length > 32 ? `${text.slice(0, 31)}…` : text;
        const length = 6.2 * words.length + 8;
        const left = Math.min(this.#x(at) - 4, this.#width - length);
        if (taken.some(([from, to]) => left < to && from < left + length)) continue;
        taken.push([left, left + length]);
        group.append(svg("text", { class: "caption", x: left, y: y - 8 }, words));
      }
    }
    return group;
  }
}
