// Layers of outlines, which the server draws, and what all layers share.
import { get } from "./api.js";
import { $, dot, fill, h, note, number } from "./dom.js";
import { map, tileLayer } from "./stage.js";
import { on } from "./store.js";

/** The choice outlasts the case. */
const wanted = new Set(["objects", "truth"]);

function control(id, name, signal) {
  const legend = note();
  const layer = tileLayer(`outlines/${name}`, signal, { pane: "outlines", className: name });
  const box = h("input", { type: "checkbox", checked: wanted.has(name), onchange: update });

  async function update() {
    wanted[box.checked ? "add" : "delete"](name);
    layer.remove();
    fill(legend, box.checked && h("span.waiting", {}, `Loading ${name}…`));
    if (!box.checked) return;
    const labels = await get(`cases/${id}/outlines/${name}`, {}, signal).catch((error) => {
      fill(legend);
      throw error;
    });
    if (!box.checked) return;
    fill(legend, labels.map((one) => h("span", {}, dot(one.colour), `${one.label || name} ${number(one.count)}`)));
    layer.addTo(map);
  }

  update();
  return [h("label", {}, box, name[0].toUpperCase() + name.slice(1)), legend];
}

on("case", ({ id, outlines = [] }, signal) => {
  $("#layers").hidden = !outlines.length;
  fill($("#outlines"), outlines.map((name) => control(id, name, signal)));
});

function fade() {
  const opacity = $("#opacity").valueAsNumber;
  $("#opacity-value").value = opacity.toFixed(2);
  $("#stage").style.setProperty("--fill", opacity);
}

export const toggleLayers = () => $("#stage").classList.toggle("bare");

$("#layers").open = innerWidth > 860;
$("#opacity").oninput = fade;
fade();
