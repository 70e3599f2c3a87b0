// Draws a packet from its exact text, with the cuts that it reports marked where they fall.

import { $, counted, el, figure, fill } from "./dom.js";

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^{}[\],:"]+/g;
const PREVIEW_CHARS = 160;

const opened = new Map(); // What the reader opened or closed stays so while they drag.

/** JSON.parse would round large numbers, write 1.0 as 1 and reorder keys, so values keep their own text. */
function parse(text) {
  const tokens = text.matchAll(TOKENS);
  const next = () => tokens.next().value;
  function value(first) {
    const closing = { "{": "}", "[": "]" }[first[0][0]];
    if (!closing) return { text: first[0] };
    const members = [];
    let token;
    while ((token = next())[0] !== closing) {
      members.push(closing === "}" ? { key: token[0], name: JSON.parse(token[0]), ...value(next()) } : value(token));
    }
    return { text: text.slice(first.index, token.index + 1), members };
  }
  return value(next());
}

function inWords(cut) {
  const phrases = [
    "shown" in cut && `${figure(cut.shown)} of ${figure(cut.total)} shown`,
    "max_items" in cut && `at most ${figure(cut.max_items)}`,
    "max_chars" in cut && `clipped to ${figure(cut.max_chars)} characters`,
    cut.dropped && "left out",
  ];
  return phrases.filter(Boolean).join(", ");
}

/** A cut names a field and not its items, so the field is marked in each item. */
function drawn(node, path, cuts) {
  if (!node.members) return el(node.text.startsWith('"') ? "span.string" : "span.literal", node.text);
  const members = node.members.map((member, at) => {
    const inner = member.key ? `${path}.${member.name}` : path;
    const name = member.key && el(cuts.has(inner) ? "mark" : "span.key", member.key);
    return [name ? [name, ": "] : null, drawn(member, inner, cuts), at < node.members.length - 1 && ", "];
  });
  const isFlat = node.members.every((member) => !member.members?.length) && node.text.length < 120;
  return [node.text[0], isFlat ? members : members.map((member) => el("div.member", member)), node.text.at(-1)];
}

function badges(name, cuts) {
  const own = [...cuts.values()].filter(({ field }) => field === name || field.startsWith(`${name}.`));
  return own.map((cut) => el("span.badge.cut", [cut.field.slice(name.length + 1), inWords(cut)].filter(Boolean).join(": ")));
}

function section(node, cuts, isOpen) {
  const cut = cuts.get(node.name);
  const preview = el("span.preview", node.text.slice(0, PREVIEW_CHARS));
  preview.ariaHidden = true;
  const body = el("div.json");
  const details = el("details.part", el("summary", el("code", node.name), badges(node.name, cuts), preview), body);
  const show = () => {
    if (!details.open || body.hasChildNodes()) return;
    const missing = cut?.total > cut?.shown && el("p.missing", `${counted(cut.total - cut.shown, "item")} not shown`);
    fill(body, drawn(node, node.name, cuts), missing);
    body.tabIndex = 0; // It scrolls.
  };
  details.open = opened.get(node.name) ?? isOpen;
  details.firstChild.addEventListener("click", () => opened.set(node.name, !details.open));
  details.addEventListener("toggle", show);
  show();
  return details;
}

export function drawPacket({ packet, error, sections }) {
  if (error) return fill($("packet"), el("p.error", error), el("p.note", "The caller gets this error, never a broken packet."));
  if ($("exact").checked) return fill($("packet"), el("pre.exact", packet));
  const parts = new Map(parse(packet).members.map((node) => [node.name, node]));
  const listed = (name) => JSON.parse(parts.get(name)?.text ?? "[]");
  const cuts = new Map(listed("truncated").map((cut) => [cut.field, cut]));
  const absent = (name, marks) => el("div.part.absent", el("code", name), marks);
  const draw = (name) => {
    if (parts.has(name)) return section(parts.get(name), cuts, $("fitting").matches(".short"));
    return cuts.has(name) && absent(name, badges(name, cuts));
  };
  const own = sections.map(({ name }) => name).filter((name) => name !== "truncated");
  const withheld = listed("withheld").map((name) => absent(name, el("span.badge.past", "withheld")));
  return fill($("packet"), own.map(draw), withheld, draw("truncated"));
}
