"use strict";
// Filters the transcripts. Without it the page still shows them all.
function showCase(entry, sides, control) {
  for (const part of entry.querySelectorAll("[data-cell]")) {
    part.hidden = sides.length > 0 && !sides.includes(part.dataset.cell);
    part.classList.toggle("right", part.dataset.cell === sides[1]);
  }
  const panes = [...entry.querySelectorAll("article:not([hidden])")];
  const outcomes = new Set(panes.map((pane) => pane.dataset.outcome));
  const text = [entry.querySelector(".id"), entry.querySelector(".dials"), ...panes]
    .map((part) => part.textContent.toLowerCase())
    .join(" ");
  entry.hidden = !(
    panes.length > 0 &&
    text.includes(control("search").value.trim().toLowerCase()) &&
    (!control("outcome").value || outcomes.has(control("outcome").value)) &&
    (!control("differ")?.checked || outcomes.size > 1)
  );
}

for (const sample of document.querySelectorAll(".sample")) {
  const filters = sample.querySelector(".filters");
  const cases = [...sample.querySelectorAll(".case")];
  const control = (name) => filters.querySelector(`[name=${name}]`);
  const update = () => {
    const sides = [...filters.querySelectorAll(".side")].map((side) => side.value);
    cases.forEach((entry) => showCase(entry, sides, control));
    control("shown").value = `${cases.filter((entry) => !entry.hidden).length} of ${cases.length}`;
  };
  filters.hidden = false;
  filters.addEventListener("input", update);
  update();
}
