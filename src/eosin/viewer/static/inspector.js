// What the model said of the case, or of the chosen part of it.
import { get, isAbort, latest } from "./api.js";
import { $, area, dot, fill, flags, h, note, number, percent } from "./dom.js";
import { showEvidence, showNeighbours } from "./reasons.js";
import { showReview } from "./review.js";
import { clearPart } from "./selection.js";
import { about, colourOf, now, on } from "./store.js";

const FEWEST_BARS = 3;
const STATUSES = {
  declined: ["Declined", "It is unlike anything that the model was trained on."],
  no_tissue: ["No tissue", ""],
  failed: ["Failed", ""],
};
const nextSignal = latest();

function showFacts() {
  const { name, patient, label, part: set, size } = now.case;
  const { box, isTile } = now.part ?? {};
  const facts = [patient && `Patient ${patient}`, label && `labelled ${label}`, set === "test" && "test set"];
  Object.assign($("#name"), { textContent: name.split(/[\\/]/).at(-1), title: name });
  fill(
    $("#facts"),
    note([...facts, size && `${size.map(number).join(" × ")} px`].filter(Boolean).join(" · ")),
    box && note(`${isTile ? "Tile" : "Region"} at ${box[0]}, ${box[1]}`, h("button", { onclick: clearPart }, "Whole case")),
  );
}

function bar([name, share], plausible, areas) {
  return h(
    plausible.includes(name) ? "div.bar.plausible" : "div.bar",
    {},
    h("span", { title: name }, name),
    h("span.track", { title: percent(share) }, h("i", { style: { width: `${100 * share}%`, background: colourOf(name) } })),
    h("span", {}, name in areas ? (areas[name] ? area(areas[name]) : "none") : percent(share)),
  );
}

function figure([name, value]) {
  const words = name.replaceAll("_", " ").replace(/\bum(?=2?\b)/, "µm").replace(/(?<=[mµ]m)2/, "²");
  return [h("dt", {}, words), h("dd", {}, number(Number.isInteger(value) ? value : Number(value.toPrecision(3))))];
}

function showResult(result) {
  const { predicted, probabilities, plausible, status, error, attention, flags: marks } = result;
  const { areas = {}, figures = [] } = result;
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const bars = ranked.filter(([name, share], rank) => rank < FEWEST_BARS || share >= 0.05 || plausible.includes(name));
  const [title, why] = STATUSES[status] ?? [predicted];
  const isMosaic = Object.keys(areas).length > 0;
  fill(
    $("#result"),
    (title || marks.length > 0) && h("div.verdict", {}, predicted && dot(colourOf(predicted)), title, flags(marks)),
    bars.map((entry) => bar(entry, plausible, areas)),
    isMosaic && bars.length > 0 && note("Mean probability over the tiles, and the area called each class."),
    !isMosaic && plausible.length > 0 && note(`Plausible: ${plausible.join(", ")}`),
    attention != null && note(`Attention ${attention.toPrecision(2)}: this tile's weight in the slide's result.`),
    (error || why) && note(error || why),
    figures.length > 0 && h("dl.figures", {}, figures.map(figure)),
  );
}

/** Run `work`, and if it fails say why in its own part of the panel. */
function within(section, work) {
  return work.catch((error) => isAbort(error) || fill($(section), note(error.message)));
}

on("open", () => {
  nextSignal();
  $("#inspector").scrollTop = 0;
});

on("subject", async () => {
  const [signal, subject] = [nextSignal(), now.part ?? now.case];
  const { id, is_slide, unreadable } = now.case;
  const box = subject.box;
  showFacts();
  showResult(subject);
  showReview();
  fill($("#why"), is_slide && !box && about.can_question && note("Click a tile to see why, or shift-drag a region."));
  fill($("#similar"));
  if (about.is_trained && now.case.part === "") {
    fill($("#why"), note("The scores are held out. The outlines are by the final model, which has seen this image."));
  }
  if (unreadable || !about.can_question) return;
  const isWholeSlide = is_slide && !box;
  if (about.has_slide_library || (about.has_library && !isWholeSlide)) within("#similar", showNeighbours(id, box, signal));
  if (isWholeSlide || about.kind === "archive") return;
  if (!subject.status) {
    const answer = get(`cases/${id}/answer`, { box }, signal).then((said) => {
      showResult(Object.assign(subject, said));
      showReview();
    });
    await within("#result", answer);
  }
  if (!signal.aborted && !(subject.status in STATUSES)) {
    const name = subject.predicted || about.target;
    showEvidence(id, box, name, signal, (work) => within("#why", work));
  }
});
