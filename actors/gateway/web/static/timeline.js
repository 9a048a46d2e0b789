// A run's steps, to scrub through or to play at their own pace.

import { h, icon, iconButton, swap } from "./dom.js";

const LONGEST_PAUSE_MS = 1500;

function body({ kind, body: text }) {
  if (kind === "diff") return text.split("\n").map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span", `${line}\n`));
  try {
    const given = kind === "call" ? Object.entries(JSON.parse(text)) : null;
    return given?.map(([name, value]) => [h("b", `${name}: `), typeof value === "string" ? value : JSON.stringify(value), "\n"]) ?? text;
  } catch {
    return text; // a model can write arguments that are not JSON
  }
}

export function timeline() {
  let [scenes, playing] = [[], null];
  const slider = h("input", { type: "range", min: 0, max: 0, "aria-label": "Timeline", oninput: () => seek(slider.valueAsNumber) });
  const [marks, list, place, stage] = [h("div.marks"), h("ol.steps"), h("span.faint.place"), h("div.stage")];
  const player = iconButton("play", "Play or pause", () => (playing ? seek(slider.valueAsNumber) : play(slider.valueAsNumber < scenes.length - 1 ? slider.valueAsNumber : 0)));
  const time = (scene) => `+${scene.after_s.toFixed(1)} s`;

  function seek(index) {
    const scene = scenes[(slider.value = index)];
    playing = clearTimeout(playing);
    swap(player, icon("play"));
    slider.ariaValueText = `${time(scene)}, ${scene.title}`;
    place.textContent = time(scene);
    for (const parent of [marks, list]) [...parent.children].forEach((child, each) => (child.dataset.when = Math.sign(each - index)));
    list.scrollTop = list.children[index].offsetTop - list.clientHeight / 2;
    swap(stage, h("h3", scene.step && `Step ${scene.step}: `, scene.title), scene.body && h("pre", { tabindex: 0 }, body(scene)));
  }

  function play(index) {
    seek(index);
    if (index === scenes.length - 1 || !slider.isConnected) return;
    swap(player, icon("pause"));
    const pauseMs = (scenes[index + 1].after_s - scenes[index].after_s) * 1000;
    playing = setTimeout(() => play(index + 1), Math.min(Math.max(pauseMs, 500), LONGEST_PAUSE_MS));
  }

  return {
    element: h("section.card.timeline", h("div.row", player, h("div.track.grow", marks, slider), place), list, stage),
    show(latest) {
      if (latest.length === scenes.length) return;
      const wasAtEnd = slider.valueAsNumber >= scenes.length - 1;
      scenes = latest;
      slider.max = scenes.length - 1;
      swap(marks, scenes.map((scene) => h("i", { class: scene.kind })));
      const entry = (scene, index) => h("button", { tabindex: -1, onclick: () => seek(index) }, h("i", { class: scene.kind }), h("b", scene.title.split(":")[0]), h("span.line.grow.faint", scene.body.slice(0, 200)), h("time.faint", time(scene)));
      swap(list, scenes.map((scene, index) => h("li", entry(scene, index))));
      seek(wasAtEnd ? scenes.length - 1 : slider.valueAsNumber);
    },
  };
}
