"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const fields = form.elements;

// The address holds the filters, so that a link or a reload shows the same view. `show` applies them.
function keepFiltersInAddress(show) {
  const given = new URLSearchParams(location.search);
  for (const field of all("[name]", form)) {
    if (field.type === "checkbox") field.checked = given.has(field.name);
    else field.value = given.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = ""; // The link may be to another report, which has more choices.
  }
  const update = () => {
    const address = new URL(location);
    address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", address);
    show();
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  // The event comes before the fields are reset.
  form.addEventListener("reset", () => setTimeout(update));
  show();
}
