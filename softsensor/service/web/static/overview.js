// Every sensor in one table, worst first.

import { badge, breakable, byId, fill, html, table } from "./dom.js";
import * as words from "./words.js";

const MOST_SENSORS = 200; // drawn at once; the filter reaches the rest
const LEVELS = ["bad", "uncertain", "notice", "good"];
const order = new Intl.Collator("en", { numeric: true }).compare;

/** The level and the word for the worst thing about a sensor. */
function condition(sensor) {
  const found = sensor.outputs.map(words.quality);
  if (sensor.silent) found.unshift(["bad", words.absence(sensor)]);
  if (sensor.problems.length) found.push(["uncertain", "Fault"]);
  if (sensor.outputs.some((output) => output.drift_since != null)) found.push(["uncertain", "Drift"]);
  const busy = sensor.outputs.some((output) => output.stage !== "steady" || output.held || words.likelyOffSpec(output));
  if (sensor.faults || busy) found.push(["notice", "Notice"]);
  return found.sort((a, b) => LEVELS.indexOf(a[0]) - LEVELS.indexOf(b[0]))[0];
}

function notes(sensor, output, first) {
  const ofSensor = [
    ...sensor.problems.map(words.capital),
    sensor.faults && `${words.counted(sensor.faults, "tag")} faulty`,
    sensor.mode !== "learning" && `Model ${sensor.mode}`,
  ];
  return [
    ...output.reasons.slice(0, 3).map((code) => words.reason(code, sensor)),
    words.likelyOffSpec(output) && `${words.chance(output.off_spec)} chance of being off spec`,
    words.STAGES[output.stage],
    output.held && `${words.counted(output.held, "lab")} held`,
    ...(first ? ofSensor : []),
  ].filter(Boolean).join(" · ");
}

function rows(sensor) {
  const link = html("a", breakable(sensor.name));
  link.href = `#${new URLSearchParams({ sensor: sensor.name })}`;
  return sensor.outputs.map((output, index) => {
    const once = (content) => (index ? "" : content);
    return html(
      index ? "tr.more" : "tr",
      html("td", once(badge(...sensor.condition))),
      html("td", once(link)),
      html("td", breakable(output.name), output.description && html("small", output.description)),
      html("td.number.reading", words.reading(output), output.unit && html("span.unit", output.unit)),
      html("td.range.soft", words.interval(output)),
      html("td", html(output.quality === "good" ? "span.soft" : "b", words.capital(output.quality))),
      html("td", breakable(notes(sensor, output, !index))),
      html("td.number.soft", once(sensor.model)),
      html("td.number.soft", once(words.duration(sensor.silence))),
    );
  });
}

export function drawOverview({ sensors }) {
  for (const sensor of sensors) sensor.condition = condition(sensor);
  const rank = (sensor) => LEVELS.indexOf(sensor.condition[0]);
  sensors.sort((a, b) => rank(a) - rank(b) || order(a.name, b.name));
  const tally = ["bad", "to check", "with a notice", "good"]
    .map((word, level) => [sensors.filter((sensor) => rank(sensor) === level).length, word])
    .filter(([count]) => count);
  fill(byId("summary"), `${words.counted(sensors.length, "sensor")}: ${tally.map((each) => each.join(" ")).join(", ")}`);

  const wanted = byId("filter").value.trim().toLowerCase();
  const matching = sensors.filter((sensor) =>
    [sensor, ...sensor.outputs].some(({ name }) => name.toLowerCase().includes(wanted)),
  );
  const headings = ["Condition", "Sensor", "Output", "#Value", "Interval", "Quality", "Notes", "#Model", "#Frame age"];
  const left = matching.length - MOST_SENSORS;
  const hidden = sensors.filter((sensor) => rank(sensor) < 2 && !matching.includes(sensor));
  byId("hidden").hidden = !hidden.length;
  byId("hidden").className = `banner ${hidden[0]?.condition[0]}`;
  fill(byId("hidden-count"), `The search hides ${words.counted(hidden.length, "sensor")} in trouble.`);
  fill(
    byId("sensors"),
    table(headings, matching.slice(0, MOST_SENSORS).map(rows), "No sensor or output has that name."),
    left > 0 && html("p.empty", `${left} more, none worse than these. Find one by its name.`),
  );
}
