const dialog = byId("detail");
const maps = all(".map");
const rows = all("tr[data-op]");
const nameOf = (element) => element.dataset.op.toLowerCase();
const link = (row) => row?.querySelector("a");
const shown = () => all("tr[data-op]:not([hidden])");

// Other domains count their own opsets, so the filter leaves their operators alone.
const opsetIn = (row) => ("opsets" in row.closest(".map").dataset ? Number(fields.opset.value) : 0);

// A model of the chosen opset gets the schema version of this cell.
function chosenCell(row) {
  const opset = opsetIn(row);
  return all("td[data-version]", row).findLast((cell) => cell.dataset.version <= opset);
}

function matches(row) {
  if (!nameOf(row).includes(fields.search.value.trim().toLowerCase())) return false;
  const cell = chosenCell(row);
  if (opsetIn(row) && !cell) return false;
  if (fields.current.checked && (cell ? cell.dataset.state === "deprecated" : "deprecated" in row.dataset)) return false;
  const chosen = all("select", form).filter((select) => select.value && select !== fields.opset);
  if (!chosen.length && !fields.gaps.checked) return true;
  // One gap has to meet every filter: a P1 version gap beside a P3 type gap is no P1 type gap.
  return all("[data-kind]:not(.aside)", row).some((gap) =>
    chosen.every(({ name, value }) => (cell?.dataset[name] ?? gap.dataset[name]) === value),
  );
}

function markOpset(row) {
  const cell = chosenCell(row);
  for (const other of all("td[data-version]", row)) other.classList.toggle("aside", Boolean(cell) && other !== cell);
  for (const gap of all("[data-kind]", row)) {
    gap.classList.toggle("aside", Boolean(cell) && !gap.dataset.versions.split(" ").includes(cell.dataset.version));
  }
}

let isAlphabetical = false;
function filter() {
  if (isAlphabetical !== fields.alphabetical.checked) {
    isAlphabetical = fields.alphabetical.checked;
    const order = isAlphabetical ? [...rows].sort((a, b) => nameOf(a).localeCompare(nameOf(b))) : rows;
    for (const row of order) row.parentNode.append(row);
  }
  for (const row of rows) {
    markOpset(row);
    row.hidden = !matches(row);
  }
  for (const head of all("[data-opsets] thead th")) head.classList.toggle("chosen", head.textContent === fields.opset.value);
  for (const map of maps) map.hidden = !map.querySelector("tbody tr:not([hidden])");
  for (const tile of all(".tile")) tile.ariaPressed = fields[tile.name].value === tile.value;
  const count = shown().length;
  byId("count").textContent = `${count} of ${rows.length} operator${rows.length === 1 ? "" : "s"}`;
  byId("empty").hidden = count > 0;
}

// The address says which operator is open, so that links and the Back button work.
let opened;
function followAddress() {
  const named = (element) => `#${nameOf(element)}` === location.hash.toLowerCase();
  const template = all("template").find(named);
  if (!template) return dialog.close();
  opened = rows.find(named);
  byId("detail-body").replaceChildren(template.content.cloneNode(true));
  dialog.querySelector(`.version[data-version="${chosenCell(opened)?.dataset.version}"]`)?.classList.add("chosen");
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
keepFiltersInAddress(filter);
followAddress();
