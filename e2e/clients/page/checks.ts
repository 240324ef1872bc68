// What a reader does with the pages of the tests in e2e/tests/page/subjects.rs, and must then see.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import type { Page } from "playwright-core";

type Check = (page: Page, argument: string) => Promise<void>;

const words = (text: string): string => text.trim().replace(/\s+/g, " ");
const texts = async (page: Page, selector: string): Promise<string[]> => (await page.locator(selector).allTextContents()).map(words);
const text = async (page: Page, selector: string): Promise<string> => words(await page.locator(selector).first().innerText());
const chosen = (page: Page): Promise<string> => text(page, '.row[aria-selected="true"] .text');
const lines = (page: Page): Promise<string[]> => texts(page, ".row.stdout .text, .row.stderr .text");
const style = (page: Page, selector: string, property: string): Promise<string> =>
  page.locator(selector).first().evaluate((element, name) => getComputedStyle(element).getPropertyValue(name), property);

function luminance(colour: string): number {
  const [r, g, b] = (colour.match(/\d+/g) ?? []).map((level) => ((Number(level) / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}

async function assertReadable(page: Page, selector: string, ground: string): Promise<void> {
  const ratio = luminance(await style(page, selector, "color")) / luminance(await style(page, ground, "background-color"));
  assert(Math.max(ratio, 1 / ratio) >= 4.5, `${selector} is too faint`);
}

async function search(page: Page, query: string): Promise<string> {
  await page.getByRole("searchbox").fill(query);
  return text(page, "#matches");
}

/** The left and right ends of a lane's bars of one look, and their tops. */
async function bars(page: Page, lane: string, look: string): Promise<{ from: number; to: number; top: number }[]> {
  const path = await page.locator(`[data-lane="${lane}"] .span.${look}`).getAttribute("d");
  return [...(path ?? "").matchAll(/M(\d+) (\d+)h(\d+)/g)].map(([, x, y, width]) => ({ from: +x, to: +x + +width, top: +y }));
}

async function press(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) await page.keyboard.press(key);
}

/** Where the first of a lane's marks of one topic is. */
async function mark(page: Page, lane: string, topic: string): Promise<{ x: number; y: number }> {
  const box = await page.locator(`[data-lane="${lane}"] .mark.${topic}`).boundingBox();
  assert(box);
  return { x: box.x + Math.min(4, box.width / 2), y: box.y + box.height / 2 };
}

async function openAll(page: Page): Promise<void> {
  await page.locator("details").evaluateAll((all) => all.forEach((it) => it.setAttribute("open", "")));
  await page.waitForFunction(() => [...document.querySelectorAll("details[open]")].every((it) => it.childElementCount === 2));
}

export const checks: Record<string, Check> = {
  async causes(page) {
    assert.equal(await text(page, "#verdict"), "Failed: violated");
    assert.match(await text(page, ".finding.first"), /^1\. First cause .* db exited with code 3/);
    assert.match(await text(page, ".finding:nth-child(2)"), /^2\. Then .* the order was lost/);
    assert.match(await chosen(page), /exited with code 3/);
    assert.match(await text(page, ".finding:nth-child(2) .blamed"), /^\d+ panic!\("the order was lost"\);$/);
    await page.locator(".finding:nth-child(2) a").click();
    assert.match(await chosen(page), /the order was lost/);
    await page.reload();
    assert.match(await chosen(page), /the order was lost/);
    await openAll(page);
    assert.match(await text(page, "#details"), /said by the test.*rerun cargo test -p e2e --test page/);
  },

  async lanes(page) {
    assert.deepEqual(await texts(page, "#names b"), ["db", "api #1", "api #2", "sh", "git", "proxy"]);
    for (const [lane, topic, expected] of [
      ["db", "ready", /^ready$/],
      ["db", "death", /^exit 3$/],
      ["git", "fault", /^fault refuse$/],
      ["proxy", "outage", /^cut$/],
      ["api #2", "start", /^start: sh/],
    ] as const) {
      const { x, y } = await mark(page, lane, topic);
      await page.mouse.click(x, y);
      assert.equal(await text(page, '.row[aria-selected="true"] .name'), lane);
      // Two marks can be too close together for a click to tell apart.
      const near = await page.locator(`.row.event:has(.name:text-is("${lane}")) .text`).allTextContents();
      assert(near.some((it) => expected.test(it)), `${lane} ${topic}: ${near}`);
    }
    const ticks = await texts(page, "#axis text");
    const { x, y } = await mark(page, "db", "start");
    await page.mouse.move(x, y);
    await page.mouse.down();
    await page.mouse.move(x + 40, y);
    await page.mouse.up();
    assert.notDeepEqual(await texts(page, "#axis text"), ticks);
    await page.getByRole("button", { name: "Fit" }).click();
    assert.deepEqual(await texts(page, "#axis text"), ticks);
  },

  async logs(page) {
    await page.getByLabel("events").uncheck();
    const talk = async (): Promise<string[]> => (await lines(page)).filter((line) => /^(one|two|three|four)$/.test(line));
    assert.deepEqual(await talk(), ["one", "two", "three", "four"]);
    await page.getByLabel("merged").uncheck();
    assert.deepEqual(await talk(), ["one", "three", "two", "four"]);
    await page.getByLabel("db", { exact: true }).uncheck();
    assert.deepEqual(await talk(), ["two", "four"]);
    await page.getByLabel("db", { exact: true }).check();
    await page.getByLabel("stdout").uncheck();
    assert((await lines(page)).includes("disk on fire"));
    assert.deepEqual(await talk(), []);
    await page.getByLabel("stdout").check();
    await page.getByRole("searchbox").fill("ON FIRE");
    await page.getByLabel("matches only").check();
    assert.deepEqual(await lines(page), ["disk on fire"]);
    assert.deepEqual(await texts(page, ".row mark"), ["on fire"]);
  },

  async keyboard(page) {
    await press(page, "Home");
    assert.match(await chosen(page), /^start: /);
    await press(page, "ArrowDown");
    assert.equal(await chosen(page), "up");
    await press(page, "ArrowRight");
    assert.equal(await chosen(page), "ready");
    await press(page, "ArrowLeft");
    assert.match(await chosen(page), /^start: /);
    await press(page, "/", "t", "w", "o", "Escape");
    assert.deepEqual([await chosen(page), await text(page, "#matches")], ["two", "1 of 1"]);
    await press(page, "f", "f");
    assert.match(await chosen(page), /the order was lost/);
    await press(page, "n");
    assert.match((await page.locator("#plot").getAttribute("aria-valuetext")) ?? "", /^[\d.]+ s, api #1, two$/);
    const ticks = await texts(page, "#axis text");
    await press(page, "+", "+");
    assert.notDeepEqual(await texts(page, "#axis text"), ticks);
    await press(page, "0");
    assert.deepEqual(await texts(page, "#axis text"), ticks);
  },

  async themes(page) {
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      const paper = luminance(await style(page, "#logs", "background-color"));
      assert.equal(paper > 0.5, colorScheme === "light");
      for (const selector of [".message", ".row .time", ".row .name", ".row.ready .text", ".row.death .text", ".finding a"]) {
        await assertReadable(page, selector, "#logs");
      }
    }
  },

  async "without-scripts"(page) {
    assert.match(await text(page, "body"), /<img src=x onerror=.*download the file/);
  },

  async hostile(page, secret) {
    await openAll(page);
    assert.equal(await page.locator("img, i").count(), 0);
    assert.equal(await page.title(), "page::subjects::hostile");
    const markup = "</script><!--<script></pre><i><img src=x onerror=document.title=1>{{}}";
    for (const selector of [".finding", ".row.stdout", ".row.event", ".screen", "#details"]) {
      assert((await texts(page, selector)).join().includes(markup), selector);
    }
    assert.equal(await page.getByLabel(markup, { exact: true }).count(), 1);
    assert((await lines(page)).includes("bell␇ turned\\u{202e} cleared"));
    const all = await page.locator("#page").textContent();
    assert(all?.includes("[token]") && !all.includes(secret));
  },

  async screen(page) {
    const rows = await texts(page, ".screen > div");
    assert.deepEqual(rows.slice(0, 2), ["FAILED green orange inverse", "navy cream lit"]);
    assert.deepEqual(rows.slice(5), ["0".repeat(39), "語 wraps", "name?"]);
    const screen = await page.locator(".screen > div").first().boundingBox();
    assert(screen);
    const cellsOf = async (selector: string): Promise<number[][]> => {
      const boxes = await Promise.all((await page.locator(selector).all()).map((it) => it.boundingBox()));
      return boxes.map((box) => (box ? [((box.x - screen.x) * 40) / screen.width, (box.y - screen.y) / screen.height].map(Math.round) : []));
    };
    assert.deepEqual(await cellsOf('.screen span:text-is("│")'), [2, 3, 4].flatMap((row) => [[0, row], [39, row]]));
    assert.deepEqual(await cellsOf(".screen .cursor"), [[6, 7]]);
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      for (const [part, ground] of [[".screen", ".screen"], [".row", "#logs"]]) {
        for (const word of ["navy", "cream"]) await assertReadable(page, `${part} span:text-is("${word}")`, ground);
        await assertReadable(page, `${part} span:text-is("lit")`, `${part} span:text-is("lit")`);
      }
    }
    const of = (word: string, property: string): Promise<string> => style(page, `.screen span:text-is("${word}")`, property);
    assert.deepEqual([await of("FAILED", "color"), await of("FAILED", "font-weight")], ["rgb(229, 72, 77)", "700"]);
    assert.equal(await of("green", "background-color"), "rgb(1, 200, 3)");
    assert.equal(await of("orange", "color"), "rgb(255, 135, 0)");
    assert.equal(await of("inverse", "color"), "rgb(0, 0, 0)");
  },

  async snapshot(page) {
    assert.deepEqual([await texts(page, ".removed"), await texts(page, ".added")], [["-old"], ["+new"]]);
  },

  async timeout(page) {
    assert.match(await text(page, ".finding.first"), /timed out after .* waiting/);
    assert((await lines(page)).includes("up"));
  },

  async abort(page) {
    assert.match(await text(page, "#findings"), /was killed by SIGABRT/);
    assert.deepEqual(await texts(page, "#names b"), ["db", "echo", "awk"]);
    assert.deepEqual((await lines(page)).slice(-2), ["50000", "farewell"]);
    assert.equal(await search(page, "stdout is cut here"), "1 of 1");
  },

  async namesakes(page) {
    assert.match(await text(page, ".finding.first"), /exited with code 3.* lane sh #3: --port 7003 .*let third = server/);
    assert.equal(await text(page, '.row[aria-selected="true"] .name'), "sh #3");
    assert.match(await text(page, ".finding:nth-child(3)"), /^3\. Also, though no failure .* migrate exited with code 0/);
    const remarks = await texts(page, "#names small");
    assert.match(remarks[1], /^--port 7001 · let first = /);
    assert.match(remarks.slice(-2).join(), /^to port 7001 · sh #1 · let to_db .*,to port 6379 · let to_cache /);
    await press(page, "Home");
    const names = await page.locator('.row .name:has-text("注文")').evaluateAll((all) =>
      all.filter((it) => it.scrollWidth <= it.clientWidth).map((it) => it.textContent?.slice(-4)),
    );
    assert.deepEqual([...new Set(names)], ["east", "west"]);

    await page.setViewportSize({ width: 6000, height: 860 });
    await press(page, "0");
    const faults = await bars(page, "proxy", "down");
    assert.equal(new Set(faults.map((bar) => bar.top)).size, 3);
    const [toClient, toServer, blackhole] = faults.sort((a, b) => a.to - b.to);
    const [[paused], [killed]] = [await bars(page, "sh #1", "down"), await bars(page, "sh #2", "down")];
    assert(toClient.to <= paused.to + 3 && killed.to <= toServer.to + 3 && toClient.to < toServer.to, JSON.stringify(faults));
    assert(Math.abs(blackhole.to - toServer.to) <= 3);
    assert.deepEqual((await texts(page, '[data-lane="proxy"] .caption')).sort(), ["blackhole to server", "delay 80ms to client", "delay 80ms to server"]);
  },

  async cuts(page) {
    assert.equal(await search(page, "line 0 "), "1 of 1");
    await page.getByLabel("events").uncheck();
    assert.equal(await search(page, "the first of many"), "1 of 1");
    assert.equal(await search(page, "far right"), "1 of 1");
    assert.equal((await text(page, "#line")).length, 30_010);
    assert.equal(await search(page, "cut 00007"), "0 found in what the page has");
    assert.equal(await text(page, "#omitted"), "Left out: the start of 1 log.");
    await search(page, "is cut here");
    assert.equal(await chosen(page), "stdout is cut here: the first 2,000 bytes were not kept");
    assert.match(await text(page, ".added"), /^\+row 0 .* \+row 2499$/);
  },

  async narrow(page) {
    await page.setViewportSize({ width: 900, height: 600 });
    const first = await chosen(page);
    await press(page, "End");
    await page.waitForFunction(() => scrollY > 600);
    assert.equal(await chosen(page), first);
    await page.locator("#log").focus();
    await press(page, "Home");
    assert.match(await chosen(page), /^start: /);

    await page.setViewportSize({ width: 375, height: 700 });
    await openAll(page);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
    await page.waitForFunction(() => document.querySelector<HTMLElement>("#row-1")?.style.top === "34px");
    assert((await page.evaluate(() => document.querySelector(".row .text")?.clientWidth ?? 0)) > 330);

    assert.match(await text(page, "#when"), /^\d{4}-\d\d-\d\d [\d:]{8} UTC.* all failures page-.* --exact subjects::shop/);
    const index = await page.getByRole("link", { name: "all failures" }).evaluate((link: HTMLAnchorElement) => link.href);
    assert.match(readFileSync(new URL(index), "utf8"), /1 failure in the latest run[^]*`db` exited with code 3/);
  },

  async crash(page) {
    assert.match(await text(page, ".finding.first"), /corrupt .* a power cut/);
    const steps = await texts(page, ".steps > li");
    const crash = steps.findIndex((step) => step.startsWith("a power cut"));
    assert.match(steps[crash], /loses the unsynced writes to .*data\/config/);
    assert(steps.slice(0, crash).some((step) => step.startsWith("rename")));
    assert.deepEqual(steps.slice(crash - 2, crash), [String.raw`print "saved\n"`, "exit 0"]);
  },

  async history(page) {
    const names = await texts(page, "#names b");
    assert.deepEqual([names.slice(0, 4), names[12]], [["chaos: pauses", "client 0", "client 1", "client 2"], "client 11"]);
    assert.match(await chosen(page), /^write.*\(ok, [\d.]+ ms\)$/);
    const [plot, view] = [await page.locator("#plot").boundingBox(), await page.locator("#lanes").boundingBox()];
    const [[write], [read]] = [await bars(page, "client writer", "offender"), await bars(page, "client reader", "offender")];
    assert(plot && view && read.to - write.from > plot.width / 2, "it has not zoomed");
    for (const { top } of [read, write]) assert(plot.y + top > view.y && plot.y + top < view.y + view.height, "it has not scrolled");
    assert.deepEqual([(await bars(page, "client refused", "failed")).length, (await bars(page, "client silent", "unknown")).length], [1, 1]);
    await page.mouse.click(plot.x + read.from + 2, plot.y + read.top + 5);
    assert.match(await chosen(page), /^read.*色.* → .*<img src=x/);
    assert.equal(await page.locator("img").count(), 0);

    await press(page, "0");
    assert.equal((await bars(page, "chaos: pauses", "down")).length, 1);
    assert.equal((await bars(page, "client 3", "omitted")).length, 2);
    assert.match(await text(page, "#omitted"), /^Left out: [\d,]+ operations\.$/);
    assert.match(await search(page, "operations left out"), /of 2$/);
    assert((await page.locator("*").count()) < 2000);
  },

  async cluster(page) {
    assert.deepEqual((await texts(page, "#names b")).slice(0, 3), ["n0", "n1", "n2"]);
    assert.equal(await page.locator(".split").count(), 1);
    await page.getByRole("searchbox").fill("became leader");
    assert.match(await chosen(page), /became leader/);
  },

  async large(page) {
    assert((await page.locator("*").count()) < 2000);
    await page.getByRole("searchbox").fill("line 99999 ");
    assert.equal(await text(page, "#matches"), "1 of 1");
    await page.getByRole("searchbox").fill("line 1 ");
    assert.match(await chosen(page), /^line 1 /);
    assert((await page.locator("*").count()) < 2000);
  },

  /** Prints the milliseconds that it takes to open, to search, and to go to another moment. */
  async times(page) {
    const timed = async (work: () => Promise<unknown>): Promise<void> => {
      const began = performance.now();
      await work();
      await page.evaluate(() => new Promise(requestAnimationFrame));
      console.log(performance.now() - began);
    };
    await timed(() => page.reload());
    await timed(() => page.getByRole("searchbox").fill("line 5000"));
    await press(page, "Escape");
    await timed(() => press(page, "ArrowLeft"));
  },

  /** The argument is the picture's file. A name with `dark` in it gets that theme, and one like `375px` that width. */
  async screenshot(page, path) {
    const width = /(\d+)px/.exec(path)?.[1];
    if (width) await page.setViewportSize({ width: Number(width), height: 800 });
    await page.emulateMedia({ colorScheme: path.includes("dark") ? "dark" : "light" });
    await page.screenshot({ path, fullPage: true });
  },
};
