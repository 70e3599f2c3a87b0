// The second page: margins over users, lag and generations, and dead letters.

import { Latest, call } from "./api.js";
import { $, bar, counted, el, figure, fill, percent, table, userButton } from "./dom.js";

let inspect;

/** Returns a function that loads one card. A card that fails leaves the others alone. */
function card(id, waiting, ask, draw) {
  const explained = (error) => (error.status === 403 ? "This covers all users, so it needs an admin token." : error.message);
  const latest = new Latest(ask, (reply) => fill($(id), draw(reply)), (error) => fill($(id), el("p.error", explained(error))));
  $(id).ariaLive = "polite";
  return () => {
    fill($(id), el("p.empty", waiting));
    return latest.restart();
  };
}

const tile = (name, value, kind = "") => el(`div.tile.${kind}`, el("b", value), " ", el("span", name));
const block = (title, ...content) => el("div", el("h3", title), content);

function spread(title, { p50, p90, p99, histogram }) {
  const most = Math.max(...histogram.map((bin) => bin.users));
  const range = ({ low, high }) => (low === high ? figure(low) : `${figure(low)}–${figure(high)}`);
  const rows = histogram.map((bin) => [range(bin), bar(most, ["kept", bin.users]), figure(bin.users)]);
  const ranks = Object.entries({ p50, p90, p99 }).map(([name, value]) => `${name}\u00a0${figure(value)}`);
  return block(title, table(["Range", "Spread", ">Users"], rows), el("p.note", ranks.join(" · ")));
}

function drawMargins(found) {
  if (!found.users) return el("p.empty", "The log has no users yet.");
  const { users, unit, sections, steps, nearest } = found;
  const widest = Math.max(...sections.map((each) => each.share));
  const shares = sections.map((each) => [
    el("code", each.name),
    bar(widest, ["kept", each.share]),
    percent(each.share),
    figure(each.mean),
  ]);
  const fired = steps.filter((step) => step.fired > 0);
  const firings = fired.map((step) => [
    el("div.step", el("span.number", String(step.number)), el("code", step.step)),
    bar(users, ["track", users], ["cutting", step.fired]),
    figure(step.fired),
  ]);
  const room = found.budget - found.reserve;
  const near = nearest.map((each) => [
    userButton(each.user, inspect),
    bar(room, ["track", room], [each.floor > room ? "under" : "firm", each.floor]),
    figure(each.floor),
  ]);
  return [
    el(
      "div.tiles",
      tile(`measured, at ${figure(found.budget)} ${unit}`, counted(users, "user")),
      tile("fit before any step", figure(found.uncut), found.uncut ? "good" : ""),
      tile("are cut by the ladder", figure(found.cut), found.cut ? "cut" : ""),
      tile("have a floor over the budget", figure(found.over), found.over ? "bad" : ""),
      found.failed > 0 && tile("have a section that raised", figure(found.failed), "bad"),
    ),
    el(
      "div.blocks",
      el(
        "div.stack",
        block("Nearest to the floor", table(["User", "Of the budget", ">Floor"], near)),
        found.full && spread(`Size before the ladder, in ${unit}`, found.full),
        found.margin && spread(`Margin left, in ${unit}`, found.margin),
      ),
      block("Sections, before the ladder", table(["Section", "Size", ">Share", ">Mean"], shares)),
      block("Steps that fire", fired.length ? table(["Step", "Share", ">Users"], firings) : el("p.note", "None, at this budget.")),
    ),
  ];
}

function drawStatus({ log, lag, stale_s: staleSeconds }) {
  const rows = log.generations.map((each) => [
    el("code", each.name),
    el("span.marks", each.current && el("span.badge.good", "serves this spec"), el("span.badge", each.in_use ? "in use" : "not in use")),
    figure(each.lag),
  ]);
  return [
    el(
      "div.tiles",
      tile(`records, in ${counted(log.partitions, "partition")}`, figure(log.records)),
      tile("behind, in this builder", figure(lag), lag ? "cut" : "good"),
      tile("stale, at most", `${staleSeconds.toFixed(1)} s`),
      log.unfinished_erasures > 0 && tile("erasures are not finished", figure(log.unfinished_erasures), "cut"),
    ),
    table(["Generation", "State", ">Lag"], rows),
  ];
}

function drawDead({ letters, more }) {
  if (!letters.length) return el("p.empty", "There are no dead letters.");
  const letter = ({ origin, cause, record }) =>
    el("details.part", el("summary", el("code", origin), el("span.cause", cause)), el("pre.exact", record));
  const count = `${more ? "These are the first " : ""}${counted(letters.length, "dead letter")}. `;
  const list = el("div.letters", letters.map(letter));
  return [el("p.note", count, "To list them all in full, or resend corrected ones, run ", el("code", "daypack dead"), "."), list];
}

function askMargins(signal) {
  const query = new URLSearchParams({ sample: $("sample").value, name: $("survey-name").value, budget: $("survey-budget").value });
  return call(`v1/margins?${query}`, { signal });
}

const loadMargins = card("margins", "Reading the log…", askMargins, drawMargins);
const loadStatus = card("status", "Asking…", (signal) => call("v1/status", { signal }), drawStatus);
const loadDead = card("dead", "Reading…", (signal) => call("v1/dead-letters", { signal }), drawDead);

export function loadAllUsers() {
  loadMargins();
  loadStatus();
  loadDead();
}

export function setUpAllUsers(spec, onUser) {
  inspect = onUser;
  fill($("survey-name"), spec.packets.map((name) => new Option(name)));
  $("survey-name").value = "default";
  $("survey-budget").value = spec.budget;
  $("survey").addEventListener("submit", (event) => {
    event.preventDefault();
    loadMargins();
  });
  $("refresh-status").addEventListener("click", loadStatus);
  $("refresh-dead").addEventListener("click", loadDead);
}
