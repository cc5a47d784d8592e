// Puts the page together, moves between cases, and follows a live run.

const $ = (selector) => document.querySelector(selector);
let report = JSON.parse($("#data").textContent);
let shown = null;  // The case on the page: its name, sections and view.

function mount(name) {
  const curves = curvesSection();
  const summary = summarySection((step) => {
    const reach = Math.max(5, Math.min(50, (curves.view.extent[1] - curves.view.extent[0]) / 20));
    curves.view.zoomTo(step - reach, step + reach);
    curves.node.scrollIntoView({behavior: "smooth"});
  });
  const sections = [summary, curves, resourcesSection(), samplesSection(), configSection(), logsSection()];
  for (const section of sections) {
    section.node.id = section.title.toLowerCase();
    section.link = el("a", {href: `#${section.node.id}`, onclick: (event) => {
      event.preventDefault();
      section.node.scrollIntoView();
    }}, section.title);
  }
  fill($("main"), sections.map(({node}) => node));
  fill($("#sections"), sections.map(({link}) => link));
  return {name, sections, view: curves.view};
}

// Index -1 is the table of all cases.
const showCaseBar = onChange(({names, index}) => {
  const link = (i) => (i < 0 ? "#" : caseLink(names[i]));
  const neighbour = (rel, i, text) => (i < -1 || i >= names.length ? el("span") : el("a", {rel, href: link(i)}, text(names[i] ?? "All cases")));
  const choice = el("select", {"aria-label": "Case", onchange: () => (location.hash = link(choice.selectedIndex - 1))},
    ["All cases", ...names].map((name) => el("option", name)));
  choice.selectedIndex = index + 1;
  fill($("#cases"), neighbour("prev", index - 1, (name) => `‹ ${name}`), choice, neighbour("next", index + 1, (name) => `${name} ›`));
  $("#cases").hidden = names.length < 2;
});

function render() {
  if (!report) return;
  const {cases, version, written} = report;
  const index = cases.length === 1 ? 0 : cases.findIndex(({name}) => new URLSearchParams(location.hash.slice(1)).get("case") === name);
  showCaseBar({index, names: cases.map(({name}) => name)});
  if (index < 0) {
    shown = null;
    fill($("main"), overview(cases));
    fill($("#sections"));
  } else {
    if (shown?.name !== cases[index].name) shown = mount(cases[index].name);
    for (const {node, link, update} of shown.sections) node.hidden = link.hidden = !update(cases[index]);
  }
  document.title = `${$("h1").textContent} · Weft`;
  fill($("footer"), `Written by Weft ${version} on ${new Date(written * 1000).toLocaleString()}`);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  shown?.view.set({});
}

// The server answers 204 while nothing has changed since that edition, and says why if it has no report.
async function follow(edition = "") {
  let state = ["better", "live"];
  try {
    const response = await fetch(`data?edition=${edition}`, {cache: "no-store"});
    if (response.status === 200) {
      ({edition, report} = await response.json());
      render();
    } else if (response.status !== 204) {
      const why = await response.text();
      state = ["warn", "waiting", why];
      if (!report) fill($("main"), el("section", el("p.note.warn", `Waiting for a run. ${why}`)));
    }
  } catch (error) {
    state = ["worse", "not connected", String(error)];
  }
  Object.assign($("#live"), {hidden: false, className: `badge ${state[0]}`, textContent: state[1], title: state[2] ?? ""});
  setTimeout(() => follow(edition), 1000);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
$("#theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
addEventListener("hashchange", render);
addEventListener("beforeprint", () => {
  for (const chart of shown?.view.charts.values() ?? []) chart.near = true;
  shown?.view.set({});
});
addEventListener("keydown", (event) => {
  if (event.target.closest("input, select, .log") || event.altKey || event.metaKey || event.ctrlKey) return;
  if (event.key === "Escape") shown?.view.zoomTo(-Infinity, Infinity);
  const rel = {ArrowLeft: "prev", ArrowRight: "next"}[event.key];
  if (rel && !$("#cases").hidden) $(`a[rel=${rel}]`)?.click();
});

setTheme(prefersDark.matches);
if (report) render();
else follow();
