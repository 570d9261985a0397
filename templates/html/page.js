"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const fields = form.elements;
const dialog = byId("detail");
const maps = all(".map");
const rows = all("tr[data-op]");
const nameOf = (element) => element.dataset.op.toLowerCase();
const link = (row) => row?.querySelector("a");
const shown = () => all("tr[data-op]:not([hidden])");

function matches(row) {
  if (!nameOf(row).includes(fields.search.value.trim().toLowerCase())) return false;
  if (fields.current.checked && "deprecated" in row.dataset) return false;
  const chosen = all("select", form).filter((select) => select.value);
  if (!chosen.length && !fields.gaps.checked) return true;
  // One gap has to meet every filter: a P1 version gap beside a P3 type gap is no P1 type gap.
  return all("[data-kind]", row).some((gap) => chosen.every((select) => gap.dataset[select.name] === select.value));
}

function filter() {
  for (const row of rows) row.hidden = !matches(row);
  for (const map of maps) map.hidden = !map.querySelector("tbody tr:not([hidden])");
  for (const tile of all(".tile")) tile.ariaPressed = fields[tile.name].value === tile.value;
  const count = shown().length;
  byId("count").textContent = `${count} of ${rows.length} operator${rows.length === 1 ? "" : "s"}`;
  byId("empty").hidden = count > 0;
}

function sort() {
  const order = fields.alphabetical.checked ? [...rows].sort((a, b) => nameOf(a).localeCompare(nameOf(b))) : rows;
  for (const row of order) row.parentNode.append(row);
}

// The address says which operator is open, so that links and the Back button work.
let opened;
function followAddress() {
  const named = (element) => `#${nameOf(element)}` === location.hash.toLowerCase();
  const template = all("template").find(named);
  if (!template) return dialog.close();
  opened = rows.find(named);
  byId("detail-body").replaceChildren(template.content.cloneNode(true));
  if (!dialog.open) dialog.showModal();
  byId("detail-body").scrollTop = 0;
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // A page served over plain HTTP has no clipboard.
  }
}

form.addEventListener("input", (event) => (event.target === fields.alphabetical ? sort() : filter()));
form.addEventListener("submit", (event) => event.preventDefault());
// The event comes before the fields are reset.
form.addEventListener("reset", () =>
  setTimeout(() => {
    sort();
    filter();
  }),
);

for (const tile of all(".tile")) {
  tile.addEventListener("click", () => {
    const press = tile.ariaPressed !== "true";
    form.reset();
    fields[tile.name].value = press ? tile.value : "";
    fields.current.checked = press; // The summary leaves deprecated operators out.
  });
}

for (const row of rows) {
  row.addEventListener("click", (event) => event.target.closest("a") || link(row).click());
}

dialog.addEventListener("click", (event) => {
  if (event.target === dialog || event.target.closest("#close")) dialog.close();
  else if (event.target.matches(".copy")) copy(event.target);
});
dialog.addEventListener("close", () => {
  if (dialog.open) return; // Another operator was opened before this event came.
  history.replaceState(null, "", location.href.split("#")[0]);
  link(opened).focus();
});

addEventListener("keydown", (event) => {
  if (dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const searching = event.target === fields.search;
  const row = event.target.closest("tr[data-op]");
  const visible = shown();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && !searching) {
    fields.search.focus();
  } else if (event.key === "Enter" && searching) {
    const exact = visible.find((one) => nameOf(one) === fields.search.value.trim().toLowerCase());
    link(exact ?? visible[0])?.click();
  } else if (step && (row || searching)) {
    (link(visible[visible.indexOf(row) + step]) ?? (step < 0 ? fields.search : event.target)).focus();
  } else {
    return;
  }
  event.preventDefault();
});
addEventListener("hashchange", followAddress);

// The column headers stick below the toolbar, whose height depends on how it wraps.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--toolbar", `${target.offsetHeight}px`);
}).observe(byId("toolbar"));

// Where a map is wider than the window, the newest opsets matter most.
for (const map of maps) map.scrollLeft = map.scrollWidth;
filter();
followAddress();
