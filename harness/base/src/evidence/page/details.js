// What went wrong: the findings, and below them the screens, the crashes and each fixture's evidence.

/**
 * @param {Data} data
 * @param {Run | null} run
 * @param {Model} model
 */
function drawStory(data, run, model) {
  const [suite, ...name] = data.test.split("::");
  const verdict = byId("verdict", HTMLElement);
  verdict.classList.toggle("held", data.findings.every((it) => it.role !== "cause"));
  verdict.textContent = verdict.classList.contains("held") ? "Passed" : `Failed: ${data.verdict}`;
  byId("suite", HTMLElement).textContent = run?.place ?? suite;
  byId("test", HTMLElement).textContent = name.join("::");
  drawRun(run);
  byId("findings", HTMLElement).append(...data.findings.map((it, index) => drawFinding(it, index, model.findings[index].lane, run)));

  const fixtures = data.fixtures ?? [];
  const crashes = fixtures.flatMap((it) => (it.kind === "crash" && Array.isArray(it.bad) ? it.bad : []));
  /** @type {(panic: string) => boolean} */
  const isShown = (panic) => data.findings.some((it) => it.message.includes(panic.slice(panic.indexOf("\n") + 1)));
  const panics = (data.panics ?? []).filter((it) => !isShown(it));
  // insta prints each difference as a table, between two rules.
  const output = withoutColour(run?.output ?? "");
  const tables = output.split(/\n─+┴─+$/m).slice(0, -1).map((before) => before.split(/^─+┬─+\n/m));
  // One whose first rule is missing begins with the notice of that cut.
  const differences = tables.filter((parts) => parts.length > 1 || parts[0].startsWith("[harness: ")).map((parts) => parts[parts.length - 1]);
  const described = model.lanes.filter(laneFacts);
  byId("details", HTMLElement).append(
    ...differences.map((it) => panel("Difference from the snapshot", "− stored, + now", true, () => drawDifference(it))),
    ...crashes.map((it) => drawCrash(/** @type {BadState} */ (it))),
    ...data.screens.map(({ name, columns, text }) => panel(`Last screen of ${name}`, "", true, () => drawScreen(columns, text))),
    ...(data.lastLines ? [panel("The programs' last lines", "", data.screens.length === 0, () => html("pre", "", data.lastLines))] : []),
    ...(run?.output ? [panel("The test's output", "", false, () => html("pre", "", inColour(run.output)))] : []),
    ...(panics.length > 0 ? [panel("Other panics", "", true, () => drawValue(panics))] : []),
    ...(described.length > 0 ? [panel("What the lanes are", "", false, () => drawFields(described.map((it) => [it.name, laneFacts(it)])))] : []),
    ...fixtures.map(({ kind, verdict, findings, ...rest }) =>
      panel(`${rest.name ?? ""}`.startsWith(`${kind}`) ? `${rest.name}` : `${kind} ${rest.name ?? ""}`, `${verdict}`, false, () => drawValue(rest)),
    ),
    ...(isEmpty(data.records) ? [] : [panel("Records", "", false, () => drawValue(data.records))]),
    drawValue({ cleanup: data.cleanup, rerun: run?.rerun ?? null }),
  );
}

/**
 * Says when the test failed, and in which run.
 * @param {Run | null} run
 */
function drawRun(run) {
  const date = byId("date", HTMLElement);
  const minutes = (Date.now() - Date.parse(date.innerText.replace(" ", "T").replace(" UTC", "Z"))) / 60_000;
  const [size, unit] = minutes >= 2880 ? [1440, "day"] : minutes >= 120 ? [60, "hour"] : [1, "minute"];
  const age = minutes >= 1 ? `, ${count(Math.floor(minutes / size), unit)} ago` : "";
  const index = run?.index ? [" · ", Object.assign(html("a", "", "all failures"), { href: run.index })] : [];
  byId("when", HTMLElement).append(date, age, ...index, html("span", "", run?.name ?? ""));
  const stale = document.getElementById("stale");
  if (stale) byId("story", HTMLElement).prepend(stale);
}

/**
 * @param {Finding} finding
 * @param {number} index
 * @param {Lane | null} lane That of the process which it is about.
 * @param {Run | null} run
 * @returns {HTMLElement}
 */
