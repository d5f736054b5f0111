// What htmx leaves to us: when not to refresh, progress, the dialog, and the timeline's bars.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => document.querySelectorAll(selector);
const isRefresh = (event) => event.detail.ctx?.sourceElement.id === "live";
let paused = false;
let trouble = "";
let restUntil = 0;

function reasonToHold() {
  if (paused) return "Paused";
  const selection = getSelection();
  const marksText = !selection.isCollapsed && selection.containsNode(one("#live"), true);
  return marksText || one("#live [name=id]:checked") ? "Paused while you select" : "";
}

function showPulse() {
  const pulse = one("#pulse");
  if (!pulse) return;
  const held = reasonToHold();
  pulse.textContent = held || (trouble ? "Not live" : "Live");
  pulse.dataset.is = held ? "held" : trouble ? "lost" : "alive";
  one("#trouble").textContent = trouble && `${trouble} What you see may be out of date.`;
}

// Checked again before the swap: a selection may begin while the request is under way.
for (const name of ["htmx:before:request", "htmx:before:swap"]) {
  document.addEventListener(name, (event) => {
    if (isRefresh(event) && (document.hidden || reasonToHold())) event.preventDefault();
  });
}

// A page that is costly to make is refreshed less often, so that watching never hogs the journal.
document.addEventListener("htmx:before:request", (event) => {
  if (isRefresh(event) && performance.now() < restUntil) event.preventDefault();
});
document.addEventListener("htmx:after:request", (event) => {
  const timing = event.detail.ctx.response.headers.get("Server-Timing")?.match(/page;dur=(\d+)/);
  if (isRefresh(event) && timing) restUntil = performance.now() + 4 * timing[1];
});

// A failure replaces nothing, so the page and what was typed both stay. Its text is shown.
function report(event, message) {
  const form = event.detail.ctx?.sourceElement.closest("dialog, #search")?.querySelector(".problem");
  if (form) form.textContent = message;
  else if (isRefresh(event)) trouble = message;
  else one("#trouble").textContent = message;
}

document.addEventListener("htmx:after:request", (event) => {
  const { response, text } = event.detail.ctx;
  if (response.status >= 400) {
    event.preventDefault();
    const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
    report(event, isOurs ? text : `The server answered with status ${response.status}.`);
  } else if (isRefresh(event)) {
    trouble = "";
  }
  if (isRefresh(event)) showPulse();
});

document.addEventListener("htmx:error", (event) => {
  report(event, "The console cannot be reached.");
  if (isRefresh(event)) showPulse();
});

document.addEventListener("htmx:after:settle", ({ target }) => {
  if (target.id !== "dialog") return;
  if (!target.open) target.showModal();
  const first = target.querySelector("select, textarea, input:not([type=hidden]), button");
  (target.querySelector("[autofocus]") ?? first)?.focus();
});

one("#dialog").addEventListener("close", ({ target }) => {
  stop(target);
  if (one("#dialog [data-changed]")) location.reload();
  target.replaceChildren();
});

// Long work sends its progress, and then its response (see progress.py). Aborting stops it.
async function fetchWithProgress(source, action, request) {
  request.headers.Accept = "application/x-ndjson";
  const response = await fetch(action, request);
  if (!response.ok) return response;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = ""; ; ) {
    const chunk = await reader.read();
    if (chunk.done) throw new Error("the response ended early");
    const lines = (text + chunk.value).split("\n");
    text = lines.pop();
    for (const { done, total, body, ...head } of lines.map((line) => JSON.parse(line))) {
      if (body !== undefined) return new Response(body, head);
      if (!total) continue;
      Object.assign(source.querySelector("progress"), { max: total, value: done });
      source.querySelector("output").value = `${Math.floor((100 * done) / total)}%`;
    }
  }
}

document.addEventListener("htmx:before:request", ({ detail: { ctx } }) => {
  const source = ctx.sourceElement;
  source.querySelector(".problem")?.replaceChildren();
  if (source.matches("[data-slow]")) ctx.fetch = (...given) => fetchWithProgress(source, ...given);
});

function stop(within) {
  const running = within.querySelector("[data-slow].htmx-request");
  if (!running) return;
  htmx.trigger(running, "htmx:abort");
  running.querySelector(".problem").textContent = running.dataset.slow;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-close]")) one("#dialog").close();
  if (target.closest("[data-stop]")) stop(target.closest("[data-slow]").parentElement);
  if (target.id === "pulse") {
    paused = !paused;
    target.setAttribute("aria-pressed", paused);
    showPulse();
  }
});

function showSelection() {
  const count = all("#live [name=id]:checked").length;
  for (const each of all("[data-selected]")) each.textContent = `${count} selected`;
  showPulse();
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const box of all("[name=id]")) box.checked = target.checked;
  showSelection();
});
document.addEventListener("selectionchange", showPulse);
addEventListener("pageshow", showSelection);

// Leaves empty filters out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "filters") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    one("#find").focus();
  }
});

// The content security policy forbids `style` attributes, but lets a script set the same rules.
function applyStyles() {
  for (const each of all("[data-style]")) each.style.cssText = each.dataset.style;
}
new MutationObserver(applyStyles).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["data-style"],
});
applyStyles();
