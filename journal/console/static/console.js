// What htmx leaves to us: whether the page is live, the selection, progress and the dialog.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => document.querySelectorAll(selector);
const isRefresh = (event) => event.detail.ctx?.sourceElement.id === "live";
const on = (name, listener) => document.addEventListener(name, listener);

// Refreshing. "Live" is judged by the age of the last answer, so it holds whatever went wrong.

const GRACE_MS = 4000;
let paused = false;
let failure = "";
let refreshedAt = Date.now();
let expectedFrom = refreshedAt;
let restUntil = 0;

function reasonToHold() {
  if (paused) return "Paused";
  const selection = getSelection();
  const marksText = !selection.isCollapsed && selection.containsNode(one("#live"), true);
  return marksText || one("#live [name=id]:checked") ? "Paused while you select" : "";
}

function showLiveness() {
  const [now, every] = [Date.now(), one("#live").dataset.every];
  const held = every && reasonToHold();
  if (held || document.hidden) expectedFrom = now;
  const isLate = now > expectedFrom + every * 1000 + GRACE_MS;
  const slow = now < restUntil ? "This page is slow to make, so it is refreshed less often." : "";
  const why = failure || (isLate ? slow || "The console is not answering." : "");
  const isLive = every && !why;
  const since = new Date(refreshedAt).toISOString().slice(11, 19);
  write("#liveness", held || (isLive ? "Live" : "Not live"));
  write("#trouble", why && `${why} What you see is from ${since} UTC, and may be out of date.`);
  one("#liveness").dataset.is = held ? "held" : isLive ? "alive" : "lost";
}

// Writing the same text again would have a screen reader announce it again.
function write(selector, text) {
  if (one(selector).textContent !== text) one(selector).textContent = text;
}

setInterval(showLiveness, 500);
on("selectionchange", showLiveness);

// Checked again before the swap: a selection may begin while the request is under way.
for (const name of ["htmx:before:request", "htmx:before:swap"]) {
  on(name, (event) => {
    if (isRefresh(event) && (document.hidden || reasonToHold())) event.preventDefault();
  });
}

// A page that is costly to make is refreshed less often, so that watching never hogs the journal.
on("htmx:before:request", (event) => {
  if (isRefresh(event) && Date.now() < restUntil) event.preventDefault();
});
on("htmx:after:request", (event) => {
  if (!isRefresh(event)) return;
  const { status, headers } = event.detail.ctx.response;
  restUntil = Date.now() + 4 * (headers.get("Server-Timing")?.match(/page;dur=(\d+)/)?.[1] ?? 0);
  if (status < 400) [failure, refreshedAt, expectedFrom] = ["", Date.now(), Date.now()];
  showLiveness();
});

// Failures. One replaces nothing, so the page and what was typed both stay.

function report(event, message, address) {
  const source = event.detail.ctx?.sourceElement;
  const form = source?.closest("dialog, #search");
  const place = form?.querySelector(".actions .problem, #search .problem");
  if (!place) {
    failure = message;
    return showLiveness();
  }
  place.textContent = message;
  if (!address) return;
  const link = Object.assign(document.createElement("a"), { href: address });
  link.textContent = `Open #${address.split("/").pop()}`;
  place.append(" ", link);
}

on("htmx:after:request", (event) => {
  const { response, text } = event.detail.ctx;
  if (response.status < 400) return;
  event.preventDefault();
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = isOurs ? text : `The server answered with status ${response.status}.`;
  report(event, message, response.headers.get("Journal-See-Also"));
});

on("htmx:error", (event) => {
  const source = event.detail.ctx?.sourceElement;
  if (source?.work?.isStopped || source?.dataset.stopAt) return report(event, howFar(source));
  const doubt = source?.matches("form") ? " This may have been done or not: check first." : "";
  report(event, `The console cannot be reached.${doubt}`);
});

// Long work sends its progress, and then its response (see progress.py).

const STOP_WITHIN_MS = 3000;

async function fetchWithProgress(source, action, request) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const work = (source.work = { headers: { "Journal-Request-Id": id }, done: 0, total: 0 });
  Object.assign(request.headers, work.headers, { Accept: "application/x-ndjson" });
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
      Object.assign(work, { done, total });
      Object.assign(source.querySelector("progress"), { max: total, value: done });
      const percent = `${Math.floor((100 * done) / total)}%`;
      source.querySelector("output").value = source.dataset.stopAt ? counts(work) : percent;
    }
  }
}

