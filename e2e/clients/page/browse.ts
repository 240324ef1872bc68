// Usage: node browse.js BROWSER PAGE CHECK [ARGUMENT]
// Opens a report.html from its file, and makes one of the checks on it. Any error on the page fails, and so does any request.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

import { checks } from "./checks.js";

const [executablePath, file, name, argument = ""] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  const url = pathToFileURL(file).href;
  const options = { viewport: { width: 1440, height: 860 }, offline: true, javaScriptEnabled: name !== "without-scripts" };
  const page = await browser.newPage(options);
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.stack ?? error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.url().split("#")[0] === url || problems.push(`asked for ${request.url()}`));
  await page.goto(url);
  assert.deepEqual(problems, []);
  await checks[name](page, argument);
  assert.deepEqual(problems, []);
} finally {
  await browser.close();
}
