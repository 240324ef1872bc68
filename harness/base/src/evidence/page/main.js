// Puts the page together, and keeps the timeline and the log at one moment.

document.addEventListener("DOMContentLoaded", () => {
  /** @type {Data} */
  const data = JSON.parse(byId("data", HTMLScriptElement).text);
  /** @type {Run | null} */
  const run = JSON.parse(document.getElementById("run")?.textContent ?? "null");
  const model = new Model(data);
  byId("page", HTMLElement).hidden = false;
  drawStory(data, run, model);
  byId("plain", HTMLElement).remove();
  const omitted = Object.entries({ ...data.omitted, operation: model.cuts.operations }).flatMap(([noun, number]) =>
    number > 0 ? [noun === "log" ? `the output of ${count(number, "earlier command")}` : count(number, noun)] : [],
  );
  if (model.cuts.logs > 0) omitted.push(`the start of ${count(model.cuts.logs, "log")}`);
  byId("omitted", HTMLElement).textContent = omitted.length > 0 ? `Left out: ${omitted.join(", ")}.` : "";

  /** @type {{at: number, row?: Row}} */
  let now = { at: 0 };
  /** @type {(at: number, row?: Row) => void} */
  const choose = (at, row) => {
    now = { at, row };
    timeline.showMoment(at, [`${at.toFixed(3)} s`, row?.lane?.name, row?.text.slice(0, 200)].filter(Boolean).join(", "));
    log.showMoment(at, row);
  };
  const [timeline, log] = [new Timeline(model, choose), new Log(model, choose)];

  /** @type {(row: Row | undefined) => void} */
  const chooseRow = (row) => row && choose(row.at, row);
  /** @type {(hash: string) => void} */
  const follow = (hash) => chooseRow(model.findings[Number(hash.replace("#finding-", "")) - 1]);
  /** @type {(direction: 1 | -1) => void} */
  const stepEvent = (direction) => {
    const events = model.rows.filter((row) => row.kind === "finding" || (["event", "operation"].includes(row.kind) && row.lane?.isShown));
    if (direction < 0) events.reverse();
    const index = now.row ? events.indexOf(now.row) : -1;
    chooseRow(index >= 0 ? events[index + 1] : events.find((row) => (row.at - now.at) * direction > 0));
  };

  const stepOffender = () => {
    const row = model.offenders[(model.offenders.findIndex((row) => row === now.row) + 1) % model.offenders.length];
    if (row) timeline.showOperations(model.offenders);
    chooseRow(row);
  };

  const search = byId("search", HTMLInputElement);
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowLeft: () => stepEvent(-1),
    ArrowRight: () => stepEvent(1),
    ArrowUp: () => log.stepRow(-1),
    ArrowDown: () => log.stepRow(1),
    PageUp: () => log.stepPage(-1),
    PageDown: () => log.stepPage(1),
    Home: () => log.stepRow(-Infinity),
    End: () => log.stepRow(Infinity),
    f: () => chooseRow(model.findings[(model.findings.findIndex((row) => row === now.row) + 1) % model.findings.length]),
    o: stepOffender,
    n: () => log.stepMatch(1),
    N: () => log.stepMatch(-1),
    "/": () => (search.focus(), search.select()),
    "+": () => timeline.zoom(2),
    "=": () => timeline.zoom(2),
    "-": () => timeline.zoom(0.5),
    0: () => timeline.zoom(0),
  };
  document.onkeydown = (event) => {
    // Where there is other text to scroll, the keys that scroll are the browser's.
    const [target, isPageLong] = [event.target instanceof Element ? event.target : null, document.body.scrollHeight > innerHeight];
    const scrolls = event.key.length > 1 && (target?.closest("#story, #line") || (isPageLong && !target?.closest("#log, #plot, #search")));
    /** @type {Record<string, () => void>} */
    const inSearch = { Enter: () => log.stepMatch(event.shiftKey ? -1 : 1), Escape: () => byId("log", HTMLElement).focus() };
    const action = (event.target === search ? inSearch : keys)[event.key];
    if (!action || scrolls || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["zoom-all", "0"], ["offenders", "o"]]) byId(id, HTMLElement).onclick = keys[key];
  for (const link of byId("findings", HTMLElement).querySelectorAll("a")) {
    link.onclick = () => (follow(link.hash), byId("log", HTMLElement).focus());
  }
  window.onhashchange = () => follow(location.hash);

  choose(model.findings[0]?.at ?? model.ended, model.findings[0]);
  for (const element of document.querySelectorAll("#offenders, #offenders-key")) element.toggleAttribute("hidden", model.offenders.length === 0);
  // A program's death comes before whatever its clients saw of it.
  if (!model.findings[0]?.lane && !location.hash) stepOffender();
  follow(location.hash);
});