const counts = ({ done, total }) => `${done.toLocaleString("en")} of ${total.toLocaleString("en")}`;

// For work whose last answer never came.
function howFar({ work, dataset }) {
  if (!dataset.stopAt) return dataset.slow;
  const cause = work.isStopped ? "Stopped." : "The connection was lost.";
  const extent = work.done ? `At least ${counts(work)} were handled` : "Some may have been handled";
  return `${cause} ${extent}. Preview the action again to see what is left.`;
}

on("htmx:before:request", ({ detail: { ctx } }) => {
  const source = ctx.sourceElement;
  if (isRefresh({ detail: { ctx } })) return;
  source.closest("dialog")?.querySelector(".actions .problem")?.replaceChildren();
  if (source.matches("[data-slow]")) ctx.fetch = (...given) => fetchWithProgress(source, ...given);
});

// An action is first asked to stop, so that its answer can count exactly what it did.
function stopWork(running) {
  const { work, dataset } = running;
  work.isStopped = true;
  const abort = () => {
    if (running.work !== work || !running.isConnected || !running.matches(".htmx-request")) return;
    htmx.trigger(running, "htmx:abort");
    running.querySelector(".problem").textContent = howFar(running);
  };
  if (!dataset.stopAt) return abort();
  setTimeout(abort, STOP_WITHIN_MS);
  const request = { method: "POST", headers: work.headers };
  fetch(dataset.stopAt, request).then((response) => response.ok || abort(), abort);
}

// The dialog.

on("htmx:after:settle", ({ target }) => {
  if (target.id !== "dialog") return;
  if (!target.open) target.showModal();
  const first = (selector) => target.querySelector(selector);
  (first("[autofocus]") ?? first("[required]") ?? first("[data-close]"))?.focus();
});

one("#dialog").addEventListener("close", ({ target }) => {
  const running = target.querySelector("[data-slow].htmx-request");
  if (running) stopWork(running);
  if (running?.dataset.stopAt) return target.showModal(); // It has yet to say how far it got.
  if (one("#dialog [data-changed]")) {
    history.replaceState(null, ""); // The selection has been acted on.
    location.reload();
  }
  if (!target.open) target.replaceChildren();
});

// The selection is kept by id. A browser would restore it by position, onto other rows.

function showSelection() {
  const ticked = [...all("#live [name=id]:checked")];
  const unseen = ticked.filter((box) => box.hidden).length;
  const text = `${ticked.length} selected${unseen ? `, ${unseen} of them no longer listed` : ""}`;
  for (const each of all("[data-selected]")) each.textContent = text;
  showLiveness();
  return ticked.map((box) => box.value);
}

function select(ids) {
  for (const box of all("#live [name=id][hidden]")) box.remove();
  for (const box of all("#live [name=id], #select-all")) box.checked = ids.includes(box.value);
  for (const value of ids.filter((id) => !one(`#row-${id}`))) {
    const box = { type: "checkbox", name: "id", value, checked: true, hidden: true };
    one("#picked header")?.append(Object.assign(document.createElement("input"), box));
  }
  showSelection();
}

const restoreSelection = () => select(history.state?.selected ?? []);
addEventListener("pageshow", restoreSelection);
on("htmx:after:settle", ({ target }) => target.id === "picked" && restoreSelection());

on("change", ({ target }) => {
  if (!target.closest("#picked")) return;
  if (target.id === "select-all") {
    select(target.checked ? [...all("tbody [name=id]")].map((box) => box.value) : []);
    target.checked = Boolean(one("[name=id]:checked"));
  }
  history.replaceState({ selected: showSelection() }, "");
});

on("click", ({ target }) => {
  if (target.closest("[data-close]")) one("#dialog").close();
  if (target.closest("[data-stop]")) stopWork(target.closest("[data-slow]"));
  if (target.closest("[data-unselect]")) {
    history.replaceState(null, "");
    restoreSelection();
  }
  if (target.id === "liveness") {
    if (!one("#live").dataset.every) return location.reload();
    paused = !paused;
    target.setAttribute("aria-pressed", paused);
    showLiveness();
  }
});

// Leaves empty filters out of the address.
on("formdata", ({ target, formData }) => {
  if (target.id !== "filters") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

on("keydown", (event) => {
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
