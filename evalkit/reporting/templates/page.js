// Search, filters and sorting for long tables and lists of cases. The page reads without it.
// It only ever moves and hides elements, and takes text from them: no text becomes markup.
"use strict";
const SHOWN = 20;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const collator = new Intl.Collator("en", { numeric: true });

function sortKey(cell) {
  const text = cell.dataset.v ?? cell.textContent.trim();
  if (["", "–", "NaN"].includes(text)) return null;
  return Number.isNaN(Number(text)) ? text : Number(text);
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
      table.tBodies[0].replaceChildren(...rows);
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

function enhance(box, rows, table) {
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: table ? "Search the table" : "Search the cases and their replies" });
  const filters = [...box.querySelectorAll("th[data-filter]")].flatMap((heading) => filterOf(heading, rows));
  const tally = make("span", { role: "status" }), more = make("button", { type: "button", className: "all" });
  const texts = new Map(rows.map((row) => [row, [...row.children].map((one) => one.textContent).join(" ").toLowerCase()]));
  let most = rows.length > SHOWN * 1.5 ? SHOWN : Infinity;
  let found = rows;

  // Only the rows on show are touched, so that a search among thousands stays quick.
  function update() {
    const words = search.value.toLowerCase().split(/\s+/);
    found = rows.filter((row) => words.every((word) => texts.get(row).includes(word)) && filters.every((one) => one.admits(row)));
    for (const row of box.querySelectorAll(".shown")) row.classList.remove("shown");
    for (const row of found.slice(0, most)) row.classList.add("shown");
    tally.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    more.textContent = `Show all ${found.length.toLocaleString("en")}`;
    more.hidden = found.length <= most;
  }

  if (table && rows.length > 2) sortable(table, rows, update);
  if (rows.length < 10) return;
  const tools = make("div", { className: "tools", oninput: update });
  tools.append(search, ...filters.map((one) => one.select), tally);
  more.onclick = () => { most = Infinity; update(); };
  rows[0].parentElement.classList.add("paged");
  addEventListener("beforeprint", () => { const kept = new Set(found); rows.forEach((row) => { row.hidden = !kept.has(row); }); });
  addEventListener("afterprint", () => rows.forEach((row) => { row.hidden = false; }));
  box.before(tools);
  box.after(more);
  update();
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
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
      enhance(table.parentElement, [...table.tBodies[0].rows], table);
    }
  }
  for (const list of document.querySelectorAll(".cards")) enhance(list, [...list.children]);
  document.documentElement.classList.remove("loading");
  reveal();
});
addEventListener("hashchange", reveal);
addEventListener("click", (event) => event.target.hash && event.target.hash === location.hash && reveal());
