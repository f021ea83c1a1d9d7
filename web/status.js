// The status tab. It reads /metrics once a second, and only while it is in view.

import { request } from "./api.js";
import { byId, element, meter, shape } from "./dom.js";
import { bytes, count, duration, percent, plural, rate } from "./format.js";

const SPAN = 60; // Readings in a chart.

const RATES = {
  "Generating": (m) => m.generation_tokens_total,
  "Reading new prompt tokens": (m) => m.prompt_tokens_total - m.prefix_cache_hits_total,
};

let server = null;
let readings = []; // Each has the metrics by their names without the prefix, and its `time`.
let polling = false;

function parse(text) {
  const samples = text.matchAll(/^\w+:(\w+)\{.*\} (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
}

function chart([title, total]) {
  const rates = readings.slice(1).map((now, index) => {
    const before = readings[index];
    return Math.max(0, (1000 * (total(now) - total(before))) / (now.time - before.time));
  });
  const peak = Math.max(0, ...rates);
  const left = SPAN - Math.max(1, rates.length);
  const points = rates.map((value, index) => `${left + index},${38 - (36 * value) / (peak || 1)}`).join(" ");
  return element("figure.chart.card", {},
    element("figcaption", {}, element("span", {}, title), element("span", {}, `peak ${rate(peak)}`)),
    element("p", {}, element("strong", {}, rates.length > 0 ? rate(rates.at(-1)) : "–"), " tokens/s"),
    shape("svg", { viewBox: `0 0 ${SPAN - 1} 40`, preserveAspectRatio: "none", "aria-hidden": true },
      shape("polygon", { points: `${left},40 ${points} ${SPAN - 1},40` }), shape("polyline", { points })));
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

async function poll() {
  if (polling) return;
  polling = true;
  readings = [];
  while (server && !byId("status").hidden && !document.hidden) {
    try {
      const metrics = parse(await (await request("metrics", { mayAsk: false })).text());
      readings = [...readings.slice(-SPAN), { ...metrics, time: performance.now() }];
      byId("charts").replaceChildren(...Object.entries(RATES).map(chart));
      byId("gauges").replaceChildren(...gauges(metrics));
      Object.assign(byId("status-note"), { className: "note", textContent: "Live, for all clients of this server." });
    } catch (error) {
      readings = [];
      Object.assign(byId("status-note"), { className: "problem", textContent: error.message });
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  polling = false;
}

document.addEventListener("visibilitychange", poll);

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
