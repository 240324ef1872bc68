// The log: events and lines, filtered and searched. Only the rows in view are elements.

/** How much of a line is drawn in its row, and below the log. */
const [ROW_LENGTH, LINE_LENGTH] = [600, 1_000_000];

class Log {
  #view = byId("log", HTMLElement);
  #search = byId("search", HTMLInputElement);
  /** Those that pass the filters. @type {Row[]} */
  #rows = [];
  /** Where in those the matches are. @type {number[]} */
  #matches = [];
  #query = "";
  #index = -1;
  #at = 0;
  #rowHeight = 0;
  #model;
  #choose;

  /**
   * @param {Model} model
   * @param {(at: number, row?: Row) => void} choose
   */
  constructor(model, choose) {
    this.#model = model;
    this.#choose = choose;
    this.#listLanes();
    for (const id of ["only-matches", "show-event", "show-operation", "show-stdout", "show-stderr", "merged"]) {
      byId(id, HTMLInputElement).onchange = () => this.#filter();
    }
    this.#search.oninput = () => {
      this.#filter();
      if (!this.#matches.includes(this.#index)) this.stepMatch(1);
    };
    this.#view.onscroll = () => this.#draw();
    byId("operations", HTMLElement).hidden = !model.rows.some((row) => row.kind === "operation");
    const longest = Math.max(10, ...model.lanes.map((lane) => columnsOf(lane.shortName)));
    this.#view.style.setProperty("--name", `${longest}ch`);
    new ResizeObserver(() => this.#measure()).observe(this.#view);
    this.#measure();
  }

  /** A row has two lines where the log is narrow. */
  #measure() {
    const height = parseInt(getComputedStyle(this.#view).getPropertyValue("--row"));
    if (height === this.#rowHeight) return this.#draw();
    this.#rowHeight = height;
    this.#filter();
  }

  /**
   * Selects `row`, or else the last one up to that moment.
   * @param {number} at
   * @param {Row} [row]
   */
  showMoment(at, row) {
    this.#at = at;
    let index = row ? this.#rows.indexOf(row) : -1;
    if (index < 0) {
      index = this.#rows.reduce((best, it, n, all) => (it.at <= at && (best < 0 || it.at >= all[best].at) ? n : best), -1);
    }
    this.#index = this.#rows.length > 0 ? Math.max(0, index) : -1;
    const top = this.#index * this.#rowHeight - this.#view.scrollTop;
    if (top < 0 || top > this.#view.clientHeight - this.#rowHeight) {
      this.#view.scrollTop = this.#index * this.#rowHeight - 0.7 * this.#view.clientHeight;
    }
    const chosen = this.#rows[this.#index];
    const line = byId("line", HTMLElement);
    line.replaceChildren(...(chosen ? [this.#text(chosen, LINE_LENGTH)] : []));
    if (chosen?.text.length > LINE_LENGTH) line.prepend(html("b", "notice", `Only a part of ${count(chosen.text.length, "character")}; see logs/\n`));
    line.scrollTop = line.querySelector("mark")?.offsetTop ?? 0;
    const [all, number] = [this.#matches.length, this.#matches.indexOf(this.#index) + 1];
    byId("matches", HTMLOutputElement).value = !this.#query ? "" : number ? `${number} of ${all}` : `${all} found${this.#unsearched()}`;
    this.#draw();
  }

  /** @returns {string} Why a search that has found nothing may have missed something. */
  #unsearched() {
    if (this.#matches.length > 0) return "";
    const hidden = this.#model.rows.filter((row) => this.#isMatch(row)).length;
    return hidden > 0 ? `, and ${hidden} in what is not ticked` : byId("omitted", HTMLElement).textContent ? " in what the page has" : "";
  }

  /** @type {(row: Row) => boolean} */
  #isMatch = (row) => (row.searched ??= withoutColour(row.text).toLowerCase()).includes(this.#query);

  /** @param {number} rows */
  stepRow(rows) {
    this.#chooseIndex(Math.max(0, Math.min(this.#rows.length - 1, this.#index + rows)));
  }

  /** @param {1 | -1} direction */
  stepPage(direction) {
    this.stepRow(direction * Math.floor(this.#view.clientHeight / this.#rowHeight - 1));
  }

  /** @param {1 | -1} direction */
  stepMatch(direction) {
    const matches = direction > 0 ? this.#matches : [...this.#matches].reverse();
    this.#chooseIndex(matches.find((index) => (index - this.#index) * direction > 0) ?? matches[0]);
  }

  /** @param {number | undefined} index */
  #chooseIndex(index) {
    const row = this.#rows[index ?? -1];
    if (row) this.#choose(row.at, row);
  }

  #listLanes() {
    const all = /** @type {HTMLInputElement} */ (byId("all-lanes", HTMLElement).firstElementChild);
    const boxes = this.#model.lanes.map((lane) => {
      const box = Object.assign(html("input", ""), { type: "checkbox", checked: lane.isShown });
      const words = html("span", "", html("b", "", lane.shortName), html("small", "", lane.remark));
      const label = Object.assign(html("label", "", box, words), { title: printable(`${lane.name}\n${laneFacts(lane)}`) });
      box.ariaLabel = lane.name;
      label.style.height = `${heightOf(lane)}px`;
      label.style.color = colourOf(lane);
      byId("names", HTMLElement).append(label);
      return box;
    });
    const update = () => {
      this.#model.lanes.forEach((lane) => (lane.isShown = boxes[lane.index].checked));
      all.checked = boxes.every((box) => box.checked);
      all.indeterminate = !all.checked && boxes.some((box) => box.checked);
    };
    for (const box of [all, ...boxes]) {
      box.onchange = () => {
        if (box === all) boxes.forEach((it) => (it.checked = all.checked));
        update();
        this.#filter();
      };
    }
    update();
  }

  #filter() {
    /** @type {(id: string) => boolean} */
    const isOn = (id) => byId(id, HTMLInputElement).checked;
    const kinds = new Set(["event", "operation", "stdout", "stderr"].filter((kind) => isOn(`show-${kind}`))).add("cut");
    const [chosen, matches] = [this.#rows[this.#index], this.#isMatch];
    const query = (this.#query = this.#search.value.toLowerCase());
    const needsMatch = query !== "" && isOn("only-matches");
    /** @type {(row: Row) => boolean} */
    const isTicked = (row) => row.kind === "finding" || (kinds.has(row.kind) && row.lane?.isShown !== false);
    this.#rows = this.#model.rows.filter((row) => isTicked(row) && (!needsMatch || matches(row)));
    if (!isOn("merged")) this.#rows.sort((a, b) => (a.lane?.index ?? -1) - (b.lane?.index ?? -1));
    this.#matches = [];
    if (query) this.#rows.forEach((row, index) => matches(row) && this.#matches.push(index));
    byId("rows", HTMLElement).style.height = `${this.#rows.length * this.#rowHeight}px`;
    this.showMoment(this.#at, chosen);
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.#view.scrollTop / this.#rowHeight) - 10);
    const rows = this.#rows.slice(first, first + Math.ceil(this.#view.clientHeight / this.#rowHeight) + 20);
    byId("rows", HTMLElement).replaceChildren(...rows.map((row, n) => this.#drawRow(row, first + n)));
    this.#view.setAttribute("aria-activedescendant", `row-${this.#index}`);
  }

  /**
   * @param {Row} row
   * @param {number} index
   * @returns {HTMLElement}
   */
  #drawRow(row, index) {
    const name = html("span", "name", row.lane?.shortName ?? (row.kind === "finding" ? `finding ${this.#model.findings.indexOf(row) + 1}` : ""));
    name.style.color = colourOf(row.lane);
    const drawn = html(
      "div",
      `row ${row.kind === "finding" ? "finding-row" : row.kind} ${row.topic ?? (row.span ? lookOf(row.span) : "")}`,
      html("span", "time", row.at.toFixed(3)),
      name,
      html("span", "stream", row.kind.startsWith("std") ? row.kind.slice(3) : ""),
      html("span", "text", this.#text({ ...row, text: row.text.replaceAll("\n", " ") }, ROW_LENGTH)),
    );
    const [ariaPosInSet, ariaSetSize] = [`${index + 1}`, `${this.#rows.length}`];
    Object.assign(drawn, { id: `row-${index}`, role: "option", ariaSelected: `${index === this.#index}`, ariaPosInSet, ariaSetSize });
    drawn.style.top = `${index * this.#rowHeight}px`;
    drawn.onclick = () => getSelection()?.isCollapsed !== false && this.#chooseIndex(index);
    return drawn;
  }

  /**
   * At most `limit` characters. A line that matches has that marked, and in view, in place of its colours.
   * @param {Row} row
   * @param {number} limit
   * @returns {Node}
   */
  #text({ text, searched }, limit) {
    const found = this.#query ? (searched?.indexOf(this.#query) ?? -1) : -1;
    /** @type {(rest: string) => string} */
    const cut = (rest) => (rest.length > limit ? `${rest.slice(0, limit).replace(/\x1b[[\d;:]*$/, "")}…` : rest);
    if (found < 0) return inColour(cut(text));
    const [plain, end] = [withoutColour(text), found + this.#query.length];
    const room = limit === ROW_LENGTH ? 20 : limit / 2;
    const before = found > room ? `…${plain.slice(found - room, found)}` : plain.slice(0, found);
    return html("span", "", before, html("mark", "", plain.slice(found, end)), cut(plain.slice(end)));
  }
}
