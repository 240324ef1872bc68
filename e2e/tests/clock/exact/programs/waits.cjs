// Waits of an hour, as Node programs make them.
const { writeSync } = require("node:fs");
const { Worker, isMainThread } = require("node:worker_threads");

const HOUR = 3600 * 1000;
const say = (line) => writeSync(1, `${line}\n`);

if (isMainThread) {
  setTimeout(() => say("timeout"), HOUR);
  const interval = setInterval(() => {
    say("interval");
    clearInterval(interval);
  }, HOUR);
  new Worker(__filename);
} else {
  say("ready");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, HOUR);
  say("atomics");
}
