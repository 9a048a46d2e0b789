// Writing a message: its text, its images, and the commands that fit what is typed.

import { get } from "./api.js";
import { h, icon, iconButton, swap, toast } from "./dom.js";
import { randomName } from "./shell.js";

const LARGEST_BYTES = 900e3; // three such fit the gateway's 4 MiB
const LONGEST_SIDE = 1800;

/** A phone's photo is made smaller, as the model's provider would make it anyway. */
async function upload(file) {
  let [name, body] = [file.name, file];
  if (file.size > LARGEST_BYTES || !/^image\/(png|jpeg|gif|webp)$/.test(file.type)) {
    const image = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${name} is not an image that this browser can read.`)));
    const scale = Math.min(LONGEST_SIDE / Math.max(image.width, image.height), 1);
    const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    [name, body] = [`${name.replace(/\.\w+$/, "")}.jpg`, await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 })];
  }
  const reader = new FileReader();
  reader.readAsDataURL(body);
  await new Promise((read) => (reader.onloadend = read));
  return { name, data: reader.result.split(",")[1] };
}

export function composer({ agent, session, send, stop }) {
  const saved = `fleetlog.draft.${session}`;
  let [files, key, isSending] = [[], randomName(12), false];
  const [chips, hints] = [h("div.chips"), h("div.hints")];
  const field = h("textarea", { rows: 1, "aria-label": "Message", placeholder: `Message ${agent}`, "data-focus": true, oninput: changed, onkeydown, onpaste: (event) => attach(event.clipboardData.files) });
  const picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const stopper = h("button.stop", { type: "button", hidden: true, onclick: stop, title: "Esc" }, icon("stop"), "Stop");
  let commands = {};
  get(`/app/commands/${encodeURIComponent(agent)}`).then((found) => [(commands = found), hint()], () => {});
  field.value = sessionStorage.getItem(saved) ?? "";

  function changed() {
    key = randomName(12); // a send that is repeated unchanged keeps its key, and so is stored once
    if (field.value.length < 1e5) sessionStorage.setItem(saved, field.value);
    field.rows = Math.min(field.value.split("\n").length, 8);
    hint();
    swap(chips, files.map((file) => h("button.chip", { type: "button", "aria-label": `Remove ${file.name}`, onclick: () => remove(file) }, icon("image"), file.name, " ×")));
  }

  function hint() {
    const fitting = /^\/[\w-]*$/.test(field.value) ? Object.entries(commands).filter(([name]) => `/${name}`.startsWith(field.value)) : [];
    swap(hints, fitting.map(([name, purpose]) => h("button", { type: "button", onclick: () => complete(name) }, h("code", `/${name}`), h("span.faint", purpose))));
  }

  function complete(name) {
    field.value = `/${name} `;
    field.focus();
    changed();
  }

  function remove(file) {
    files = files.filter((each) => each !== file);
    changed();
  }

  async function attach(chosen) {
    for (const file of [...chosen]) await upload(file).then((found) => files.push(found), (error) => toast(error.message));
    picker.value = "";
    changed();
  }

  function onkeydown(event) {
    const hasKeyboard = matchMedia("(pointer: fine)").matches;
    if (event.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey && (hasKeyboard || event.ctrlKey || event.metaKey)) onsubmit(event);
    else if (event.key === "Tab" && !event.shiftKey && hints.firstChild) [event.preventDefault(), hints.firstChild.click()];
  }

  async function onsubmit(event) {
    event.preventDefault();
    const text = field.value;
    if (isSending || (!text.trim() && !files.length)) return;
    isSending = true;
    try {
      await send(text, files, key);
      [field.value, files] = [field.value.startsWith(text) ? field.value.slice(text.length) : field.value, []];
      changed();
    } catch (error) {
      toast(error.message);
    }
    isSending = false;
  }

  const ondrop = (event) => event.dataTransfer.files.length && [event.preventDefault(), attach(event.dataTransfer.files)];
  const sender = h("button.round.primary", { "aria-label": "Send", title: "Enter" }, icon("send"));
  return {
    element: h("form.composer.column", { onsubmit, ondrop }, hints, chips, h("div.box", iconButton("image", "Attach an image", () => picker.click()), field, stopper, sender), picker),
    escape: (event) => event.key === "Escape" && !event.isComposing && !stopper.hidden && stop(),
    busy: (isBusy) => (stopper.hidden = !isBusy),
  };
}
