// One sensor: its outputs with their trends, its tags, lab receipts and history.

import { chart } from "./chart.js";
import { badge, breakable, byId, fill, html, table } from "./dom.js";
import * as words from "./words.js";

function facts(output, clock) {
  const { error, usual_error, last_sampled_at, drift_since, held, pending } = output;
  const labs = [`${output.labs} received`, held && `${held} held`, pending && `${pending} pending`];
  const offSpec = output.off_spec != null && output.quality !== "bad" && `${words.chance(output.off_spec)} chance`;
  const rows = [
    output.specification && ["Specification", words.specification(output)],
    offSpec && ["Off spec", words.likelyOffSpec(output) ? badge("uncertain", offSpec) : offSpec],
    output.settled != null && ["Settles at", words.reading(output, output.settled)],
    ["Last lab", last_sampled_at == null ? "none yet" : `sampled ${words.duration(clock - last_sampled_at)} ago`],
    ["Labs", labs.filter(Boolean).join(", ")],
    ["Error", [error != null && `${words.number(error, 2)}, `, `usually ${words.number(usual_error, 2)}`]],
    drift_since != null && ["Drift", badge("uncertain", `Since ${words.moment(drift_since)}`)],
    output.stage !== "drift" && ["Model", words.STAGES[output.stage] ?? "Steady"],
    ...output.candidates.map((each) => ["Candidate", `${words.spaced(each.candidate)}: ${words.trial(each)}`]),
  ];
  return html("dl", rows.filter(Boolean).map(([term, text]) => [html("dt", term), html("dd", text)]));
}

function readout(output, sensor) {
  return [
    html("div.heading", html("h2", breakable(output.name)), badge(...words.quality(output))),
    output.description && html("p.soft.description", output.description),
    html("div.figure", html("span.value", words.reading(output)), output.unit && html("span.unit", output.unit)),
    html("p.soft", words.interval(output)),
    output.reasons.length > 0 && html("div.reasons", output.reasons.map((code) => html("p", breakable(words.reason(code, sensor))))),
    facts(output, sensor.t + (sensor.silent ? sensor.silence : 0)),
  ];
}

function drawOutputs(sensor, trend, marks) {
  const holder = byId("outputs");
  while (holder.children.length > sensor.outputs.length) holder.lastChild.remove();
  sensor.outputs.forEach((output, index) => {
    const panel = holder.children[index] ?? holder.appendChild(html("section", html("div"), html("div.chart")));
    const [figures, plot] = panel.children;
    panel.className = `panel output ${words.quality(output)[0]}`;
    fill(figures, readout(output, sensor));
    const lines = trend?.outputs.find(({ name }) => name === output.name);
    const own = marks.filter((mark) => words.outputsOf(mark).includes(output.name) || !words.outputsOf(mark).length);
    if (lines && trend.axis.last.length) chart(plot, trend.axis, { ...output, ...lines }, own);
    else fill(plot, html("p.soft", lines ? "No frames yet." : "Reading the trend…"));
  });
}

function tags(sensor) {
  const unknown = sensor.silent || sensor.t == null;
  const rank = (tag) => (tag.fault && !unknown ? 0 : 2) + !tag.matters.length;
  const toAll = (tag) => tag.matters.length > 1 && tag.matters.length === sensor.outputs.length;
  const state = (tag) =>
    unknown ? badge("good", words.absence(sensor))
    : tag.fault ? badge(tag.matters.length ? "uncertain" : "notice", words.capital(words.tagFault(tag)))
    : badge("good", "Good");
  const rows = [...sensor.tags].sort((a, b) => rank(a) - rank(b)).map((tag) =>
    html(
      "tr",
      html("td", breakable(tag.name), tag.description && html("small", tag.description), tag.formula && html("small.formula", `= ${tag.formula}`)),
      html("td.number.reading", (tag.is_grade ? words.grade : words.number)(unknown ? null : tag.reading), tag.unit && html("span.unit", tag.unit)),
      html("td", state(tag)),
      html("td.soft", breakable(tag.is_grade ? "the grade" : toAll(tag) ? "all" : tag.matters.join(", "))),
    ),
  );
  return table(["Tag", "#Reading", "State", "Matters to"], rows);
}

/** A model that does not learn holds every lab, and that is no cause for alarm. */
function receipt(lab, learning) {
  const state = lab.kind === "lab_refused" ? "rejected" : lab.withdrawn ? "withdrawn" : lab.state;
  const level = { rejected: "uncertain", held: learning ? "uncertain" : "notice", pending: "notice" }[state] ?? "good";
  const sign = { below: "<", above: ">" }[lab.censored] ?? "";
  const id = lab.revision ? `${lab.id}, revision ${lab.revision}` : lab.id;
  return [
    html(
      "tr",
      html("td.when", lab.sampled_at == null ? "" : words.moment(lab.sampled_at)),
      html("td", breakable(lab.output), " ", html("span.soft.id", id)),
      html("td.number", sign + words.number(lab.value)),
      html("td", badge(level, words.capital(state))),
    ),
    state !== "used" && explanation(lab.reason),
  ];
}

function explanation(text) {
  const cell = html("td", html("small", words.capital(text)));
  cell.colSpan = 3;
  return html("tr.more", html("td"), cell);
}

function happening(event) {
  const [headline, detail] = words.happening(event);
  const outputs = words.outputsOf(event).join(", ");
  return html(
    "tr",
    html("td.when", event.t == null ? "" : words.moment(event.t)),
    html("td", headline, outputs && html("span.soft", breakable(` · ${outputs}`)), detail && html("small", detail)),
  );
}

/** For the header, which stays in view when an output in trouble is far down the page. */
function troubles({ outputs }) {
  const graded = (level) => outputs.filter((output) => words.quality(output)[0] === level);
  const kinds = [
    ["bad", "bad", graded("bad")],
    ["uncertain", "uncertain", graded("uncertain")],
    ["uncertain", "drifting", outputs.filter((output) => output.drift_since != null)],
  ];
  return kinds
    .filter(([, , found]) => found.length && outputs.length > 1)
    .map(([level, word, found]) => badge(level, `${found.length} of ${outputs.length} ${word}`));
}

export function drawSensor({ sensor }, trend, history) {
  const frame = sensor.t == null ? "no frame yet" : `last frame ${words.fullTime(sensor.t)}`;
  fill(byId("summary"), `Model ${sensor.model}, ${sensor.mode} · ${frame}`, troubles(sensor));
  fill(byId("coverage"), `${Math.round(100 * sensor.coverage)}% interval`);
  byId("specification-key").hidden = !sensor.outputs.some((output) => output.specification);
  drawOutputs(sensor, trend, history?.marks ?? []);
  fill(byId("tags"), tags(sensor));
  const unread = history ? null : "Not read yet.";
  const { receipts = [], events = [] } = history ?? {};
  const rows = receipts.map((lab) => receipt(lab, sensor.mode === "learning"));
  fill(byId("receipts"), table(["Sampled", "Lab", "#Value", "State"], rows, unread ?? "No lab has come."));
  fill(byId("events"), table(["Plant time", "Event"], events.map(happening), unread ?? "No events."));
}
