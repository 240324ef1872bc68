// What a reader does with the pages of the tests in e2e/tests/page/subjects.rs, and must then see.

import assert from "node:assert/strict";

import type { Page } from "playwright-core";

type Check = (page: Page, argument: string) => Promise<void>;

const words = (text: string): string => text.trim().replace(/\s+/g, " ");
const texts = async (page: Page, selector: string): Promise<string[]> => (await page.locator(selector).allTextContents()).map(words);
const text = async (page: Page, selector: string): Promise<string> => words(await page.locator(selector).first().innerText());
const chosen = (page: Page): Promise<string> => text(page, '.row[aria-selected="true"] .text');
const lines = (page: Page): Promise<string[]> => texts(page, ".row.stdout .text, .row.stderr .text");
const style = (page: Page, selector: string, property: string): Promise<string> =>
  page.locator(selector).first().evaluate((element, name) => getComputedStyle(element).getPropertyValue(name), property);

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
    assert.deepEqual(await texts(page, "#names label"), ["db", "api", "api #2", "sh", "git", "proxy"]);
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
    assert.match((await page.locator("#plot").getAttribute("aria-valuetext")) ?? "", /^[\d.]+ s, api, two$/);
    const ticks = await texts(page, "#axis text");
    await press(page, "+", "+");
    assert.notDeepEqual(await texts(page, "#axis text"), ticks);
    await press(page, "0");
    assert.deepEqual(await texts(page, "#axis text"), ticks);
  },

  async themes(page) {
    const luminance = (colour: string): number => {
      const [r, g, b] = (colour.match(/\d+/g) ?? []).map((level) => ((Number(level) / 255 + 0.055) / 1.055) ** 2.4);
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      const paper = luminance(await style(page, "#logs", "background-color"));
      assert.equal(paper > 0.5, colorScheme === "light");
      for (const selector of [".message", ".row .time", ".row .name", ".row.ready .text", ".row.death .text", ".finding a"]) {
        const ink = luminance(await style(page, selector, "color"));
        assert(Math.max(ink / paper, paper / ink) >= 4.5, `${selector} is too faint in ${colorScheme}`);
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
    for (const selector of [".finding", "#names", ".row.stdout", ".row.event", ".screen", "#details"]) {
      assert((await texts(page, selector)).join().includes(markup), selector);
    }
    assert((await lines(page)).includes("bell␇ turned\\u{202e} cleared"));
    const all = await page.locator("#page").textContent();
    assert(all?.includes("[token]") && !all.includes(secret));
  },

  async screen(page) {
    assert.equal(await text(page, ".screen"), "FAILED green orange inverse");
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
    assert.deepEqual(await texts(page, "#names label"), ["db"]);
    assert((await lines(page)).includes("disk on fire"));
  },

  async crash(page) {
    assert.match(await text(page, ".finding.first"), /corrupt .* a power cut/);
    const steps = await texts(page, ".steps > li");
    const crash = steps.findIndex((step) => step.startsWith("a power cut"));
    assert.match(steps[crash], /loses the unsynced writes to .*data\/config/);
    assert(steps.slice(0, crash).some((step) => step.startsWith("rename")));
    assert.deepEqual(steps.slice(crash - 2, crash), [String.raw`print "saved\n"`, "exit 0"]);
  },

  async cluster(page) {
    assert.deepEqual((await texts(page, "#names label")).slice(0, 3), ["n0", "n1", "n2"]);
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

  /** The argument is the picture's file. A name with `dark` in it gets that theme. */
  async screenshot(page, path) {
    await page.emulateMedia({ colorScheme: path.includes("dark") ? "dark" : "light" });
    await page.screenshot({ path });
  },
};
