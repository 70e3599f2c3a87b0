// The first page's controls: they make the request, and its explanation is drawn.

import { Latest, call } from "./api.js";
import { $, el, fill, userButton } from "./dom.js";
import { drawFitting } from "./fitting.js";
import { drawPacket } from "./packet.js";

const OFFERED = 6;
const IN_A_RECEIPT = ["budget", "slider", "to-floor", "to-default", "name", "now", "unit", "reserve"];

let spec;
let user = null; // As it was submitted, so that a drag never asks about half an id.
let receipt = "";
let shown = null;

const explanation = new Latest(ask, draw, fail);

async function ask(signal) {
  const number = (id) => ($(id).value === "" ? null : Number($(id).value));
  const options = receipt
    ? { receipt }
    : {
        budget: number("budget"),
        reserve: number("reserve"),
        unit: $("unit").value,
        name: $("name").value,
        now: $("now").value.trim() || null,
      };
  const inputs = $("inputs").value.trim() || "{}";
  try {
    JSON.parse(inputs);
  } catch (error) {
    throw new Error(`inputs: must be JSON (${error.message}).`);
  }
  // The inputs go as they were typed: JavaScript would write 1.0 as 1, and a receipt would not know them.
  const body = `${JSON.stringify({ user, ...options }).slice(0, -1)},"inputs":${inputs}}`;
  return call("v1/explain", { body, signal });
}

function draw(found) {
  shown = found;
  $("page-one").ariaBusy = false;
  if (receipt) for (const id of ["budget", "name", "unit", "reserve"]) $(id).value = found[id];
  // The slider spans the budgets that make a difference to this user. The field takes any.
  const reach = (Math.max(found.full, found.floor) + found.reserve) * 1.1;
  const step = Math.max(10 ** Math.floor(Math.log10(reach / 50)), 1);
  const most = Math.min(Math.ceil(reach / step) * step, spec.max_budget ?? Infinity);
  Object.assign($("slider"), { max: most, step, value: $("budget").value });
  $("one-error").textContent = "";
  $("dial").hidden = $("fitting").hidden = false;
  $("dial").classList.remove("failed");
  drawFitting(found, most, Boolean(receipt));
  drawPacket(found);
}

function fail(error) {
  $("page-one").ariaBusy = false;
  $("one-error").textContent = error.message;
  $("fitting").hidden = true;
  $("dial").classList.add("failed"); // Its controls stay, since the budget may be what is wrong.
  fill($("verdict"));
}

function submit(chosen) {
  user = chosen;
  receipt = $("receipt").value.trim();
  for (const id of IN_A_RECEIPT) $(id).disabled = Boolean(receipt);
  $("to-floor").hidden = $("to-default").hidden = Boolean(receipt);
  $("to-live").hidden = !receipt;
  $("invitation").hidden = true;
  $("page-one").ariaBusy = true;
  for (const button of $("offered").querySelectorAll("button")) button.ariaPressed = button.textContent === user;
  explanation.restart();
}

export function chooseUser(chosen) {
  $("user").value = chosen;
  $("receipt").value = "";
  submit(chosen);
}

function setBudget(budget) {
  $("budget").value = $("slider").value = budget;
  explanation.follow();
}

async function offerUsers() {
  const { users } = await call("v1/users").catch(() => ({ users: [] })); // Only an admin is offered any.
  fill($("users"), users.map((each) => new Option("", each)));
  const buttons = users.slice(0, OFFERED).map((each) => userButton(each, chooseUser));
  fill($("offered"), users.length > 0 && el("span.note", "From the log"), buttons);
}

export function setUpOneUser(given) {
  spec = given;
  fill($("name"), spec.packets.map((name) => new Option(name)));
  $("name").value = "default";
  $("unit").value = spec.unit;
  $("budget").value = spec.budget;
  $("inputs").parentElement.hidden = spec.inputs.length === 0;
  $("inputs").placeholder = `{${spec.inputs.map((name) => `"${name}": […]`).join(", ")}}`;

  const on = (id, type, listener) => $(id).addEventListener(type, listener);
  on("request", "submit", (event) => {
    event.preventDefault();
    // A text field drops an id's line breaks, so an id that was chosen and not edited stays as it was.
    submit(user?.replace(/[\r\n]/g, "") === $("user").value ? user : $("user").value);
  });
  for (const id of ["name", "now", "unit", "reserve", "inputs"]) {
    on(id, "change", () => user !== null && explanation.restart());
  }
  on("slider", "input", () => setBudget($("slider").value));
  on("budget", "input", () => {
    if (!$("budget").validity.valid) return;
    $("slider").value = $("budget").value;
    explanation.follow();
  });
  on("to-floor", "click", () => setBudget(shown.floor + shown.reserve));
  on("to-default", "click", () => {
    $("unit").value = spec.unit;
    setBudget(spec.budget);
  });
  on("to-live", "click", () => {
    chooseUser(user);
    $("slider").focus();
  });
  on("exact", "change", () => drawPacket(shown));
  offerUsers();
}
