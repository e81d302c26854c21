// The trend of one output, drawn to the size of its holder.

import { svg } from "./dom.js";
import * as words from "./words.js";

const [TOP, RIGHT, BOTTOM, STRIP] = [16, 8, 20, 12]; // pixels
const TIME_STEPS = [60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 345600, 604800, 1209600];
const LIMIT_ROOM = 2; // ranges of the values; a specification limit that is further off would flatten them
const MONTH = 30.44 * 86400;
const MARKS = { drift: () => "drift", promoted: (e) => `model ${e.model}`, rolled_back: (e) => `back to ${e.model}` };

const path = (name, parts) => svg("path", { class: name, d: parts.join("") });
const label = (x, y, anchor, text, more) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);

function multiples(from, to, step, offset = 0) {
  const first = Math.ceil((from - offset) / step);
  const length = Math.min(Math.floor((to - offset) / step) - first + 1, 50);
  return Array.from({ length }, (_, index) => (first + index) * step + offset);
}

/** Labs that were not used, such as 52 typed for 5.2, do not set the scale. */
function valueAxis(lines) {
  const used = lines.labs.filter((lab) => lab[2] === "used").map((lab) => lab[1]);
  const values = [...lines.low, ...lines.high, ...used].filter((value) => value != null);
  const ends = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const reach = LIMIT_ROOM * (ends[1] - ends[0]);
  const limits = Object.values(lines.specification ?? {}).filter((at) => at != null && at >= ends[0] - reach && at <= ends[1] + reach);
  const [least, most] = [Math.min(...ends, ...limits), Math.max(...ends, ...limits)];
  const room = 0.05 * (most - least) || 0.01 * Math.abs(most) || 1;
  const [low, high] = [least - room, most + room];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => (high - low) / each <= 6);
  const ticks = values.length ? multiples(low, high, step) : [];
  return { low, high, limits, ticks: ticks.map((value) => [value, words.within(value, 10.1 * step)]) };
}

function monthTicks(start, end, width) {
  const [first, every] = [new Date(1000 * start), Math.ceil((80 * (end - start)) / width / MONTH)];
  return multiples(1, (end - start) / MONTH + 1, every, 1)
    .map((months) => new Date(first.getFullYear(), first.getMonth() + months) / 1000)
    .filter((time) => time <= end)
    .map((time) => [time, words.month(time)]);
}

function timeTicks({ start, end }, width) {
  if (end - start > 2 * MONTH) return monthTicks(start, end, width);
  const step = TIME_STEPS.find((each) => (each / (end - start)) * width >= 80) ?? TIME_STEPS.at(-1);
  const zone = (time) => 60 * new Date(1000 * time).getTimezoneOffset();
  return multiples(start, end, step, zone(end))
    .map((time) => (step > 3600 ? time + zone(time) - zone(end) : time))
    .map((time) => [time, words.minute(time) === "00:00" ? words.day(time) : words.minute(time)]);
}

/** Lists of neighbouring buckets that pass the test. An outage ends a list. */
function runs(axis, passes) {
  const found = [];
  axis.last.forEach((_, i) => {
    if (!passes(i)) return;
    const joined = found.at(-1)?.at(-1) === i - 1 && axis.first[i] - axis.last[i - 1] <= axis.max_gap;
    if (joined) found.at(-1).push(i);
    else found.push([i]);
  });
  return found;
}

function prediction(axis, lines, at) {
  const [band, line] = [[], []];
  for (const run of runs(axis, (i) => lines.most[i] != null)) {
    const edge = (values) => run.map((i) => at(axis.last[i], values[i]));
    band.push(`M${[...edge(lines.high), ...edge(lines.low).reverse()].join(" ")}Z`);
    const points = run.flatMap((i) => {
      const { least, most, value } = lines;
      const ends = value[i] - least[i] > most[i] - value[i] ? [least[i], most[i]] : [most[i], least[i]];
      return [at(axis.first[i], ends[0]), at(axis.last[i], ends[1])];
    });
    line.push(`M${points.join(" ")}`);
  }
  return [path("band", band), path("line", line)];
}

