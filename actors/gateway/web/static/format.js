// Times in the instance's time zone, money and counts.

let timeZone = "UTC";
const formats = new Map();

export function useZone(name) {
  try {
    timeZone = new Intl.DateTimeFormat("en", { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    timeZone = "UTC"; // the browser's list of zones can be older than the server's
  }
  formats.clear();
}

function format(time, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en-GB", { timeZone, ...options }));
  return formats.get(key).format(new Date(time));
}

export const day = (time) => format(time, { weekday: "short", day: "numeric", month: "short" });
export const weekday = (time) => format(time, { weekday: "short" });
export const clock = (time) => format(time, { timeStyle: "short" });
export const exact = (time) => format(time, { timeStyle: "medium" });

export function when(time) {
  if (Math.abs(Date.now() - new Date(time)) > 300 * 86400e3) return format(time, { dateStyle: "medium" });
  return day(time) === day(Date.now()) ? clock(time) : `${day(time)} ${clock(time)}`;
}

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60e3;
  if (minutes < 1) return "now";
  if (minutes < 60) return `${Math.floor(minutes)} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

export const length = (seconds) => (seconds < 90 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`);

/** What is not known is not zero. */
export const money = (usd) => (usd == null ? "–" : `$${usd.toFixed(usd && usd < 0.1 ? 4 : 2)}`);

export const count = (number) => (number == null ? "–" : new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(number));

export const total = (values) => (values.some((value) => value != null) ? values.reduce((sum, value) => sum + (value ?? 0), 0) : null);

export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A cost, with a mark if any of it is an estimate, and with what of it a subscription covers. */
export function cost({ cost_usd: usd, billed_usd: billed, estimated_usd: estimated }) {
  const shown = `${estimated ? "~" : ""}${money(usd)}`;
  if (!usd || billed == null || money(billed) === money(usd)) return shown;
  return billed ? `${shown} (${money(billed)} billed)` : `${shown} notional`;
}
