// The status tab. It reads /metrics once a second while it is in view, and otherwise less often.

import { request } from "./api.js";
import { byId, element, meter, recall, remember, shape } from "./dom.js";
import { bytes, count, duration, percent, plural, rate } from "./format.js";

const SPAN = 300_000; // Milliseconds in a chart.

const RATES = {
  "Generating": (m) => m.generation_tokens_total,
  "Reading new prompt tokens": (m) => m.prompt_tokens_total - m.prefix_cache_hits_total,
};

let server = null;
let timer;
// Each has its `time`, and by each model's id, the `totals` that RATES counts.
let readings = recall("session", "readings") ?? [];

/** Each model's metrics, by their names without the prefix. */
function parse(text) {
  const models = new Map();
  for (const [, name, label, value] of text.matchAll(/^\w+:(\w+)\{.*?model_name=("(?:\\.|[^"\\])*").*\} (\S+)$/gm)) {
    const id = JSON.parse(label);
    if (!models.has(id)) models.set(id, {});
    models.get(id)[name] = Number(value);
  }
  return models;
}

function chart(title, which) {
  const known = readings.filter(({ totals }) => Object.hasOwn(totals, server.served_model_name));
  const total = ({ totals }) => totals[server.served_model_name][which];
  const rates = known.slice(1).map((now, index) =>
    Math.max(0, (1000 * (total(now) - total(known[index]))) / (now.time - known[index].time)) || 0);
  const peak = Math.max(0, ...rates);
  const x = (reading) => (100 * (1 - (known.at(-1).time - reading.time) / SPAN)).toFixed(2);
  const points = rates.map((value, index) => `${x(known[index + 1])},${38 - (36 * value) / (peak || 1)}`).join(" ");
  return element("figure.chart.card", {},
    element("figcaption", {}, element("span", {}, title), element("span", {}, `peak ${rate(peak)} in 5 minutes`)),
    element("p", {}, element("strong", {}, rates.length > 0 ? rate(rates.at(-1)) : "–"), " tokens/s"),
    shape("svg", { viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": true },
      shape("polygon", { points: `${known[1] ? x(known[1]) : 100},40 ${points} 100,40` }), shape("polyline", { points })));
}

function gauge(title, value, detail, share) {
  return element("div.card", {}, element("dt", {}, title),
    element("dd", {}, element("strong", {}, value), share !== undefined && meter(share), detail));
}

function ratio(title, part, whole, noun) {
  if (!whole) return gauge(title, "–", `No ${noun}s yet`, 0);
  return gauge(title, percent(part / whole), `${count(part)} of ${plural(whole, noun)}`, part / whole);
}

function gauges(m) {
  const [streams, budget] = [server.max_running_requests, server.cache_size];
  const replies = m.time_to_first_token_seconds_count;
  return [
    gauge("Running", `${m.num_requests_running} of ${streams}`, `${count(m.num_requests_waiting)} waiting`,
      m.num_requests_running / streams),
    gauge("Request memory", percent(m.kv_cache_usage_perc), "Of the room for KV and state", m.kv_cache_usage_perc),
    budget
      ? gauge("State cache", bytes(m.state_cache_bytes), `Of ${bytes(budget)}`, m.state_cache_bytes / budget)
      : gauge("State cache", "Off", "Every prompt is read in full"),
    ratio("Reused", m.prefix_cache_hits_total, m.prefix_cache_queries_total, "prompt token"),
    ratio("Drafts accepted", m.spec_decode_num_accepted_tokens_total, m.spec_decode_num_draft_tokens_total, "draft"),
    gauge("First token", replies ? duration((1000 * m.time_to_first_token_seconds_sum) / replies) : "–",
      `The mean over ${plural(replies, "request")}`),
  ];
}

function record(models) {
  const time = Date.now();
  if (time - readings.at(-1)?.time < 500) return; // One token would be a high rate.
  const totals = Object.fromEntries([...models].map(([id, m]) => [id, Object.values(RATES).map((total) => total(m))]));
  readings = [...readings.filter((reading) => reading.time >= time - SPAN), { time, totals }];
  remember("session", "readings", readings);
}

async function poll() {
  if (!server) return;
  try {
    const models = parse(await (await request("metrics", { mayAsk: false })).text());
    record(models);
    byId("charts").replaceChildren(...Object.keys(RATES).map(chart));
    byId("gauges").replaceChildren(...gauges(models.get(server.served_model_name)));
    Object.assign(byId("status-note"), { className: "note", textContent: "Live, for all clients of this model." });
  } catch (error) {
    Object.assign(byId("status-note"), { className: "problem", textContent: error.message });
    if (error.status === 401) return;
  }
  clearTimeout(timer);
  timer = setTimeout(poll, byId("status").hidden || document.hidden ? 5000 : 1000);
}

export const status = {
  describe(described) {
    server = described;
    const facts = {
      Model: server.model_path,
      Architecture: server.architecture,
      Parameters: count(server.parameters),
      Weights: `${bytes(server.weight_bytes)}, ${server.quantization === "auto" ? "as in the file" : server.quantization}`,
      Context: plural(server.context_length, "token"),
      Device: server.device === "cpu" ? `cpu, ${server.isa}, ${plural(server.threads, "thread")}` : server.device,
      Version: server.version,
    };
    byId("facts").replaceChildren(
      ...Object.entries(facts).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
    byId("notices").replaceChildren(...server.notices.map((notice) => element("li", {}, notice)));
    byId("tab-status").classList.toggle("noticed", server.notices.length > 0);
    poll();
  },
  open: poll,
};
