// Why one output has moved: its change, split among tags, labs and changes of model.

import { breakable, byId, fill, html, svg, table } from "./dom.js";
import * as words from "./words.js";

const MOST_TAGS = 6; // the rest share a row

/** From the middle, to the right for a rise. */
function bar(part, largest) {
  const width = 50 * Math.abs(part / largest) || 0;
  const [x, shown] = [part < 0 ? 50 - width : 50, { class: "part", "aria-hidden": true }];
  return svg("svg", shown, svg("rect", { x: `${x}%`, width: `${width}%`, height: "100%" }));
}

function parts(answer) {
  const tags = Object.entries(answer.tags).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = tags.splice(MOST_TAGS);
  return [
    ...tags,
    rest.length && [words.counted(rest.length, "more tag"), rest.reduce((sum, [, part]) => sum + part, 0)],
    ["Learning from labs", answer.labs],
    answer.other && ["Changes of model", answer.other],
  ].filter(Boolean);
}

export function drawExplanation({ outputs }, answer) {
  fill(byId("why-output"), outputs.map(({ name }) => Object.assign(html("option", name), { value: name })));
  byId("why-output").hidden = outputs.length < 2;
  const output = outputs.find(({ name }) => name === answer?.output);
  if (!output) return fill(byId("why"), html("p.empty", answer?.refusal ? words.capital(answer.refusal) : "Not read yet."));
  const signed = (value) => words.reading(output, value).replace(/^(?=[\d.]*[1-9])/, "+");
  const found = parts(answer);
  const largest = Math.max(...found.map(([, part]) => Math.abs(part)));
  const rows = found.map(([name, part]) =>
    html("tr", html("td", breakable(name)), html("td.number", signed(part)), html("td.share", bar(part, largest))),
  );
  const ends = `from ${words.reading(output, answer.from)} at ${words.moment(answer.since)} to ${words.reading(output, answer.to)}`;
  fill(byId("why"), html("p", html("b", signed(answer.change)), output.unit && ` ${output.unit}`, `, ${ends}`), table(["Cause", "#Part", ""], rows));
}
