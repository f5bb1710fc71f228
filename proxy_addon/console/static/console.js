// Comforts only: every page works without this file.
"use strict";

const POLL_MILLISECONDS = 1500;

for (const link of document.querySelectorAll("[data-back]")) {
  link.addEventListener("click", (event) => {
    if (!document.referrer.startsWith(location.origin)) return;
    event.preventDefault();
    history.back();
  });
}

// A menu applies at once when picked by pointer. Arrow keys change it at each press, so they wait for Search.
const filters = document.querySelector(".filters");
let byPointer = false;
filters?.addEventListener("pointerdown", () => (byPointer = true));
filters?.addEventListener("keydown", () => (byPointer = false));
filters?.addEventListener("change", (event) => {
  if (byPointer && event.target.matches("select")) filters.requestSubmit();
});

// An empty date field cannot show a placeholder, so it becomes one only when needed.
filters?.elements.until.addEventListener("focus", ({ target }) => {
  if (!target.value) target.type = "datetime-local";
});

document.addEventListener("keydown", (event) => {
  if (!filters || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll(".event")];
  const step = { j: 1, k: -1 }[event.key];
  if (step) rows[rows.indexOf(document.activeElement) + step]?.focus();
  else if (event.key === "/") filters.elements.search.focus();
  else return;
  event.preventDefault();
});

const live = document.getElementById("live");

async function refresh() {
  const rows = document.getElementById("rows");
  // Rows must not move under somebody who is working in them.
  const inUse = () => rows.querySelector(":focus-visible, details[open]");
  const paused = live.ariaPressed === "false" || inUse();
  live.textContent = paused ? "Paused" : "Live";
  live.classList.toggle("on", !paused);
  if (paused || document.hidden) return;
  const response = await fetch(rows.dataset.source);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const html = await response.text();
  if (html && !inUse()) rows.outerHTML = html;
}

async function poll() {
  await refresh().catch(() => {
    live.textContent = "Offline";
    live.classList.remove("on");
  });
  setTimeout(poll, POLL_MILLISECONDS);
}

if (live) {
  live.hidden = false;
  live.addEventListener("click", () => {
    live.ariaPressed = String(live.ariaPressed === "false");
    refresh().catch(() => {});
  });
  poll();
}
