// What the harness has written into the page, and the lanes and rows that are made of it.
// Times are seconds since the test began.

/**
 * @typedef {"other" | "start" | "ready" | "call" | "signal" | "fault" | "outage" | "recovery" | "exit" | "death"} Topic
 * @typedef {"fault" | "partition" | "outline" | "ok" | "failed" | "unknown" | "omitted"} SpanKind
 * @typedef {null | boolean | number | string | Json[] | {[key: string]: Json}} Json
 *
 * @typedef {object} Finding
 * @property {number} at
 * @property {"cause" | "aside" | "read"} role It has failed the test, it is an ending that has not, or the test has read it.
 * @property {number} process The `instance` of the process that it is about, or 0.
 * @property {string | null} code
 * @property {string | null} place
 * @property {string} message
 * @property {[string, string][]} notes
 *
 * @typedef {object} LogFile
 * @property {string} file
 * @property {string} source
 * @property {number} instance
 * @property {boolean} isIncidental
 * @property {[feedsFromHere: number, at: number][]} reads
 * @property {number} lost How many bytes the file lacks at its start.
 * @property {number} onlyInFile How many more the text lacks.
 * @property {string} text
 *
 * @typedef {{source: string, instance: number, remark: string, command: string, place: string, code: string}} LaneNote
 *
 * @typedef {object} Data
 * @property {string} test
 * @property {number} ended
 * @property {Finding[]} findings
 * @property {[at: number, source: string, instance: number, start: number, topic: Topic, text: string][]} events
 * @property {[from: number, to: number, lane: string, instance: number, kind: SpanKind, text: string, result: string, isMarked: boolean][]} spans
 * @property {LaneNote[]} lanes
 * @property {Record<string, number>} omitted How many events, logs and so on there was no room for.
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
 * @property {string} name
 * @property {string | null} index The address of the list of its failures.
 * @property {string} output
 * @property {Record<string, Source>} sources By a finding's place.
 *
 * @typedef {object} Lane
 * @property {number} index
 * @property {string} source
 * @property {number | string} instance
 * @property {string} name
 * @property {string} shortName
 * @property {string} remark
 * @property {string} command That of its first start, if it is a process's.
 * @property {LaneNote} [note]
 * @property {boolean} isShown
 * @property {Row[]} events
 * @property {number[]} output When it printed.
 * @property {Span[]} spans
 * @property {number} tracks How many of its spans lie one below the other.
 *
 * @typedef {object} Span
 * @property {number} from
 * @property {number} to
 * @property {SpanKind | "life"} kind
 * @property {string} text
 * @property {number} track
 * @property {boolean} [isMarked]
 * @property {Row} [row] An operation has one.
 *
 * @typedef {object} Row A line of the log.
 * @property {number} at
 * @property {Lane | null} lane
 * @property {"event" | "finding" | "operation" | "cut" | "stdout" | "stderr"} kind
 * @property {string} text
 * @property {Topic} [topic]
 * @property {Span} [span]
 * @property {string} [searched] Its text without colours, in lower case, once a search has needed it.
 */

const MAX_LANES = 200;
const MAX_TRACKS = 10;
const MAX_LINES = 400_000;

class Model {
  /** @type {Lane[]} */
  lanes = [];
  /** @type {Map<string, Lane>} */
  #lanesByKey = new Map();
  /** In order of time. @type {Row[]} */
  rows = [];
  /** Those of the findings, in their order. @type {Row[]} */
  findings;
  /** Those of the operations that a finding is about. @type {Row[]} */
  offenders;
  /** How many logs lack their start, and how many operations are left out. */
  cuts = { logs: 0, operations: 0 };

  /** @param {Data} data */
  constructor(data) {
    this.ended = data.ended;
    this.#addEvents(data.events);
    this.#addSpans(data.spans);
    let [logsLeft, linesLeft] = [data.logs.length, MAX_LINES];
    for (const log of data.logs) linesLeft -= this.#addLog(log, Math.floor(linesLeft / logsLeft--));
    for (const note of data.lanes) {
      const lane = this.#lane(note.source, note.instance);
      if (!lane.note) [lane.note, lane.command] = [note, note.command];
    }
    nameLanes(this.lanes);
    this.#arrange();
    this.findings = data.findings.map(({ at, message, process }) => {
      const lane = this.lanes.find((lane) => lane.command && lane.instance === process) ?? null;
      return { at, lane, kind: "finding", text: message };
    });
    this.rows.push(...this.findings);
    this.rows.sort((a, b) => a.at - b.at);
    this.offenders = this.rows.filter((row) => row.span?.isMarked);
  }

