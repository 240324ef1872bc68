// What each lane is called, and what else tells it from its like.

/** A longer name loses its middle where room is short. */
const SHORT_NAME = 28;

/**
 * Gives each lane its `name`, `shortName` and `remark`.
 * @param {Lane[]} lanes In the order in which they began.
 */
function nameLanes(lanes) {
  /** @type {(lane: Lane) => string} */
  const family = (lane) => (lane.command ? lane.source : lane.source.replace(/-\d+$/, ""));
  for (const lane of lanes) {
    const namesakes = lanes.filter((other) => other.source === lane.source);
    lane.name = namesakes.length > 1 ? `${lane.source} #${namesakes.indexOf(lane) + 1}` : lane.source;
  }
  for (const lane of lanes) {
    const alike = lanes.filter((other) => other !== lane && family(other) === family(lane));
    const code = lane.note?.code ?? "";
    const hasOwnCode = alike.length > 0 && alike.every((other) => other.note?.code !== code);
    const remark = lane.note?.remark === `on ${lane.source}` ? "" : lane.note?.remark;
    lane.remark = [remark, serverBehind(lane, lanes), ownWords(lane, alike), hasOwnCode && code].filter(Boolean).join(" · ");
  }
  /** @type {(lane: Lane) => string} */
  const shortened = ({ name }) => {
    const letters = [...name];
    return letters.length > SHORT_NAME ? [...letters.slice(0, 13), "…", ...letters.slice(-14)].join("") : name;
  };
  const short = lanes.map(shortened);
  for (const [index, lane] of lanes.entries()) {
    lane.shortName = short.indexOf(short[index]) === short.lastIndexOf(short[index]) ? short[index] : lane.name;
  }
}

/**
 * For a proxy: the process that was given its target's port, if only one was.
 * @param {Lane} lane
 * @param {Lane[]} all
 * @returns {string}
 */
function serverBehind(lane, all) {
  const [, port] = /^to port (\d+)$/.exec(lane.note?.remark ?? "") ?? [];
  const given = port ? all.filter(({ command }) => command.split(/\W/).includes(port)) : [];
  return given.length === 1 ? given[0].name : "";
}

/**
 * The words of a lane's command line that not all of the `others` have, each with the option before it.
 * @param {Lane} lane
 * @param {Lane[]} others
 * @returns {string}
 */
function ownWords(lane, others) {
  const [words, ...theirs] = [lane, ...others.filter((other) => other.command)].map(({ command }) => command.split(" "));
  const isOwn = words.map((word) => theirs.some((other) => !other.includes(word)));
  return words.filter((word, index) => isOwn[index] || (word.startsWith("-") && isOwn[index + 1])).join(" ");
}

/**
 * All that is known of what a lane is, a fact a line.
 * @param {Lane} lane
 * @returns {string}
 */
function laneFacts({ note, command }) {
  return [note?.remark, command, note?.place && `${note.place}: ${note.code}`].filter(Boolean).join("\n");
}
