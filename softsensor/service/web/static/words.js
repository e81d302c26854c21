// Numbers, times and the runtime's codes, as an operator reads them.

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const spaced = (code) => code.replaceAll("_", " ");
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e9)) return value.toExponential(digits - 1);
  return size >= 10 ** digits - 0.5 ? value.toFixed(0) : value.toPrecision(digits);
}

/** To the digits that matter beside this width. */
export function within(value, width) {
  if (value == null || !(width > 1e-7 && width < 1e8)) return number(value);
  const text = value.toFixed(Math.max(1 - Math.floor(Math.log10(width)), 0));
  return Number(text) === 0 ? text.replace("-", "") : text;
}

// The usual error sets the digits, so they do not come and go as the interval changes.
export const reading = (output, value = output.value) => within(value, 3 * output.usual_error);
export const interval = (output) =>
  output.low == null ? "" : `${reading(output, output.low)} to ${reading(output, output.high)}`;

export function specification({ specification: { low, high }, unit }) {
  const limits = low == null ? `at most ${high}` : high == null ? `at least ${low}` : `${low} to ${high}`;
  return unit ? `${limits} ${unit}` : limits;
}

/** Never rounded to none or all: it is an estimate. */
export const chance = (share) => (share < 0.005 ? "<1%" : share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
export const likelyOffSpec = (output) => output.off_spec >= 0.5 && output.quality !== "bad";

/** A grade that came as text is known only by a long code, whose end is enough to tell two apart. */
export const grade = (code) => (code == null ? "–" : Math.abs(code) < 1e9 ? String(code) : `…${String(code).slice(-4)}`);

export function duration(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

function format(options) {
  const formatter = new Intl.DateTimeFormat("en-GB", options);
  return (seconds) => formatter.format(seconds * 1000).replace(",", "");
}
const [DAY, MINUTE] = [{ day: "numeric", month: "short" }, { hour: "2-digit", minute: "2-digit" }];
export const day = format(DAY);
export const month = format({ month: "short", year: "numeric" });
export const minute = format(MINUTE);
export const moment = format({ ...DAY, ...MINUTE });
export const fullTime = format({ ...DAY, year: "numeric", ...MINUTE, second: "2-digit" });
export const wallClock = format({ ...MINUTE, second: "2-digit", timeZoneName: "short" });

const REASONS = {
  no_data: "no frames",
  stopped: "the unit is stopped",
  warming_up: "warming up",
  unfamiliar: "no lab has seen these conditions",
  drift: "labs have shown a change, and have yet to agree with the model again",
  lab_disagrees: "the last lab clearly disagrees",
  labs_overdue: "labs are overdue",
  labs_stuck: "the lab results have stopped varying",
  unconfirmed: "no lab has confirmed the model here",
  new_grade: "no lab has confirmed this grade",
  blending: "moving to a corrected model",
};
const FAULTS = { text: "not a number", non_finite: "infinite", spike: "spiking", bad: "marked bad", inconsistent: "inconsistent with related tags", in_formula: "in a calculated input that is faulty" };

export const fault = (code) => FAULTS[code] ?? spaced(code);
const CALCULATION_FAULTS = { missing: "a tag is faulty", non_finite: "undefined" };
export const tagFault = (tag) => (tag.formula && CALCULATION_FAULTS[tag.fault]) || fault(tag.fault);

/** `sensor` says whether frames that are not predicted do arrive. */
export function reason(code, sensor) {
  if (code === "no_data" && sensor.late) return "Frames are late";
  const colon = code.indexOf(":");
  if (colon < 0) return capital(REASONS[code] ?? spaced(code));
  return `${code.slice(colon + 1)} is ${fault(code.slice(0, colon))}`;
}

export const STAGES = {
  drift: "Drifting",
  retraining: "Retraining",
  shadow: "Candidate on trial",
  awaiting_approval: "Candidate awaits approval",
};

/** The level and the word for an output. A unit that is stopped is no fault of the sensor. */
export const quality = (output) =>
  output.reasons.includes("stopped") ? ["notice", "Stopped"] : [output.quality, capital(output.quality)];

const error = (value) => number(value, 2);
const against = (event) => `error ${error(event.error)}, usually ${error(event.usual_error)}`;
export const trial = (each) =>
  each.labs
    ? `error ${error(each.error)} against the live ${error(each.live_error)} over ${counted(each.labs, "lab")}`
    : "no lab yet";

const EVENTS = {
  started: (e) => ["Started", `model ${e.model}, ${e.mode}`],
  no_data: (e) => [e.late ? "Frames fell behind" : "Frames stopped"],
  limits_widened: (e) => ["Limits widened", `labs show that the unit has run at these readings of ${e.tags.join(", ")} since ${moment(e.since)}`],
  data_resumed: () => ["Frames resumed"],
  clock_corrected: (e) => ["Clock set back", `to ${fullTime(e.to)}`],
  command: (e) => [`Command: ${e.op}`, e.client && `from ${e.client}`],
  drift: (e) => ["Drift", against(e)],
  recovered: (e) => ["Recovered", against(e)],
  settled: (e) => ["Settled at a higher error", against(e)],
  retrain_started: (e) => ["Retrain started", `on ${counted(e.labs, "lab")}, after ${e.cause === "command" ? "a command" : e.cause}`],
  retrain_failed: (e) => ["Retrain failed", e.reason],
  shadow_started: (e) => ["Trial started", e.candidates.map(spaced).join(", ")],
  awaiting_approval: (e) => ["Candidate awaits approval", trial(e)],
  discarded: (e) => ["Candidate discarded", `${spaced(e.candidate)}: ${trial(e)}`],
  promoted: (e) => [`Model ${e.model} promoted`, e.candidate === "bundle" ? "a new bundle" : trial(e)],
  rolled_back: (e) => [`Rolled back to model ${e.model}`, e.cause === "labs_withdrawn" && "the labs that the last model rested on were withdrawn"],
};

export const absence = (sensor) => (sensor.late ? "Late frames" : "No frames");

/** The outputs that an event is about; none if it is about the whole sensor. */
export const outputsOf = (event) => event.outputs ?? (event.output == null ? [] : [event.output]);

/** A headline, and perhaps a detail. */
export const happening = (event) => EVENTS[event.kind]?.(event) ?? [capital(spaced(event.kind))];