  /**
   * @param {string} given
   * @param {number | string} instance
   * @returns {Lane}
   */
  #lane(given, instance) {
    // Partitions are many and brief, so they share a lane.
    const source = instance === 0 && /^partition-\d+$/.test(given) ? "partition" : given;
    const key = `${instance} ${source}`;
    let lane = this.#lanesByKey.get(key) ?? this.lanes[MAX_LANES];
    if (!lane) {
      const texts = { source: this.lanes.length === MAX_LANES ? "(the rest)" : source, name: "", shortName: "", remark: "", command: "" };
      lane = { ...texts, index: 0, instance, isShown: true, events: [], output: [], spans: [], tracks: 1 };
      this.#lanesByKey.set(key, lane);
      this.lanes.push(lane);
    }
    return lane;
  }

  /** @param {Data["events"]} events */
  #addEvents(events) {
    /** @type {Map<string, Span>} */
    const lives = new Map();
    for (const [at, source, instance, start, topic, text] of events) {
      const lane = this.#lane(source, instance);
      const key = `${instance} ${start} ${source}`;
      const life = lives.get(key);
      const hasEnded = life !== undefined && life.to < this.ended;
      if (topic === "start" && (!life || hasEnded)) {
        /** @type {Span} */
        const span = { from: at, to: this.ended, kind: "life", text, track: 0 };
        lives.set(key, span);
        lane.spans.push(span);
        if (start > 0 && instance > 0) lane.command ||= text.slice(text.indexOf(": ") + 2);
      } else if (life && (hasEnded ? start > 0 : topic === "exit" || topic === "death")) {
        // An event after the exit is that of a daemon, which has outlived the program that launched it.
        life.to = at;
      }
      /** @type {Row} */
      const row = { at, lane, kind: "event", topic, text };
      lane.events.push(row);
      this.rows.push(row);
    }
  }

  /** @param {Data["spans"]} spans */
  #addSpans(spans) {
    /** @type {Set<Lane>} */
    const clients = new Set();
    for (const [from, end, source, instance, kind, what, result, isMarked] of spans) {
      if (kind === "omitted") continue;
      const [lane, text] = [this.#lane(source, instance), result ? `${what} → ${result}` : what];
      /** @type {Span} */
      const span = { from, to: Math.min(end, this.ended), kind, text, track: 0, isMarked };
      lane.spans.push(span);
      if (kind !== "ok" && kind !== "failed" && kind !== "unknown") continue;
      const time = end > this.ended ? "never ended" : `${(1000 * (end - from)).toFixed(3)} ms`;
      span.row = { at: from, lane, kind: "operation", text: `${text} (${kind}, ${time})`, span };
      this.rows.push(span.row);
      clients.add(lane);
    }
    for (const [from, to, , instance, kind, text] of spans) {
      if (kind !== "omitted") continue;
      for (const lane of clients) if (lane.instance === instance) lane.spans.push({ from, to, kind, text, track: 0 });
      this.rows.push({ at: from, lane: null, kind: "cut", text: `${text}, until ${to.toFixed(3)} s` });
      this.cuts.operations += parseInt(text);
    }
  }

  /** Puts a schedule's faults first, then the clients and the processes, and stacks the spans that overlap. */
  #arrange() {
    /** @type {(lane: Lane) => number} */
    const rank = ({ source, spans, command }) => (/^chaos(-\d+)?: /.test(source) ? 0 : spans.some((span) => span.row) ? 1 : command ? 2 : 3);
    this.lanes.sort((a, b) => rank(a) - rank(b) || (rank(a) === 1 ? a.name.localeCompare(b.name, "en", { numeric: true }) : 0));
    for (const [index, lane] of this.lanes.entries()) {
      /** When each track is free again. @type {number[]} */
      const ends = [];
      for (const span of lane.spans.sort((a, b) => a.from - b.from)) {
        if (span.kind === "life" || span.kind === "omitted") continue;
        const free = ends.findIndex((end) => end <= span.from);
        span.track = free >= 0 ? free : Math.min(ends.length, MAX_TRACKS - 1);
        ends[span.track] = span.to;
      }
      [lane.index, lane.tracks] = [index, Math.max(1, ends.length)];
    }
  }

  /**
   * @param {LogFile} log
   * @param {number} limit
   * @returns {number} How many lines it has added.
   */
  #addLog(log, limit) {
    const lane = log.isIncidental ? this.#lane(`${log.source} (unlisted)`, "incidental") : this.#lane(log.source, log.instance);
    if (log.isIncidental) lane.isShown = false;
    const lines = log.text.split("\n");
    const kind = log.file.endsWith(".stdout") ? "stdout" : "stderr";
    const end = lines.length - Number(lines.at(-1) === "");
    const first = Math.max(0, end - limit);
    const elsewhere = [log.onlyInFile > 0 && count(log.onlyInFile, "byte"), first > 0 && count(first, "line")].filter(Boolean);
    const missing = [
      log.lost > 0 && `the first ${count(log.lost, "byte")} were not kept`,
      elsewhere.length > 0 && `${elsewhere.join(" and ")} are only in logs/${log.file}`,
    ].filter(Boolean);
    // A line has the time of the read that brought its end.
    for (let [index, read] = [first, 0]; index < end; index++) {
      while (read + 1 < log.reads.length && log.reads[read + 1][0] >= lines.length - 1 - index) read++;
      const at = log.reads[read]?.[1] ?? this.ended;
      if (lane.output.at(-1) !== at) lane.output.push(at);
      if (index === first && missing.length > 0) this.rows.push({ at, lane, kind: "cut", text: `${kind} is cut here: ${missing.join(", and ")}` });
      this.rows.push({ at, lane, kind, text: lines[index] });
    }
    this.cuts.logs += Number(missing.length > 0);
    return end - first;
  }
}
