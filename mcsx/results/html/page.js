// Makes the tables sortable, and draws each figure from its specification.
// Each panel is a separate Vega view, so that CSS can lay the panels out.
(() => {
  const ERRORS_ONLY = 1;
  // The interpreter runs Vega's expressions without eval, which the page forbids.
  const options = { mode: "vega-lite", renderer: "svg", actions: false, ast: true, logLevel: ERRORS_ONLY };
  const NARROW = 480;

  function panelSpec(figure, place, room) {
    const { title, layer, width, ...panel } = figure.concat[place];
    const { live, square } = figure.usermeta;
    const layers = [...layer, ...live[place]];
    // The page draws the legend in HTML, because Vega's legend cannot wrap.
    for (const { encoding } of layers) {
      for (const channel of [encoding.color, encoding.strokeDash]) if (channel?.legend) channel.legend = null;
    }
    if (square && room < NARROW) {
      for (const { axis } of [layer[0].encoding.x, layer[0].encoding.y]) {
        axis.labelExpr &&= `truncate(${axis.labelExpr}, 18, 'center')`;
      }
    }
    return {
      ...panel,
      layer: layers,
      params: figure.params,
      width: square ? Math.min(room, width + 200) : room,
      autosize: { type: "fit-x", contains: "padding" },
      background: null,
      config: figure.config,
    };
  }

  async function save(figure, name, kind) {
    const { view } = await vegaEmbed(document.createElement("div"), figure, options);
    const link = document.createElement("a");
    link.href = await view.toImageURL(kind, kind === "png" ? 3 : 1);
    link.download = `${name}.${kind}`;
    link.click();
  }

  // Vega shows a value while a pointer moves over a chart, but a still tap has no movement and leaves at once. So a tap
  // is replayed as a pointer that arrives and stays until the screen is next touched.
  function showValuesOnTap() {
    let tapped;

    function replay(types, { target, clientX, clientY }) {
      for (const type of types) target.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX, clientY }));
    }

    function leave(event) {
      replay(["pointerout"], event);
      document.getElementById("vg-tooltip-element")?.classList.remove("visible");
    }

    for (const chart of document.querySelectorAll(".chart")) {
      chart.addEventListener("click", (event) => {
        tapped = event;
        replay(["pointerover", "pointermove"], event);
      });
      // The browser cancels a touch that becomes a scroll, which would otherwise leave a tooltip open.
      chart.addEventListener("pointercancel", leave);
    }
    document.addEventListener("pointerdown", () => tapped && leave(tapped));
  }

  function enliven(element) {
    const source = element.querySelector("script").textContent;
    const charts = [...element.querySelectorAll(".chart")];
    const buttons = [...element.querySelectorAll(".legend button")];
    const drawn = [];
    let isolated = -1;

    for (const button of buttons) {
      button.onclick = () => {
        isolated = isolated === Number(button.value) ? -1 : Number(button.value);
        for (const other of buttons) other.setAttribute("aria-pressed", Number(other.value) === isolated);
        for (const chart of drawn) chart.view.signal("isolated", isolated).runAsync();
      };
    }
    for (const link of element.querySelectorAll("[data-save]")) {
      link.onclick = (event) => {
        event.preventDefault();
        save(JSON.parse(source), element.id, link.dataset.save);
      };
    }
    return async () => {
      const figure = JSON.parse(source);
      figure.params[0].value = isolated;
      for (const [place, chart] of charts.entries()) {
        const room = chart.clientWidth;
        if (!room || drawn[place]?.room === room) continue;
        drawn[place]?.finalize();
        // Keep the chart's height while it is redrawn, so that the page does not jump.
        chart.style.minHeight = `${chart.clientHeight}px`;
        drawn[place] = { ...(await vegaEmbed(chart, panelSpec(figure, place, room), options)), room };
        chart.style.minHeight = "";
      }
    };
  }

  // A cell sorts by the number that it starts with, as in "1,200", "−0.1 points" or "85.2% to 95.6%", or else as text.
  function sortKey(cell) {
    const text = cell.textContent.trim();
    const number = text.replaceAll(",", "").replace("−", "-").match(/^[-+]?\d+(\.\d+)?(e[-+]?\d+)?(?=$|[\s%×])/);
    return { text, number: number ? Number(number[0]) : NaN, isMissing: text === "" || text === "–" };
  }

  // Each click on a heading moves on: ascending, descending, and then the table's first order.
  function makeSortable(table) {
    const NEXT = { none: "ascending", ascending: "descending", descending: "none" };
    const headings = [...table.tHead.rows[0].cells];
    const rows = [...table.tBodies[0].rows];
    const collator = new Intl.Collator("en", { numeric: true });

    function sorted(column, sign) {
      const keyed = rows.map((row) => ({ row, ...sortKey(row.cells[column]) }));
      keyed.sort(
        (a, b) =>
          a.isMissing - b.isMissing ||
          Number.isNaN(a.number) - Number.isNaN(b.number) ||
          sign * (a.number - b.number || collator.compare(a.text, b.text)),
      );
      return keyed.map(({ row }) => row);
    }

    for (const [column, heading] of headings.entries()) {
      const button = document.createElement("button");
      button.title = "Sort by this column";
      button.append(...heading.childNodes);
      heading.append(button);
      button.onclick = () => {
        const order = NEXT[heading.getAttribute("aria-sort") ?? "none"];
        for (const other of headings) other.removeAttribute("aria-sort");
        heading.setAttribute("aria-sort", order);
        table.tBodies[0].append(...(order === "none" ? rows : sorted(column, order === "ascending" ? 1 : -1)));
      };
    }
  }

  for (const table of document.querySelectorAll(".scroll table")) makeSortable(table);
  const figures = [...document.querySelectorAll("figure")].map(enliven);
  showValuesOnTap();

  async function layOut() {
    for (const box of document.querySelectorAll(".scroll")) {
      box.nextElementSibling.hidden = box.scrollWidth <= box.clientWidth + 1;
    }
    for (const draw of figures) {
      await draw().catch(console.error);
      // Yield to the browser, so that it shows each figure as soon as it is drawn.
      await new Promise((resume) => setTimeout(resume));
    }
    document.body.dataset.drawn = document.body.clientWidth;
  }

  let queue = Promise.resolve();
  new ResizeObserver(() => (queue = queue.then(layOut))).observe(document.body);
})();
