// Draws an explanation's figures: the verdict, the budget's scale, the sections and the ladder.

import { $, bar, el, figure, fill, key, percent, sized, table } from "./dom.js";

const SHORT_ROWS = 16;

/** `most` is the budget at the slider's end. */
export function drawFitting(found, most, isPast) {
  $("fitting").classList.toggle("short", found.sections.length + found.steps.length <= SHORT_ROWS);
  drawVerdict(found, isPast);
  drawScale(found, most);
  found.error ? drawFloor(found) : drawSections(found);
  drawLadder(found);
}

function drawVerdict(found, isPast) {
  const { unit, size, floor, reserve, stopped_at: step } = found;
  const fact = (name, value) => el("span", `${name} `, el("b", value), " ");
  const outcome = found.error
    ? el("span.badge.bad", "No packet fits")
    : el(`span.badge.${step ? "cut" : "good"}`, step ? `Fits after step ${step}` : "Fits before any step");
  fill(
    $("verdict"),
    isPast && el("span.badge.past", "Rebuilt from the receipt"),
    outcome,
    !found.error && [fact("Size", `${figure(size)} ${unit}`), fact("Margin", figure(found.margin))],
    reserve > 0 && fact("Reserve", figure(reserve)),
    fact("Floor", figure(floor)),
    fact("Before the ladder", figure(found.full)),
    isPast && fact("Clock", found.now.replace(/\.\d+/, "").replace("+00:00", "Z")),
  );
}

function drawScale({ floor, full, reserve, steps }, most) {
  const ticks = [];
  let size = full;
  for (const step of steps) {
    size -= step.could_save;
    if (step.could_save > 0 && size > floor) ticks.push(sized(el("i.tick"), size + reserve, most));
  }
  const zones = bar(most, ["whole", most], ["cutting", full + reserve], ["under", floor + reserve]);
  const keys = [key("under", "below the floor"), key("cutting", "the ladder cuts"), key("whole", "no step is needed")];
  fill($("scale"), el("div.zones", zones, ticks), el("div.legend", keys));
}

function named({ name, shown, total }) {
  return [el("code", name), total > 0 && el("span.note", ` ${figure(shown)}${shown < total ? `/${figure(total)}` : ""}`)];
}

function drawSections({ sections, size, unit }) {
  const widest = Math.max(...sections.flatMap((each) => [each.full, each.size]));
  const rows = sections.map((each) => [
    named(each),
    bar(widest, ["gone", each.full], ["kept", each.size], ["firm", Math.min(each.floor, each.size)]),
    figure(each.size),
    percent(each.size / size),
  ]);
  $("sections-title").textContent = "Sections";
  fill($("legend"), key("firm", "floor"), key("kept", "kept"), key("gone", "cut"));
  fill($("sections"), table(["Section, items", "Size", `>${unit}`, ">Share"], rows, ["Whole packet", "", figure(size), ""]));
}

function drawFloor({ sections, floor, unit }) {
  const parts = sections.filter((each) => each.floor > 0).sort((one, other) => other.floor - one.floor);
  const rows = parts.map((each) => [
    named(each),
    bar(parts[0].floor, ["firm", each.floor]),
    figure(each.floor),
    percent(each.floor / floor),
  ]);
  $("sections-title").textContent = "What the floor is made of";
  fill($("legend"));
  fill($("sections"), table(["Section, items", "Size", `>${unit}`, ">Share"], rows, ["Floor", "", figure(floor), ""]));
}

function drawLadder({ steps, stopped_at: stop }) {
  const fired = steps.filter((step) => step.outcome === "fired");
  $("ladder-note").textContent = steps.length ? `${fired.length} of ${steps.length} steps fired` : "The spec has none";
  const rung = (step) => {
    const hasFired = step.outcome === "fired";
    const change = `${step.saved < 0 ? "+" : "−"}${figure(Math.abs(step.saved))}`;
    return el(
      `li.${hasFired ? "fired" : "idle"}`,
      el("span.number", String(step.number)),
      el("div", el("code", step.step), hasFired && el("p.why", step.why)),
      el("span.saved", hasFired ? change : step.outcome, step.number === stop && el("b", "fits here")),
    );
  };
  fill($("ladder"), steps.map(rung));
}
