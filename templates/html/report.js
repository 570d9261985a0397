const LINES = "tbody tr, li";
const textOf = (element) => [...(element.cells ?? [element])].map((part) => part.textContent).join(" ").toLowerCase();
const sections = all("section").map((element) => ({
  element,
  heading: element.querySelector("h2")?.textContent.toLowerCase() ?? "",
  lines: all(LINES, element).map((line) => [line, textOf(line)]),
}));

// A line stays if it has every word, counting those of its section's heading.
function search() {
  const words = fields.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (text) => words.every((word) => text.includes(word));
  for (const { element, heading, lines } of sections) {
    for (const [line, text] of lines) line.hidden = !has(`${heading} ${text}`);
    for (const frame of all(".frame", element)) frame.hidden = !frame.querySelector("tbody tr:not([hidden])");
    const prose = all("p, pre", element).map(textOf).join(" ");
    element.hidden = lines.every(([line]) => line.hidden) && !has(`${heading} ${prose}`);
  }
  const lines = all(LINES);
  const shown = lines.filter((line) => !line.hidden).length;
  byId("count").textContent = words.length ? `${shown} of ${lines.length} lines` : "";
}

keepFiltersInAddress(search);
