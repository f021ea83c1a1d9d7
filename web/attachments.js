// What goes with a message: `images`, as data URLs, and text `files`, as {name, text}.

import { element, iconButton, toast } from "./dom.js";
import { bytes } from "./format.js";

const IMAGE_TYPES = ["image/jpeg", "image/png", "image/webp", "image/gif", "image/bmp"];
const MAX_TEXT_BYTES = 4 << 20;

export const thumbnail = (url) => element("img.thumbnail", { src: url, alt: "An attached image" });

export function fileView({ name, text }) {
  const view = element("details.file", {}, element("summary", { dir: "auto" }, name));
  view.addEventListener("toggle", () => view.append(element("pre", { tabIndex: 0 }, text)), { once: true });
  return view;
}

/** No line of the file can close its fence. */
function quoteFile({ name, text }) {
  const fence = "`".repeat((text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), 3));
  return `${name}\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
}

/** What the model reads: the files, and then the text. */
export const withFiles = (files, text) => [...files.map(quoteFile), text].filter(Boolean).join("\n\n");

function read(file, method) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader[method](file);
  });
}

/** A byte-order mark chooses UTF-16. */
async function readText(file) {
  const text = await read(file, "readAsText");
  if (/[\0\uFFFD]/.test(text)) throw new Error(`${file.name} is not text in UTF-8. Save it so, or paste its text.`);
  return text.replace(/\r\n?/g, "\n");
}

/** Files that wait to be sent: chosen, pasted or dropped. */
export class Tray {
  static hasVision = false;

  images = [];
  files = [];
  onchange = () => {};

  /** They show in `view`. `button` opens a chooser, and `zone` takes pastes and drops. */
  constructor(view, button, zone) {
    this.view = view;
    view.classList.add("attachments");
    const chooser = element("input", { type: "file", multiple: true, hidden: true });
    button.after(chooser);
    button.onclick = () => chooser.click();
    chooser.onchange = () => {
      this.#add([...chooser.files]);
      chooser.value = "";
    };
    zone.onpaste = zone.ondrop = (event) => {
      const data = event.clipboardData ?? event.dataTransfer;
      // A spreadsheet copies its cells as text and as a picture.
      if (data.files.length === 0 || event.clipboardData?.types.includes("text/plain")) return;
      event.preventDefault();
      event.stopPropagation();
      this.#add([...data.files]);
    };
    zone.ondragover = (event) => event.preventDefault();
  }

  get contents() {
    return { images: this.images, files: this.files };
  }

  get isEmpty() {
    return this.images.length + this.files.length === 0;
  }

  set({ images = [], files = [] } = {}) {
    Object.assign(this, { images, files });
    const removable = (view, label, rest) => element("span", {}, view, iconButton("close", label, () => this.#change(rest)));
    this.view.replaceChildren(
      ...images.map((url, i) => removable(thumbnail(url), "Remove the image", { images: images.toSpliced(i, 1) })),
      ...files.map((file, i) => removable(fileView(file), `Remove ${file.name}`, { files: files.toSpliced(i, 1) })));
  }

  #change(part) {
    this.set({ ...this.contents, ...part });
    this.onchange();
  }

  async #add(files) {
    for (const file of files) await this.#take(file).catch((error) => toast(error.message));
  }

  async #take(file) {
    if (file.type.startsWith("image/") && file.type !== "image/svg+xml") {
      if (!Tray.hasVision) throw new Error("This model cannot see images.");
      if (!IMAGE_TYPES.includes(file.type)) throw new Error(`${file.name} is not a JPEG, PNG, WebP, GIF or BMP image.`);
      const url = await read(file, "readAsDataURL");
      return this.#change({ images: [...this.images, url] });
    }
    if (file.size > MAX_TEXT_BYTES) throw new Error(`${file.name} is larger than ${bytes(MAX_TEXT_BYTES)}.`);
    const text = await readText(file);
    if (text.startsWith("%PDF-")) throw new Error(`${file.name} is a PDF. Paste its text instead.`);
    this.#change({ files: [...this.files, { name: file.name, text }] });
  }
}
