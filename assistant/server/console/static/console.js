// Conveniences only: every page works without this file.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const isChanged = (field) =>
  field.type === "checkbox" ? field.checked !== field.defaultChecked
  : field.tagName === "SELECT" ? field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected))
  : field.value !== field.defaultValue;

// Marks what has been edited, and warns before an edit is left behind.
function watchEdits(form) {
  const count = form.querySelector("[data-count]");
  const changed = () => all("input[type=checkbox], select, textarea", form).filter(isChanged);
  let leaving = false;

  function show() {
    all(".changed", form).forEach((cell) => cell.classList.remove("changed"));
    const fields = changed();
    fields.forEach((field) => field.closest("td")?.classList.add("changed"));
    if (!count) return;
    count.value = fields.length ? `${fields.length} unsaved change${fields.length > 1 ? "s" : ""}` : "";
    all("button", form).forEach((button) => (button.disabled = !fields.length && !("draft" in count.dataset)));
  }

  form.addEventListener("change", show);
  form.addEventListener("reset", () => setTimeout(show));
  form.addEventListener("submit", () => (leaving = true));
  addEventListener("pageshow", () => { leaving = false; show(); });
  addEventListener("beforeunload", (event) => {
    if (!leaving && changed().length) event.preventDefault();
  });
}

// From the first edit on, the address names the revision that is being edited, so Back brings up both together.
function keepBase(form) {
  form.addEventListener("input", () => {
    history.replaceState(null, "", form.dataset.address);
    form.removeAttribute("autocomplete");
  }, { once: true });
}

// The reply to this form shows rows, which no cache may keep. Back fetches the empty page, and this fills the form in.
function refill(form) {
  if (form.dataset.refills) return history.replaceState([...new FormData(form)], "", form.getAttribute("action"));
  if (!history.state) return;
  const sent = new Map(history.state);
  for (const field of all("[name]", form)) {
    if (field.matches("[type=checkbox], [type=radio]")) field.checked = sent.get(field.name) === field.value;
    else if (sent.has(field.name)) field.value = sent.get(field.name);
  }
}

// The grid is one tab stop, and the arrow keys move within it.
function moveByArrows(grid) {
  const CONTROL = "a, input[type=checkbox], .box";
  const rows = all("tbody tr", grid).map((row) => all(CONTROL, row));
  const places = new Map(rows.flatMap((row, y) => row.map((control, x) => [control, [y, x]])));
  const steps = {
    ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
    PageUp: [-15, 0], PageDown: [15, 0], Home: [0, -Infinity], End: [0, Infinity],
  };
  const within = (list, index) => list[Math.max(0, Math.min(list.length - 1, index))];
  let stop = rows[0][0];
  places.forEach((_, control) => (control.tabIndex = control === stop ? 0 : -1));

  grid.addEventListener("focusin", ({ target }) => {
    if (!places.has(target)) return;
    stop.tabIndex = -1;
    (stop = target).tabIndex = 0;
  });
  grid.addEventListener("keydown", (event) => {
    const step = steps[event.key];
    if (!step || event.altKey || event.metaKey || !places.has(event.target)) return;
    event.preventDefault();
    const [y, x] = places.get(event.target);
    const next = within(within(rows, y + step[0]), x + step[1]);
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

// Line numbers, since findings name lines. It opens at the line of a link, an error or a clash.
function numberLines(editor) {
  const [numbers, text] = editor.children;
  const follow = () => (numbers.scrollTop = text.scrollTop);
  const number = () => {
    numbers.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n") + "\n\n";
    follow();
  };
  text.addEventListener("input", number);
  text.addEventListener("scroll", follow);
  number();

  function showLine() {
    const lines = text.value.split("\n");
    const named = /line[- ](\d+)/.exec(location.hash + (document.querySelector(".note.bad, .findings .bad + a")?.textContent ?? ""));
    const line = named ? named[1] - 1 : lines.findIndex((content) => content.startsWith("<<<<<<<"));
    if (lines[line] === undefined) return;
    const start = lines.slice(0, line).reduce((sum, content) => sum + content.length + 1, 0);
    text.focus();
    text.setSelectionRange(start, start + lines[line].length);
    text.scrollTop = (line - 5) * parseFloat(getComputedStyle(text).lineHeight);
  }
  // In place, since a new entry in the history would hold none of what is typed.
  all(".findings a").forEach((link) => link.addEventListener("click", (event) => {
    event.preventDefault();
    history.replaceState(null, "", link.hash);
    showLine();
  }));
  showLine();
}

// A model can take a minute to answer or to load, and a large policy some seconds. Meanwhile, show the time and send nothing twice.
function showWaiting(form) {
  const output = form.querySelector("[data-wait]");
  let timer;
  const stop = () => { if (timer) output.value = ""; clearInterval(timer); timer = undefined; };
  form.addEventListener("submit", (event) => {
    if (timer) return event.preventDefault();
    const started = Date.now();
    output.value = "Working…";
    timer = setInterval(() => (output.value = `Working… ${Math.round((Date.now() - started) / 1000)} s`), 1000);
  });
  addEventListener("pageshow", stop);
  addEventListener("keydown", ({ key }) => key === "Escape" && stop());
  window.navigation?.addEventListener("navigateerror", stop);
}

// One key presses a button or enters a field, while the focus is in this part of the page and nothing is being typed.
function obeyKeys(part) {
  part.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (target.matches("textarea, select, input")) return key === "Escape" && part.focus();
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const control = all("[aria-keyshortcuts]", part).find((named) => named.ariaKeyShortcuts === key.toUpperCase());
    if (!control) return;
    event.preventDefault();
    control.matches("button") ? control.click() : control.focus();
  });
}

all("[data-keys]").forEach(obeyKeys);
all("[data-edits]").forEach(watchEdits);
all("[data-address]").forEach(keepBase);
all("[data-refills]").forEach(refill);
all(".grid").forEach(moveByArrows);
all(".editor").forEach(numberLines);
all("form:has([data-wait])").forEach(showWaiting);
// The reply to this form is its own page. Back and Reload then fetch that page, and send nothing again.
all("form[data-reloads]").forEach((form) => history.replaceState(null, "", form.getAttribute("action")));
all("[data-back]").forEach((button) => {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
});

// The second click of a double click may land on the next page, where another button has taken the place.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const search = document.querySelector("[aria-keyshortcuts='/']");
  if (key === "/" && search && !target.matches("textarea, select, input:not([type=checkbox])")) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("[data-sends]")) {
    target.form.requestSubmit(target.form.querySelector("[data-default]"));
  } else if (key === "Escape") {
    all(".menu[open]").forEach((menu) => { menu.open = false; menu.firstElementChild.focus(); });
  }
});