function drawFinding({ at, role, code, place, message, notes }, index, lane, run) {
  const heading = { cause: index === 0 ? "First cause" : "Then", aside: "Also, though no failure", read: "Read by the test" }[role];
  const sources = [place, notes.find(([label]) => label === "from")?.[1]].flatMap((it) => run?.sources[it ?? ""] ?? []);
  /** @type {[string, string][]} */
  const which = lane && lane.name !== lane.source ? [["lane", [lane.name, lane.remark].filter(Boolean).join(": ")]] : [];
  const isCut = [message, ...notes.map(([, fact]) => fact)].some((text) => text.length > 2000 && text.endsWith("…"));
  const link = Object.assign(html("a", "", `at ${at.toFixed(3)} s`), { href: `#finding-${index + 1}` });
  const [headline, ...rest] = message.replace(/,? (as )?shown above,?/, "").split("\n");
  const words = headline.split(/`([^`\n]+)`/).map((piece, n) => (n % 2 === 1 ? html("code", "", piece) : piece));
  return html(
    "li",
    role !== "cause" ? "finding read" : index === 0 ? "finding first" : "finding",
    html("p", "about", html("b", "", `${index + 1}. ${heading}`), ...[place, code].flatMap((it) => (it ? [html("code", "", it)] : [])), link),
    html("p", "message", ...words),
    html("pre", "", rest.join("\n")),
    ...(which.length + notes.length > 0 ? [drawFields([...which, ...notes])] : []),
    ...(isCut ? [html("p", "notice", "This is cut short. The test's output has the whole of a panic's message.")] : []),
    ...sources.map(drawSource),
  );
}

/**
 * @param {Source} source
 * @returns {HTMLElement}
 */
function drawSource({ first, blamed, lines }) {
  const indent = Math.min(...lines.filter((line) => line.trim()).map((line) => line.search(/\S/)));
  const drawn = lines.map((line, n) =>
    html("div", first + n === blamed ? "blamed" : "", html("span", "", `${first + n} `), html("pre", "", line.slice(indent))),
  );
  return html("div", "source", ...drawn);
}

/**
 * Its contents are made when it is first opened.
 * @param {string} title
 * @param {string} remark
 * @param {boolean} isOpen
 * @param {() => Node} contents
 * @returns {HTMLElement}
 */
function panel(title, remark, isOpen, contents) {
  const drawn = html("details", "", html("summary", "", title, html("span", "", remark)));
  const fill = () => drawn.childElementCount === 1 && drawn.append(html("div", "", contents()));
  drawn.ontoggle = fill;
  drawn.open = isOpen;
  if (isOpen) fill();
  return drawn;
}

/**
 * @param {string} table
 * @returns {HTMLElement}
 */
function drawDifference(table) {
  // Each run of like lines is one element, since there may be many thousands.
  const runs = table.replace(/^.*?│/gm, "").concat("\n").match(/(?:\+[^\n]*\n)+|(?:-[^\n]*\n)+|(?:(?![+-])[^\n]*\n)+/g) ?? [];
  return html("div", "", ...runs.map((run) => html("pre", { "+": "added", "-": "removed" }[run[0]] ?? "", run)));
}

/** @typedef {{reason: string, crash: string, lost?: string[], before?: string[], after?: string[]}} BadState */

/**
 * @param {BadState} state
 * @returns {HTMLElement}
 */
function drawCrash({ reason, crash, lost = [], before = [], after = [] }) {
  /** @type {(step: string) => HTMLElement} */
  const line = (step) => html("li", step.endsWith("(made to fail)") ? "removed" : "", html("pre", "", step));
  const here = html("li", "crash", html("b", "", crash), ...lost.map((it) => html("pre", "", `loses ${it}`)));
  const earlier = before.length > 16 ? before.slice(0, -12) : [];
  const older = earlier.length > 0 ? [panel(`${earlier.length} earlier steps`, "", false, () => html("ol", "steps", ...earlier.map(line)))] : [];
  const steps = () => html("div", "", ...older, html("ol", "steps", ...before.slice(earlier.length).map(line), here, ...after.map(line)));
  return panel("The run around the crash", reason, true, steps);
}

/**
 * @param {Json} value
 * @returns {boolean}
 */
function isEmpty(value) {
  return value === null || (typeof value === "object" && Object.keys(value).length === 0);
}

/**
 * @param {[string, Json][]} fields
 * @returns {HTMLElement}
 */
function drawFields(fields) {
  const list = html("dl", "");
  for (const [name, value] of fields.filter(([, value]) => !isEmpty(value))) {
    list.append(html("dt", "", name), html("dd", "", drawValue(value)));
  }
  return list;
}

/**
 * @param {Json} value
 * @returns {HTMLElement}
 */
function drawValue(value) {
  if (value === null || typeof value !== "object") {
    const lines = `${value}`.split(/(?<=\n)/);
    return lines.length > 1 && lines.length <= 200 ? html("pre", "hanging", ...lines.map((line) => html("div", "", line))) : html("pre", "", `${value}`);
  }
  const all = Array.isArray(value) ? value : Object.entries(value);
  const more = all.length > 500 ? [html("p", "", `and ${all.length - 500} more, in evidence.json`)] : [];
  const shown = Array.isArray(value)
    ? html("ol", "", ...value.slice(0, 500).map((item) => html("li", "", drawValue(item))))
    : drawFields(Object.entries(value).slice(0, 500));
  return html("div", "", shown, ...more);
}
