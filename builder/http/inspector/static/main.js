// Asks for a token where the service wants one, and switches between the two pages.

import { loadAllUsers, setUpAllUsers } from "./all-users.js";
import { call, useToken } from "./api.js";
import { $ } from "./dom.js";
import { chooseUser, setUpOneUser } from "./one-user.js";

let isOpen = false;
let hasLoadedAll = false;

function showPage() {
  const page = location.hash === "#all" ? "all" : "one";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  $("page-one").hidden = !isOpen || page !== "one";
  $("page-all").hidden = !isOpen || page !== "all";
  if (!$("page-all").hidden && !hasLoadedAll) {
    hasLoadedAll = true;
    loadAllUsers();
  }
}

function inspect(user) {
  location.hash = "#one";
  showPage();
  chooseUser(user);
  $("user").focus();
}

async function open(hasToken) {
  let spec;
  try {
    spec = await call("v1/spec");
  } catch (error) {
    const needsToken = hasToken || error.status === 401;
    $("start-error").textContent = needsToken && !hasToken ? "" : error.message;
    $("sign-in").hidden = !needsToken;
    $("token").focus();
    return;
  }
  if (isOpen) return;
  isOpen = true;
  $("start-error").textContent = $("token").value = "";
  $("sign-in").hidden = true;
  $("forget").hidden = !hasToken;
  $("spec-name").textContent = spec.name;
  setUpOneUser(spec);
  setUpAllUsers(spec, inspect);
  showPage();
  $("user").focus();
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken($("token").value.trim());
  open(true);
});
$("forget").addEventListener("click", () => location.reload());
addEventListener("hashchange", showPage);
showPage();
open(false);
