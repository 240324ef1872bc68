// What the harness has written into the page, and the lanes and rows that are made of it.
// Times are seconds since the test began.

/**
 * @typedef {"other" | "start" | "ready" | "call" | "signal" | "fault" | "outage" | "partition" | "recovery" | "exit" | "death"} Topic
 * @typedef {null | boolean | number | string | Json[] | {[key: string]: Json}} Json
 *
 * @typedef {object} Finding
 * @property {number} at
 * @property {boolean} isCause It has failed the test, and is not one that the test has read.
 * @property {string | null} code
 * @property {string | null} place
 * @property {string} message
 * @property {[string, string][]} notes
 *
 * @typedef {object} LogFile With no `reads`, only its name says whose it is.
 * @property {string} file
 * @property {string | null} source
 * @property {number | null} instance
 * @property {boolean} isIncidental
 * @property {[feedsFromHere: number, at: number][] | null} reads
 * @property {boolean} isCut
 * @property {string} text
 *
 * @typedef {object} Data
 * @property {string} test
 * @property {number} ended
 * @property {Finding[]} findings
 * @property {[at: number, source: string, instance: number, start: number, topic: Topic, text: string][]} events
 * @property {number} dropped
 * @property {LogFile[]} logs
 * @property {{name: string, columns: number, text: string}[]} screens
 * @property {string} lastLines
 * @property {string | null} verdict
 * @property {string | null} cleanup
 * @property {string[] | null} panics
 * @property {Record<string, Json>[] | null} fixtures
 * @property {Json} records
 *
 * @typedef {{first: number, blamed: number, lines: string[]}} Source
 *
 * @typedef {object} Run What the runner has added, if it lived to.
 * @property {string} place
 * @property {string} rerun
 * @property {string} output
 * @property {Record<string, Source>} sources By a finding's place.
 *
 * @typedef {object} Lane
 * @property {number} index
 * @property {string} name
 * @property {boolean} isShown
 * @property {Row[]} events
 * @property {number[]} output When it printed.
 * @property {Span[]} spans
 *
 * @typedef {{from: number, to: number, kind: "life" | "outage" | "partition"}} Span
 *
 * @typedef {object} Row A line of the log.
 * @property {number} at
 * @property {Lane | null} lane
 * @property {"event" | "finding" | "stdout" | "stderr"} kind
 * @property {string} text
 * @property {Topic} [topic]
 * @property {boolean} [isUntimed]
 * @property {string} [searched] Its text without colours, in lower case, once a search has needed it.
 */

const MAX_LANES = 200;
const MAX_LINES = 400_000;

class Model {
  /** @type {Lane[]} */
  lanes = [];
  /** @type {Map<string, Lane>} */
  #lanesByKey = new Map();
  /** @type {Map<string, number>} */
  #namesakes = new Map();
  /** In order of time. @type {Row[]} */
  rows = [];
  /** Those of the findings, in their order. @type {Row[]} */
  findings;
  /** How many logs lack their start. */
  cutLogs = 0;

  /** @param {Data} data */
  constructor(data) {
    this.ended = data.ended;
    const lastOfStart = this.#addEvents(data.events);
    let [logsLeft, linesLeft] = [data.logs.length, MAX_LINES];
    for (const log of data.logs) {
      linesLeft -= this.#addLog(log, Math.floor(linesLeft / logsLeft--), lastOfStart);
    }
    this.findings = data.findings.map(({ at, message }) => ({ at, lane: null, kind: "finding", text: message }));
    this.rows.push(...this.findings);
    this.rows.sort((a, b) => a.at - b.at);
  }

  /**
   * @param {string} source
   * @param {number | string} instance
   * @returns {Lane}
   */
  #lane(source, instance) {
    const key = `${instance} ${source}`;
    let lane = this.#lanesByKey.get(key) ?? this.lanes[MAX_LANES];
    if (!lane) {
      const count = (this.#namesakes.get(source) ?? 0) + 1;
      const name = this.lanes.length === MAX_LANES ? "(the rest)" : count > 1 ? `${source} #${count}` : source;
      lane = { index: this.lanes.length, name, isShown: true, events: [], output: [], spans: [] };
      this.#namesakes.set(source, count);
      this.#lanesByKey.set(key, lane);
      this.lanes.push(lane);
    }
    return lane;
  }

  /**
   * @param {Data["events"]} events
   * @returns {Map<string, Row>} The last event of each start, by its number and its source.
   */
  #addEvents(events) {
    /** @type {Map<string, Span>} */
    const open = new Map();
    /** @type {Map<string, Span>} */
    const lives = new Map();
    /** @type {Map<string, Row>} */
    const lastOfStart = new Map();
    for (const [at, source, instance, start, topic, text] of events) {
      const lane = this.#lane(source, instance);
      /** @type {Row} */
      const row = { at, lane, kind: "event", topic, text };
      const [life, outage] = [`${lane.index} ${start}`, `${lane.index} outage`];
      const isOver = topic === "exit" || topic === "death";
      for (const key of isOver ? [life, outage] : topic === "recovery" ? [outage] : []) {
        const span = open.get(key);
        if (span) span.to = at;
        open.delete(key);
      }
      // A daemon has outlived the program that launched it.
      const launched = lives.get(life);
      if (launched && start > 0 && !open.has(life)) launched.to = at;
      const key = topic === "start" ? life : outage;
      if ((topic === "start" || topic === "outage" || topic === "partition") && !open.has(key)) {
        /** @type {Span} */
        const span = { from: at, to: this.ended, kind: topic === "start" ? "life" : topic };
        open.set(key, span);
        lane.spans.push(span);
        if (topic === "start") lives.set(life, span);
      }
      lastOfStart.set(`${start} ${source}`, row);
      lane.events.push(row);
      this.rows.push(row);
    }
    return lastOfStart;
  }

  /**
   * @param {LogFile} log
   * @param {number} limit
   * @param {Map<string, Row>} lastOfStart
   * @returns {number} How many lines it has added.
   */
  #addLog(log, limit, lastOfStart) {
    const [, start = "0", name = log.file, stream] = /^(\d+)-(.*)\.(\w+)$/s.exec(log.file) ?? [];
    const last = lastOfStart.get(`${Number(start)} ${name}`);
    const source = log.source ?? name;
    const lane = log.isIncidental
      ? this.#lane(`${source} (unlisted)`, "incidental")
      : log.instance === null ? (last?.lane ?? this.#lane(source, 0)) : this.#lane(source, log.instance);
    if (log.isIncidental) lane.isShown = false;
    const reads = log.reads ?? [[0, last?.at ?? this.ended]];
    const lines = log.text.split("\n");
    const kind = stream === "stdout" ? "stdout" : "stderr";
    const end = lines.length - Number(lines.at(-1) === "");
    const first = Math.max(0, end - limit);
    this.cutLogs += Number(log.isCut || first > 0);
    // A line has the time of the read that brought its end.
    for (let [index, read] = [first, 0]; index < end; index++) {
      while (read + 1 < reads.length && reads[read + 1][0] >= lines.length - 1 - index) read++;
      const at = reads[read]?.[1] ?? this.ended;
      if (log.reads && lane.output.at(-1) !== at) lane.output.push(at);
      this.rows.push({ at, lane, kind, text: lines[index], isUntimed: !log.reads });
    }
    return end - first;
  }
}
