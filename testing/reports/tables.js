// Sorts, filters and folds each table. Text is only ever moved as text, never parsed as markup.
const compareText = new Intl.Collator("en", { numeric: true }).compare;

for (const box of document.querySelectorAll(".table")) {
  const tools = box.querySelector(".tools"), body = box.querySelector("tbody");
  const [search, status, scoped, foldAll, count] = tools.querySelectorAll("input, select, button, output");
  const headers = [...box.querySelectorAll("th")], rows = [...body.rows], folded = new Set();
  const texts = new Map(rows.map(row => [row, [...row.cells].map(x => x.textContent).join(" ").toLowerCase()]));
  const statuses = new Map(rows.map(row => [row, row.className]));
  let order = rows;

  // A scope holds rows and inner scopes, in the order in which they first appear.
  function tree(shown) {
    const root = { path: "", items: [], inner: new Map(), rows: shown };
    for (const row of shown) {
      let scope = root;
      for (const part of row.dataset.scope.split("/").filter(Boolean)) {
        if (!scope.inner.has(part)) {
          const inner = { path: `${scope.path}${part}/`, items: [], inner: new Map(), rows: [] };
          scope.inner.set(part, inner);
          scope.items.push(inner);
        }
        scope = scope.inner.get(part);
        scope.rows.push(row);
      }
      scope.items.push(row);
    }
    return root;
  }

  function heading(scope, label) {
    const row = document.createElement("tr"), cell = row.insertCell(), button = document.createElement("button");
    const marked = scope.rows.filter(x => ["differs", "failed", "worst"].includes(statuses.get(x)));
    const size = document.createElement("b");
    row.className = "scope";
    cell.colSpan = headers.length;
    size.className = marked.length ? statuses.get(marked[0]) : "skipped";
    size.textContent = marked.length ? `${marked.length} of ${scope.rows.length}` : scope.rows.length;
    button.append(label, size);
    button.dataset.path = scope.path;
    button.setAttribute("aria-expanded", !folded.has(scope.path));
    cell.append(button);
    return row;
  }

  function* flatten(outer, depth) {
    for (let item of outer.items) {
      while (item.items?.length === 1 && item.items[0].items) item = item.items[0];
      const row = item.items ? heading(item, item.path.slice(outer.path.length)) : item;
      row.style.setProperty("--depth", depth);
      yield row;
      if (item.items && !folded.has(item.path)) yield* flatten(item, depth + 1);
    }
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const shown = order.filter(
      row => words.every(word => texts.get(row).includes(word)) && ["", statuses.get(row)].includes(status.value));
    const fragment = document.createDocumentFragment();
    for (const row of scoped.checked ? flatten(tree(shown), 0) : shown) fragment.append(row);
    body.replaceChildren(fragment);
    box.classList.toggle("scoped", scoped.checked);
    foldAll.hidden = !scoped.checked;
    foldAll.textContent = folded.size ? "Unfold all" : "Fold all";
    count.value = `${shown.length} of ${rows.length} rows`;
  }

  // Cells with no number come last in both directions.
  function sort(header) {
    const column = headers.indexOf(header), sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const x of headers) x.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    order = [...rows].sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]], [x, y] = [+a.dataset.value, +b.dataset.value];
      if (!header.classList.contains("number")) return sign * compareText(a.textContent, b.textContent);
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    });
    scoped.checked = false;
    draw();
  }

  function reveal(id) {
    for (const row of rows) row.classList.toggle("target", row.id === id);
    const row = rows.find(x => x.id === id);
    if (row && !row.isConnected) {
      search.value = status.value = "";
      folded.clear();
      draw();
    }
    row?.scrollIntoView();
  }

  for (const row of rows) for (const x of row.cells) x.dataset.header = headers[x.cellIndex].textContent;
  for (const header of headers) header.onclick = () => sort(header);
  for (const kind of new Set(statuses.values())) if (kind) status.add(new Option(kind));
  search.oninput = status.onchange = scoped.onchange = () => (folded.clear(), draw());
  foldAll.onclick = () => {
    // The outermost scope stays open if it holds everything.
    const buttons = [...body.querySelectorAll(".scope button")];
    if (folded.size) folded.clear();
    else for (const x of buttons.slice(+(buttons.length > 1 && buttons.every(
      x => x.dataset.path.startsWith(buttons[0].dataset.path))))) folded.add(x.dataset.path);
    draw();
  };
  body.onclick = event => {
    const path = event.target.closest(".scope")?.querySelector("button").dataset.path;
    if (!path) return;
    folded.delete(path) || folded.add(path);
    draw();
    [...body.querySelectorAll(".scope button")].find(x => x.dataset.path === path).focus({ preventScroll: true });
  };
  addEventListener("click", event => {
    const link = event.target.closest("a[href^='#']");
    if (link) reveal(link.getAttribute("href").slice(1));
  });

  scoped.checked = rows.some(row => row.dataset.scope);
  scoped.parentNode.hidden = !scoped.checked;
  status.hidden = status.length < 3;
  tools.hidden = rows.length < 8;
  draw();
  if (location.hash) reveal(location.hash.slice(1));
}