function labs(lines, at, width) {
  const r = lines.labs.length > width / 5 ? 1.5 : lines.labs.length > width / 12 ? 2.2 : 3.2;
  const dot = `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
  const cross = "m-4 -4l8 8m0 -8l-8 8";
  // A result such as "<0.1" is a triangle that stands on its limit and points to where the truth is.
  const limit = (side) => `m-4 0h8l-4 ${-7 * side}Z`;
  const kind = ([, , state, side]) => (!["used", "pending", "duplicate"].includes(state) ? "unused" : side ? "censored" : "labs");
  return Object.entries({ labs: () => dot, censored: limit, unused: () => cross }).map(([name, shape]) =>
    path(name, lines.labs.filter((lab) => kind(lab) === name).map(([time, value, , side]) => `M${at(time, value)}${shape(side)}`)),
  );
}

/** Under the plot: thin where the value was uncertain, and thick where it was bad. */
function qualities(axis, lines, x, y) {
  return [[1, "uncertain", 4], [2, "bad", 10]].map(([grade, name, height]) => {
    const bars = runs(axis, (i) => lines.grade[i] === grade).map((run) => {
      const from = x(axis.first[run[0]]);
      const width = Math.max(x(axis.last[run.at(-1)]) - from, 2);
      return `M${from} ${y - height / 2}h${width}v${height}h${-width}Z`;
    });
    return path(name, bars);
  });
}

/** Events come newest first, and a label gives way to a newer one. */
function marks(events, axis, x, left, floor) {
  let free = Infinity;
  // One from an outage that still lasts is drawn at the end.
  const shown = events.filter((e) => e.t >= axis.start && (e.last_frame ?? e.t) <= axis.end);
  return shown.flatMap((event) => {
    const [place, text] = [x(event.t), MARKS[event.kind](event)];
    const fits = place < free && place - 7 * text.length > left - 30;
    if (fits) free = place - 7 * text.length - 6;
    return [path("mark", [`M${place} 2V${floor}`]), fits && label(place - 4, 11, "end", text)];
  });
}

/** The figures under the pointer. */
function pointed(axis, lines, time, reach) {
  const nearest = (times) => times.reduce((best, t, i) => (Math.abs(t - time) < Math.abs(times[best] - time) ? i : best), 0);
  const [i, lab] = [nearest(axis.last), lines.labs[nearest(lines.labs.map((each) => each[0]))]];
  const parts = [words.moment(axis.last[i]), words.reading(lines, lines.value[i]), ["good", "uncertain", "bad"][lines.grade[i]]];
  if (lab && Math.abs(lab[0] - time) < reach) parts.push(`lab ${["<", "", ">"][lab[3] + 1]}${words.number(lab[1])}, ${lab[2]}`);
  return parts.join(" · ");
}

export function chart(holder, axis, lines, events) {
  const { clientWidth: width, clientHeight: height } = holder;
  const { low, high, limits, ticks } = valueAxis(lines);
  const left = Math.max(44, ...ticks.map(([, text]) => 12 + 7 * text.length));
  const [right, floor] = [width - RIGHT, height - BOTTOM - STRIP];
  const share = (value, from, to) => Math.min(Math.max((value - from) / (to - from), 0), 1);
  const x = (time) => left + share(time, axis.start, axis.end) * (right - left);
  const y = (value) => floor - share(value, low, high) * (floor - TOP);
  const at = (time, value) => `${x(time).toFixed(1)} ${y(value).toFixed(1)}`;
  const times = timeTicks(axis, right - left).filter(([time]) => x(time) < width - 18);
  const readout = label(left + 6, TOP + 12, "start", "", { class: "halo" });
  const picture = svg(
    "svg",
    { role: "img", "aria-label": `Trend of ${lines.name}` },
    path("grid", [
      ...ticks.map(([value]) => `M${left} ${y(value)}H${right}`),
      ...times.map(([time]) => `M${x(time)} ${TOP}V${floor}`),
    ]),
    ticks.map(([value, text]) => label(left - 8, y(value) + 4, "end", text)),
    times.map(([time, text]) => label(x(time), height - 3, "middle", text)),
    prediction(axis, lines, at),
    path("specification", limits.map((limit) => `M${left} ${y(limit)}H${right}`)),
    labs(lines, at, right - left),
    qualities(axis, lines, x, floor + STRIP / 2 + 1),
    marks(events, axis, x, left, floor),
    lines.thinned && label(right - 4, floor - 6, "end", "Not every lab is drawn", { class: "halo" }),
    readout,
  );
  const point = (clientX) => {
    holder.pointer = clientX;
    const perPixel = (axis.end - axis.start) / (right - left);
    const time = axis.start + (clientX - holder.getBoundingClientRect().x - left) * perPixel;
    readout.textContent = clientX == null ? "" : pointed(axis, lines, time, 5 * perPixel);
  };
  holder.onpointermove = (event) => point(event.clientX);
  holder.onpointerleave = () => point(null);
  holder.replaceChildren(picture);
  point(holder.pointer);
}
