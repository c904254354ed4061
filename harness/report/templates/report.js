"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// On a narrow screen a row becomes a card, and each cell carries its column's name.
function labelCells(root) {
  for (const table of all("table.data", root)) {
    const names = all("thead th", table).map((each) => each.textContent.trim());
    for (const cell of all("tbody td:not([colspan])", table)) cell.dataset.label = names[cell.cellIndex];
    table.classList.add("cards");
  }
}

// Panels past the size budget are packed, and unpacked when they come into view.
let packed;
async function unpack() {
  const text = atob(document.getElementById("packed").textContent);
  const bytes = new Blob([Uint8Array.from(text, (character) => character.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function fillOpenPanels() {
  const waiting = () =>
    all("[open] > [data-packed]").filter((panel) => !panel.closest("details:not([open])"));
  if (!waiting().length) return;
  const contents = await (packed ??= unpack());
  // Asked again, since another call may have filled some meanwhile.
  for (const panel of waiting()) {
    panel.innerHTML = contents[panel.dataset.packed];
    delete panel.dataset.packed;
    labelCells(panel);
  }
}
document.addEventListener("toggle", fillOpenPanels, true);

const form = document.getElementById("filters");
const FILTERS = ["upstream", "severity", "text"];
const items = all(".item");
const rows = all("tr.target");
const entries = all(".entry");
const noun = document.getElementById("changes") ? "changes" : "findings";

function ownText(element) {
  const headline = element.closest(".group")?.querySelector(".headline").textContent ?? "";
  const label = (element.querySelector("summary, .target > th") ?? element).textContent;
  const name = element.matches(".item") ? element.id : "";
  return `${name} ${headline} ${label} ${element.dataset.words ?? ""}`.toLowerCase();
}

// A row of the matrix also matches the text of the findings that it links to.
const searchText = new Map([...items, ...entries].map((each) => [each, ownText(each)]));
for (const row of rows) {
  const linked = all("td a", row).map((link) => searchText.get(linkedTo(link.hash)) ?? "");
  searchText.set(row, [ownText(row), ...new Set(linked)].join(" "));
}
const unfiltered = new Map(all(".members").map((each) => [each, each.textContent]));

function narrowGroup(group) {
  const members = all(".item", group);
  const shown = members.filter((each) => !each.hidden);
  const names = [...new Set(shown.map((each) => each.dataset.target))];
  const listed = names.length > 3 ? `${names[0]}, ${names[1]} and ${names.length - 2} more` : names.join(", ");
  const label = group.querySelector(".members");
  const isWhole = shown.length === members.length;
  label.textContent = isWhole ? unfiltered.get(label) : `${listed} · ${shown.length} of ${members.length} ${noun}`;
  group.hidden = !shown.length;
  // They are the first member's.
  for (const facts of all(".facts", group)) facts.hidden = members[0].hidden;
}

function applyFilters() {
  const { upstream, severity, text, count } = form.elements;
  const words = text.value.toLowerCase().split(/\s+/);
  for (const [element, searched] of searchText) {
    const { upstream: owner, tags } = element.dataset;
    element.hidden = !(
      (!upstream.value || (owner ? owner === upstream.value : searched.includes(upstream.value))) &&
      (!severity.value || (tags ?? severity.value).split(" ").includes(severity.value)) &&
      words.every((word) => searched.includes(word))
    );
  }
  all(".group").forEach(narrowGroup);
  for (const heading of all("#findings > h3, #changes > h3")) {
    let next = heading.nextElementSibling;
    while (next?.matches(".group[hidden]")) next = next.nextElementSibling;
    heading.hidden = !next?.matches(".group");
  }
  const visible = (listed) => listed.filter((each) => !each.hidden).length;
  const shown = (listed) => `${visible(listed)} of ${listed.length}`;
  const filtered = upstream.value || severity.value || text.value;
  count.value = filtered ? `${shown(items)} ${noun}, ${shown(rows)} targets` : "";
  const matching = visible([...items, ...rows, ...(text.value ? entries : [])]);
  document.getElementById("nothing").hidden = !filtered || matching > 0;
}

// The address holds the filters, and its entry in the history what was open and in view.
const folds = all("details");
const matrix = document.querySelector(".tall") ?? document.createElement("div");
let arriving = true;

function remember(hash = location.hash) {
  if (arriving) return;
  const chosen = FILTERS.map((name) => [name, form.elements[name].value]);
  const address = new URL(location.href);
  address.search = new URLSearchParams(chosen.filter(([, value]) => value));
  address.hash = hash;
  const open = folds.map((each) => each.open);
  history.replaceState({ open, y: scrollY, top: matrix.scrollTop, left: matrix.scrollLeft }, "", address);
}

let pending;
function rememberSoon() {
  clearTimeout(pending);
  pending = setTimeout(remember, 200);
}

async function arrive() {
  arriving = true;
  const asked = new URLSearchParams(location.search);
  for (const name of FILTERS) form.elements[name].value = asked.get(name) ?? "";
  applyFilters();
  const place = history.state;
  if (place?.open.length === folds.length) {
    folds.forEach((each, index) => (each.open = place.open[index]));
    await fillOpenPanels();
    scrollTo(0, place.y);
    matrix.scrollTo(place.left, place.top);
  } else {
    await new Promise(setTimeout); // The browser moves the focus first.
    await reveal(location.hash);
  }
  arriving = false;
  remember();
}

function clearFilters() {
  for (const name of FILTERS) form.elements[name].value = "";
  applyFilters();
  remember();
}

form.hidden = false;
form.addEventListener("input", () => (applyFilters(), remember()));
form.addEventListener("reset", (event) => (event.preventDefault(), clearFilters()));
form.addEventListener("submit", (event) => event.preventDefault());
history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
for (const name of ["scroll", "toggle"]) addEventListener(name, rememberSoon, true);

function linkedTo(hash) {
  try {
    return document.getElementById(decodeURIComponent(hash.slice(1)));
  } catch {
    return null; // a malformed address
  }
}

async function reveal(hash) {
  const target = linkedTo(hash);
  if (target?.closest("[hidden]")) clearFilters();
  for (let each = target; each; each = each.parentElement) {
    if (each.tagName === "DETAILS") each.open = true;
  }
  await fillOpenPanels();
  target?.scrollIntoView({ block: target.tagName === "TR" ? "center" : "start" });
  if (target?.tagName === "DETAILS") target.firstElementChild.focus({ preventScroll: true });
}

async function copy(button, text, otherwise) {
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    button.textContent = otherwise();
  }
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

function copyText(button) {
  const text = button.nextElementSibling;
  copy(button, text.textContent, () => (getSelection().selectAllChildren(text), "Selected"));
}

function copyLink(button) {
  const address = new URL(location.href);
  Object.assign(address, { search: "", hash: encodeURIComponent(button.dataset.link) });
  copy(button, address.href, () => (remember(address.hash), "It is in the address bar"));
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (target.matches(".copyable > button")) copyText(target);
  else if (target.matches("[data-link]")) copyLink(target);
  // A link to the current address adds nothing to the history.
  else if (link?.href === location.href) reveal(location.hash);
  else if (link) remember(link.closest("tr[id]")?.id);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    form.elements.text.focus();
  }
});

labelCells(document);
arrive();
