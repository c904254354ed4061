"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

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
  }
}
document.addEventListener("toggle", fillOpenPanels, true);

const form = document.getElementById("filters");
const items = all(".item");
const rows = all("tr.target");

function ownText(element) {
  const headline = element.closest(".group")?.querySelector(".headline").textContent ?? "";
  const label = element.querySelector("summary, th").textContent;
  return `${element.id} ${headline} ${label}`.toLowerCase();
}

// A row of the matrix also matches the text of the findings that it links to.
const searchText = new Map();
for (const item of items) searchText.set(item, ownText(item));
for (const row of rows) {
  const linked = all("td a", row).map((link) => searchText.get(linkedTo(link.hash)) ?? "");
  searchText.set(row, [ownText(row), ...new Set(linked)].join(" "));
}

function applyFilters() {
  const { upstream, severity, text, count } = form.elements;
  const words = text.value.toLowerCase().split(/\s+/);
  for (const [element, searched] of searchText) {
    element.hidden = !(
      (!upstream.value || element.dataset.upstream === upstream.value) &&
      (!severity.value || element.dataset.tags.split(" ").includes(severity.value)) &&
      words.every((word) => searched.includes(word))
    );
  }
  for (const group of all(".group:not(.item)")) {
    group.hidden = !group.querySelector(".item:not([hidden])");
  }
  for (const heading of all("#findings > h3, #changes > h3")) {
    let next = heading.nextElementSibling;
    while (next?.matches(".group[hidden]")) next = next.nextElementSibling;
    heading.hidden = !next?.matches(".group");
  }
  const shown = (listed) => `${listed.filter((each) => !each.hidden).length} of ${listed.length}`;
  const noun = document.getElementById("changes") ? "changes" : "findings";
  const filtered = upstream.value || severity.value || text.value;
  count.value = filtered ? `${shown(items)} ${noun}, ${shown(rows)} targets` : "";
}
form.hidden = false;
form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());

function linkedTo(hash) {
  try {
    return document.getElementById(decodeURIComponent(hash.slice(1)));
  } catch {
    return null; // a malformed address
  }
}

async function reveal(hash) {
  const target = linkedTo(hash);
  if (!target) return;
  if (target.closest("[hidden]")) {
    form.reset();
    applyFilters();
  }
  for (let each = target; each; each = each.parentElement) {
    if (each.tagName === "DETAILS") each.open = true;
  }
  await fillOpenPanels();
  target.scrollIntoView();
  if (target.tagName === "DETAILS") target.firstElementChild.focus({ preventScroll: true });
}
addEventListener("hashchange", () => reveal(location.hash));

async function copy(button) {
  const text = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copyable > button")) copy(target);
  // A link to the current address fires no hashchange.
  else if (target.closest("a")?.href === location.href) reveal(location.hash);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    form.elements.text.focus();
  }
});

applyFilters();
fillOpenPanels();
reveal(location.hash);
