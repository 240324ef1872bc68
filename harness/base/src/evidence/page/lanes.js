// The timeline: its axis, and a lane for each process, fixture and client.

const MARGIN = 12;

class Timeline {
  #plot = byId("plot", SVGSVGElement);
  #ruler = byId("axis", SVGSVGElement);
  #cursor = svg("line", { class: "cursor", y2: "100%" });
  #range = svg("rect", { class: "range", height: "100%" });
  #at = 0;
  #width = 0;
  /** Where each lane begins, and where the last one ends. */
  #tops = [0];
  #model;
  #axis;

  /**
   * @param {Model} model
   * @param {(at: number, row?: Row) => void} choose
   */
  constructor(model, choose) {
    this.#model = model;
    const moments = model.rows.filter((row) => ["event", "finding", "operation"].includes(row.kind));
    this.#axis = new Axis(moments.map((row) => row.at), model.ended);
    for (const lane of model.lanes) this.#tops.push(this.#tops[lane.index] + heightOf(lane));
    this.#plot.style.height = `${Math.max(LANE_HEIGHT, this.#tops[model.lanes.length])}px`;
    this.#plot.setAttribute("aria-valuemax", String(model.ended));
    this.#drawLegend(new Set(moments.map((row) => row.topic)), new Set(model.lanes.flatMap((lane) => lane.spans.map(lookOf))));
    for (const target of [this.#plot, this.#ruler]) this.#followPointer(target, choose);
    this.#plot.onmousemove = (event) => {
      const span = this.#spanAt(event);
      byId("lanes", HTMLElement).title = span ? printable(`${span.text}\n${span.from.toFixed(3)} s to ${span.to.toFixed(3)} s`) : "";
    };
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

  /**
   * Zooms to these operations, and scrolls to the first of their lanes.
   * @param {Row[]} rows
   */
  showOperations(rows) {
    const places = rows.flatMap(({ at, span }) => [at, span?.to ?? at]).map((at) => this.#axis.place(at));
    const [from, to] = [places.reduce((a, b) => Math.min(a, b)), places.reduce((a, b) => Math.max(a, b))];
    this.#axis.show(from - 0.2 * (to - from), to + 0.2 * (to - from));
    this.#draw();
    const lanes = byId("lanes", HTMLElement);
    const indices = [...new Set(rows.map((row) => row.lane?.index ?? 0))];
    const [top, bottom] = [this.#tops[Math.min(...indices)], this.#tops[Math.max(...indices) + 1]];
    lanes.scrollTop = Math.min(top, bottom + this.#ruler.clientHeight - lanes.clientHeight);
  }

  /**
   * @param {MouseEvent} event
   * @returns {{lane: Lane | undefined, track: number}}
   */
  #trackAt(event) {
    const y = event.clientY - this.#plot.getBoundingClientRect().top;
    const index = this.#tops.findIndex((top) => top > y) - 1;
    return { lane: this.#model.lanes[index], track: Math.max(0, Math.floor((y - this.#tops[index] - 4) / TRACK_HEIGHT)) };
  }

  /**
   * @param {MouseEvent} event
   * @returns {Span | undefined}
   */
  #spanAt(event) {
    const [{ lane, track }, x] = [this.#trackAt(event), event.clientX - this.#plot.getBoundingClientRect().left];
    /** @type {(span: Span) => number} */
    const distance = ({ from, to }) => Math.max(0, this.#x(from) - x, x - this.#x(to));
    const near = lane?.spans.filter((span) => span.kind !== "life" && span.track === Math.min(track, lane.tracks - 1) && distance(span) <= 5);
    return near?.find((span) => span.isMarked) ?? near?.sort((a, b) => distance(a) - distance(b))[0];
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
        const { lane } = this.#trackAt(event);
        /** @type {(row: Row) => number} */
        const distance = (row) => Math.abs(this.#x(row.at) - to);
        const marks = target === this.#plot ? (lane?.events ?? []) : this.#model.findings;
        const operation = target === this.#plot ? this.#spanAt(event)?.row : undefined;
        const [row = operation] = marks.filter((row) => distance(row) <= 8).sort((a, b) => distance(a) - distance(b));
        choose(row?.at ?? this.#axis.moment(place(to)), row);
      };
    };
  }

  /**
   * @param {Set<Topic | undefined>} used
   * @param {Set<string>} looks
   */
  #drawLegend(used, looks) {
    /** @type {[Topic, string][]} */
    const names = [
      ["start", "start"], ["ready", "ready"], ["call", "call"], ["signal", "signal"], ["fault", "fault"],
      ["outage", "outage"], ["recovery", "recovery"], ["exit", "exit"], ["death", "bad exit"],
    ];
    for (const [topic, name] of names.filter(([topic]) => used.has(topic))) {
      const icon = svg("svg", {});
      icon.append(svg("path", { class: `mark ${topic}`, d: `M7 6${SHAPES[topic]}` }));
      byId("legend", HTMLElement).append(html("li", "", icon, name));
    }
    const bars = { down: "in force", ok: "ok", failed: "failed", unknown: "unknown", offender: "offending", omitted: "left out" };
    for (const [look, name] of Object.entries(bars).filter(([look]) => looks.has(look))) {
      const icon = svg("svg", {});
      icon.append(svg("path", { class: `span ${look}`, d: "M1 2h11v8h-11z" }));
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
    for (const { from, to, kind } of this.#model.lanes.flatMap((lane) => lane.spans)) {
      if (kind === "partition") under.append(svg("rect", { class: "split", ...this.#box(from, to), height: "100%" }));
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
    const lanes = this.#model.lanes.map((lane) => new LaneDrawing(lane, this.#tops[lane.index], this.#width, this.#x).group);
    this.#plot.replaceChildren(under, ...lanes, this.#range, this.#cursor);
    this.#moveCursor();
  }

  /** @type {(from: number, to: number) => {x: number, width: number}} */
  #box = (from, to) => {
    const [left, right] = [from, to].map((at) => Math.min(this.#width, Math.max(0, this.#x(at))));
    return { x: left, width: right - left };
  };
}
