// Images that wait to be sent: chosen, pasted or dropped.

import { element, iconButton, toast } from "./dom.js";

const TYPES = ["image/jpeg", "image/png", "image/webp", "image/gif", "image/bmp"];

export const thumbnail = (url) => element("img.thumbnail", { src: url, alt: "An attached image" });

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export class ImageTray {
  urls = [];

  /** They show in `view`. `button` opens a chooser, and `zone` takes pastes and drops. */
  constructor(view, button, zone) {
    Object.assign(this, { view, button });
    view.classList.add("images");
    const chooser = element("input", { type: "file", accept: TYPES.join(), multiple: true, hidden: true });
    button.after(chooser);
    button.onclick = () => chooser.click();
    chooser.onchange = () => {
      this.#add([...chooser.files]);
      chooser.value = "";
    };
    const receive = (event) => {
      const data = event.clipboardData ?? event.dataTransfer;
      // A spreadsheet copies its cells as text and as a picture.
      if (data.files.length === 0 || event.clipboardData?.types.includes("text/plain")) return;
      event.preventDefault();
      this.#add([...data.files]);
    };
    zone.onpaste = zone.ondrop = receive;
    zone.ondragover = (event) => event.preventDefault();
  }

  allow(hasVision) {
    this.button.hidden = !hasVision;
  }

  set(urls) {
    this.urls = urls;
    const remove = (index) => iconButton("close", "Remove the image", () => this.set(urls.toSpliced(index, 1)));
    this.view.replaceChildren(...urls.map((url, index) => element("span", {}, thumbnail(url), remove(index))));
  }

  async #add(files) {
    if (this.button.hidden) return toast("This model cannot see images.");
    for (const file of files) {
      const url = TYPES.includes(file.type) && (await dataUrl(file).catch(() => null));
      if (url) this.set([...this.urls, url]);
      else toast(`${file.name} cannot be read as a JPEG, PNG, WebP, GIF or BMP image.`);
    }
  }
}
