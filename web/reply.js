// Asks the server for the next turn of a conversation.

import { chosenModel, events, request } from "./api.js";
import { withFiles } from "./attachments.js";
import { keep, keepTurn } from "./store.js";

function message({ role, text, images = [], files = [], reasoning }) {
  const content = withFiles(files, text);
  if (images.length === 0) return { role, content, reasoning_content: reasoning || undefined };
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...parts, { type: "text", text: content }] };
}

const chance = ({ token, logprob }) => [token, Math.exp(logprob)];

/** A reply that is being written, after the turn `parent`. It is kept as it grows. */
export class Reply {
  #stopper = new AbortController();

  /** `settings` are a request's fields, and its `system` message. */
  constructor(conversation, parent, { system, ...settings }, onGrowth) {
    const model = chosenModel();
    this.conversation = conversation;
    this.turn = conversation.add({ role: "assistant", text: "", reasoning: "", model }, parent);
    const messages = conversation.path.filter((turn) => turn.role === "user" || turn.text).map(message);
    if (system) messages.unshift({ role: "system", content: system });
    this.save();
    keep(conversation);
    this.ended = this.#stream(JSON.stringify({ stream: true, model, messages, ...settings }), onGrowth);
  }

  stop() {
    this.#stopper.abort();
  }

  /** As it should be found if the page closes now. */
  save() {
    keepTurn(this.conversation, { ...this.turn, ending: "Stopped" });
  }

  async #stream(body, onGrowth) {
    const { turn } = this;
    const saver = setInterval(() => this.save(), 2000);
    try {
      const response = await request("v1/chat/completions", { body, signal: this.#stopper.signal });
      for await (const { choices: [choice], timings } of events(response)) {
        turn.text += choice.delta.content ?? "";
        turn.reasoning += choice.delta.reasoning_content ?? "";
        turn.timings = timings;
        for (const each of choice.logprobs?.content ?? []) (turn.tokens ??= []).push([each, ...each.top_logprobs].map(chance));
        if (choice.finish_reason === "length") turn.ending = "Cut off at the token or context limit";
        onGrowth();
      }
    } catch (error) {
      if (error.name === "AbortError") turn.ending = "Stopped";
      else turn.error = error.message;
    }
    clearInterval(saver);
    await keepTurn(this.conversation, turn);
  }
}
