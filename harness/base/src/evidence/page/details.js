// What went wrong: the findings, and below them the screens, the crashes and each fixture's evidence.

/**
 * @param {Data} data
 * @param {Run | null} run
 */
function drawStory(data, run) {
  const [suite, ...name] = data.test.split("::");
  const verdict = byId("verdict", HTMLElement);
  verdict.classList.toggle("held", data.findings.every((it) => !it.isCause));
  verdict.textContent = verdict.classList.contains("held") ? "Passed" : `Failed: ${data.verdict}`;
  byId("suite", HTMLElement).textContent = run?.place ?? suite;
  byId("test", HTMLElement).textContent = name.join("::");
  byId("findings", HTMLElement).append(...data.findings.map((it, index) => drawFinding(it, index, run?.sources[it.place ?? ""])));

  const fixtures = data.fixtures ?? [];
  const crashes = fixtures.flatMap((it) => (it.kind === "crash" && Array.isArray(it.bad) ? it.bad : []));
  /** @type {(panic: string) => boolean} */
  const isShown = (panic) => data.findings.some((it) => it.message.includes(panic.slice(panic.indexOf("\n") + 1)));
  const panics = (data.panics ?? []).filter((it) => !isShown(it));
  // insta prints each difference as a table, between two rules.
  const differences = [...withoutColour(run?.output ?? "").matchAll(/^─+┬─+\n([^]*?)\n─+┴─+$/gm)].map(([, table]) => table);
  byId("details", HTMLElement).append(
    ...differences.map((it) => panel("Difference from the snapshot", "− stored, + now", true, () => drawDifference(it))),
    ...crashes.map((it) => drawCrash(/** @type {BadState} */ (it))),
    ...data.screens.map(({ name, columns, text }) => panel(`Last screen of ${name}`, "", true, () => drawScreen(columns, text))),
    ...(data.lastLines ? [panel("The programs' last lines", "", data.screens.length === 0, () => html("pre", "", data.lastLines))] : []),
    ...(run?.output ? [panel("The test's output", "", false, () => html("pre", "", inColour(run.output)))] : []),
    ...(panics.length > 0 ? [panel("Other panics", "", true, () => drawValue(panics))] : []),
    ...fixtures.map(({ kind, verdict, findings, ...rest }) =>
      panel(`${rest.name ?? ""}`.startsWith(`${kind}`) ? `${rest.name}` : `${kind} ${rest.name ?? ""}`, `${verdict}`, false, () => drawValue(rest)),
    ),
    ...(isEmpty(data.records) ? [] : [panel("Records", "", false, () => drawValue(data.records))]),
    drawValue({ cleanup: data.cleanup, rerun: run?.rerun ?? null }),
  );
}

/**
 * @param {Finding} finding
 * @param {number} index
 * @param {Source | undefined} source
 * @returns {HTMLElement}
 */
function drawFinding({ at, isCause, code, place, message, notes }, index, source) {
  const role = !isCause ? "Read by the test" : index === 0 ? "First cause" : "Then";
  const link = Object.assign(html("a", "", `at ${at.toFixed(3)} s`), { href: `#finding-${index + 1}` });
  const [headline, ...rest] = message.replace(/,? (as )?shown above,?/, "").split("\n");
  const words = headline.split(/`([^`\n]+)`/).map((piece, n) => (n % 2 === 1 ? html("code", "", piece) : piece));
  return html(
    "li",
    !isCause ? "finding read" : index === 0 ? "finding first" : "finding",
    html("p", "about", html("b", "", `${index + 1}. ${role}`), ...[place, code].flatMap((it) => (it ? [html("code", "", it)] : [])), link),
    html("p", "message", ...words),
    html("pre", "", rest.join("\n")),
    ...(notes.length > 0 ? [drawFields(notes)] : []),
    ...(source ? [drawSource(source)] : []),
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
 * @param {number} columns
 * @param {string} text
 * @returns {HTMLElement}
 */
function drawScreen(columns, text) {
  const screen = html("pre", "screen", inColour(text.replace(/ +$/gm, "").trimEnd()));
  screen.style.width = `${columns + 0.5}ch`;
  screen.style.fontSize = `clamp(9px, (100cqw - 18px) / ${0.61 * (columns + 0.5)}, 13px)`;
  const frame = html("div", "", screen);
  frame.style.containerType = "inline-size";
  return frame;
}

/**
 * @param {string} table
 * @returns {HTMLElement}
 */
function drawDifference(table) {
  const lines = table.split("\n").slice(0, 2000).map((line) => line.slice(line.indexOf("│") + 1));
  return html("div", "", ...lines.map((line) => html("pre", { "+": "added", "-": "removed" }[line[0]] ?? "", line || " ")));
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
  if (value === null || typeof value !== "object") return html("pre", "", `${value}`);
  const all = Array.isArray(value) ? value : Object.entries(value);
  const more = all.length > 500 ? [html("p", "", `and ${all.length - 500} more, in evidence.json`)] : [];
  const shown = Array.isArray(value)
    ? html("ol", "", ...value.slice(0, 500).map((item) => html("li", "", drawValue(item))))
    : drawFields(Object.entries(value).slice(0, 500));
  return html("div", "", shown, ...more);
}
