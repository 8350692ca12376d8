// Search, filters and sorting for long tables and lists of cases. The page reads without it.
// It only ever moves and hides elements, and takes text from them: no text becomes markup.
"use strict";
const SHOWN = 20;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const collator = new Intl.Collator("en", { numeric: true });

// Figures sort by their first number: 3/5 as 0.6, and 900 ms before 1.2 s.
function sortKey(cell) {
  const text = cell.textContent.trim().replaceAll(",", "").replace("−", "-");
  if (["", "–", "NaN"].includes(text)) return null;
  const figure = (cell.matches(".n") || !Number.isNaN(Number(text))) && text.match(/(-?[\d.]+(?:e[+-]?\d+)?)(?:\/(\d+)|( ms))?/);
  return figure ? figure[1] / (figure[2] ?? (figure[3] ? 1000 : 1)) : text;
}

function sortable(table, rows, update) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    if (!heading.textContent) return;
    heading.replaceChildren(make("button", { type: "button", textContent: heading.textContent }));
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const keys = new Map(rows.map((row) => [row, sortKey(row.cells[column])]));
      rows.sort((first, second) => {
        const a = keys.get(first), b = keys.get(second);
        if (a === null || b === null) return (a === null) - (b === null);
        return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
      });
      update();
    });
  });
}

function filterOf(heading, rows) {
  const values = new Map(rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return [row, [...(cell.children.length ? cell.children : [cell])].map((one) => one.textContent.trim())];
  }));
  const options = [...new Set([...values.values()].flat())];
  if (options.length < 2 || options.length > 200) return [];
  options.sort(collator.compare);
  const select = make("select", { ariaLabel: `Filter by ${heading.textContent}` });
  select.append(new Option(`${heading.textContent}: all`, ""), ...options.map((text) => new Option(text || "(none)")));
  return [{ select, admits: (row) => !select.selectedIndex || values.get(row).includes(options[select.selectedIndex - 1]) }];
}

// A table that is too wide for its place is set tighter. If that is not enough, each row becomes a list.
function fit(box) {
  const table = box.firstElementChild, overflows = () => table.offsetWidth > box.clientWidth + 1;
  box.classList.remove("tight", "stacked");
  box.classList.toggle("tight", overflows());
  if (!overflows() || !box.matches(".plain")) return;
  box.classList.replace("tight", "stacked");
  const labels = [...table.tHead.rows[0].cells].map((heading) => heading.textContent);
  for (const row of table.querySelectorAll("tbody tr:not(.labelled)")) {
    row.classList.add("labelled");
    [...row.cells].forEach((cell, at) => { cell.dataset.label = ["", "–"].includes(cell.textContent.trim()) ? "" : labels[at] || " "; });
  }
}
const fitAll = (within = document) => within.querySelectorAll(".table").forEach(fit);

// The case whose id was typed comes first, then those whose ids start with it, then those that hold it.
const closeness = (id, typed) => (id === typed ? 3 : id.startsWith(typed) ? 2 : Number(id.includes(typed)));

function enhance(box, rows, table) {
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: table ? "Search the table" : "Search the cases and their replies" });
  const filters = [...box.querySelectorAll("th[data-filter]")].flatMap((heading) => filterOf(heading, rows));
  const tally = make("span", { role: "status" }), more = make("button", { type: "button", className: "all" });
  const texts = new Map(rows.map((row) => [row, [...row.children].map((one) => one.textContent).join(" ").toLowerCase()]));
  const atFirst = Math.min(box.dataset.shown ?? SHOWN, SHOWN);
  let most = rows.length > atFirst * 1.5 ? atFirst : Infinity;
  let found = rows;

  const ids = new Map(rows.map((row) => [row, (row.querySelector("a") ?? row.firstElementChild).textContent.toLowerCase()]));
  const list = rows[0]?.parentElement;

  // Only the rows on show are touched, so that a search among thousands stays quick.
  function update() {
    const typed = search.value.trim().toLowerCase(), words = typed.split(/\s+/);
    found = rows.filter((row) => words.every((word) => texts.get(row).includes(word)) && filters.every((one) => one.admits(row)));
    if (typed) found.sort((a, b) => closeness(ids.get(b), typed) - closeness(ids.get(a), typed));
    const shown = found.slice(0, most);
    for (const row of list.querySelectorAll(":scope > .shown")) row.classList.remove("shown");
    for (const row of shown) row.classList.add("shown");
    list.prepend(...shown);
    const [some, matching, all] = [shown, found, rows].map((counted) => counted.length.toLocaleString("en"));
    tally.textContent = `${some} of ${matching === all || matching === some ? all : `${matching} that match`}`;
    more.textContent = `Show all ${matching}`;
    more.hidden = found.length <= most;
    if (table) fit(box);
  }

  if (table && rows.length > 2) sortable(table, rows, update);
  if (rows.length < 10 || box.closest(".card")) return;
  const tools = make("div", { className: "tools", oninput: update });
  tools.append(search, ...filters.map((one) => one.select), tally);
  more.onclick = () => { most = Infinity; update(); };
  list.classList.add("paged");
  addEventListener("beforeprint", () => {
    rows.forEach((row) => { row.hidden = true; });
    found.forEach((row) => { row.hidden = false; list.append(row); });
  });
  addEventListener("afterprint", () => rows.forEach((row) => { row.hidden = false; }));
  box.before(tools);
  box.after(more);
  update();
}

function reveal() {
  const typed = location.hash.slice(1);
  const target = document.getElementById(typed) ?? document.getElementById(new URLSearchParams(`id=${typed.replace(/[+&]/g, encodeURIComponent)}`).get("id"));
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
    if (node.matches(".paged > *")) node.classList.add("shown");
  }
  target?.scrollIntoView();
}

// Until the page is read, the style hides the ends of long lists, which would be laid out again and again.
document.documentElement.className = "scripted loading";
addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll(".table > table")) {
    if (table.tHead && table.tBodies.length === 1 && !table.querySelector("[rowspan], [colspan]")) {
      table.parentElement.classList.add("plain");
      enhance(table.parentElement, [...table.tBodies[0].rows], table);
    }
  }
  for (const list of document.querySelectorAll(".cards")) enhance(list, [...list.children]);
  if (innerWidth <= 720) document.querySelector("section:has(+ section .card[open]) .figures")?.removeAttribute("open");
  document.documentElement.classList.remove("loading");
  fitAll();
  reveal();
  // Scripts cannot measure the sheet, so the page takes its width for a moment.
  for (const [event, isPrinting] of [["beforeprint", true], ["afterprint", false]]) {
    addEventListener(event, () => { document.body.classList.toggle("printing", isPrinting); fitAll(); });
  }
});
addEventListener("resize", () => fitAll());
addEventListener("toggle", (event) => fitAll(event.target), true);
addEventListener("hashchange", reveal);
addEventListener("click", (event) => event.target.hash && event.target.hash === location.hash && reveal());
