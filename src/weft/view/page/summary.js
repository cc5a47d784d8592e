// The top of the page: tiles for one run, a table for several, and a table of cases.

// A tile has the first of its figures large, and the others under it.
const TILES = [
  [/^Reward/, /^Final loss/],
  [/^Final loss/, /^Loss/],
  [/^Eval (accuracy|loss)/, /^Eval reward/],
  [/^Pairs/],
  [/^Eval reward/],
  [/^Median tok/, /^TFLOP/],
  [/^Median s/, /^Avg/, /^Stalls/],
  [/^Step GiB/, /^Memory/],
  [/^Goodput/],
];
const TILE_WORDS = new Map([
  ["Median tok/s", (value) => ["Median tok/s", brief(Number(value), 3)]],
  ["Step GiB", (value) => ["Memory of a step", bytes(Number(value))]],
  ["Goodput %", (value) => ["Goodput", `${value}%`]],
  ["Memory %", (value) => ["State", `${value}% of a device`]],
  ["Stalls, s", (value) => ["Stalls", duration(Number(value))]],
]);
const ENDS = {finished: "better", interrupted: "warn", failed: "worse"};

const figureOf = (figures, label) => figures.find((figure) => figure.label === label);
const judged = (figures, verdict) => figures.filter(({cells}) => cells.some((cell) => cell.verdict === verdict));

function verdictBadges(figures) {
  const [worse, better] = [judged(figures, "worse").length, judged(figures, "better").length];
  return [worse > 0 && el("span.badge.worse", `${worse} worse`), better > 0 && el("span.badge.better", `${better} better`),
    worse + better === 0 && el("span.badge", "Nothing beyond the noise")];
}

function notices(runs) {
  const about = (run, text) => (runs.length > 1 ? `${run.name}: ${text}` : text);
  return runs.map((run) => [
    run.end === "failed" && el("p.note.worse", about(run, run.fault)),
    run.notes.map((note) => el("p.note.warn", about(run, note)))]);
}

function tiles(figures) {
  const left = new Set(figures);
  const take = (pattern) => {
    const figure = [...left].find(({label}) => pattern.test(label));
    if (!left.delete(figure)) return null;
    const [label, value] = TILE_WORDS.get(figure.label)?.(figure.cells[0].value) ?? [figure.label, figure.cells[0].value];
    return {label, value, meaning: figure.meaning};
  };
  return el("div.tiles", TILES.map(([first, ...others]) => {
    const main = take(first);
    return main && el("div.card", {title: main.meaning}, el("span.soft", main.label), el("b", main.value),
      others.map(take).map((figure) => figure && el("div.soft", {title: figure.meaning}, `${figure.label}: ${figure.value}`)));
  }));
}

function oneRun({runs: [run], figures}) {
  const value = (label) => figureOf(figures, label)?.cells[0].value;
  const about = [value("Parameters") && `${value("Parameters")} parameters`, counted(Number(value("Steps")), "step"),
    value("Device"), value("Mesh"), ...["Weft", "JAX"].map((name) => value(name) && `${name} ${value(name)}`)];
  return [el("div.row", el("h1", {title: run.source}, run.name), run.end && el(`span.badge.${ENDS[run.end]}`, run.end)),
    notices([run]), el("p.soft", about.filter(Boolean).join(" · ")), tiles(figures)];
}

const verdictWord = ({verdict, difference, reason}) =>
  (verdict === "noise" && difference === "0" ? "same" : verdict || (reason && "not judged"));

function figureRow({label, meaning, cells}) {
  return el("tr", el("th", {scope: "row", title: meaning}, label), cells.map((cell, index) => [
    el("td", cell.value || "–"),
    index > 0 && el(`td.difference.${cell.verdict}`, {title: cell.reason},
      cell.difference, el("small", cell.percent), el("small.verdict", verdictWord(cell)))]));
}

function figureTable({runs, figures}) {
  const heads = runs.map((run, index) => [el("th", runLabel(run, index)), index > 0 && el("th", "Difference")]);
  return el("div.card.scroll",
    el("table.figures", el("thead", el("tr", el("th", "Metric"), heads)), el("tbody", figures.filter(({isFact}) => !isFact).map(figureRow))),
    el("p.key", `Differences are from ${runs[0].name}: green if better, red if worse, grey inside the noise. Point at one to see the noise.`));
}

function partings(runs, zoomTo) {
  return el("div.card.partings", el("h3", "Where the losses part"), runs.map(({name, parting}, index) => parting &&
    el("p", runs.length > 2 && [dot(index), `${name}: `], parting.words, " ",
      parting.step !== null && el("button", {type: "button", onclick: () => zoomTo(parting.step)}, "Show"))));
}

const sequence = (values) => values.map((value, index) =>
  [index > 0 && " → ", el("b", {style: `color: var(${toneName(index)})`}, value || (value === null ? "–" : "''"))]);

function facts(figures) {
  const lines = figures.filter(({isFact}) => isFact).map(({label, cells}) => el("p", el("span.soft", `${label}: `),
    cells.every(({value}) => value === cells[0].value) ? cells[0].value : sequence(cells.map(({value}) => value || null))));
  return lines.length > 0 && el("div.card.facts", el("h3", "Versions and hardware"), lines);
}

function changes(config) {
  const differing = config.filter(({kind}) => kind === "differs").sort((a, b) => b.given - a.given);
  const shared = config.filter(({values}) => values.filter((value) => value !== null).length > 1).length;
  const MOST = 12;
  return el("div.card.changes", el("h3", "Config keys that differ"),
    differing.length === 0 && el("p.soft", shared > 0 ? `None of ${counted(shared, "key")}.` : "Unknown: these files do not record both configs."),
    differing.slice(0, MOST).map(({key, values}) => el("p.mono", `${key}: `, sequence(values))),
    differing.length > MOST && el("p.soft", `and ${differing.length - MOST} more, under Config`));
}

function manyRuns(comparison, zoomTo) {
  const {name, runs, figures, config} = comparison;
  const others = runs.length === 2 ? runs[1].name : counted(runs.length - 1, "run");
  const sides = [partings(runs, zoomTo), changes(config), facts(figures)];
  return [el("div.row", el("h1", name && `${name}: `, others, el("span.soft", " against "), runs[0].name), verdictBadges(figures)), notices(runs),
    runs.length === 2 ? el("div.split", figureTable(comparison), el("div.stack", sides))
      : el("div.stack", figureTable(comparison), el("div.pair", sides))];
}

function summarySection(zoomTo) {
  const node = el("section");
  const show = onChange((comparison) => fill(node, (comparison.runs.length === 1 ? oneRun : manyRuns)(comparison, zoomTo)));
  function update({name, runs, figures, config}) {
    show({name, figures, config, runs: runs.map(({name, source, end, fault, notes, parting}) => ({name, source, end, fault, notes, parting}))});
    return true;
  }
  return {title: "Summary", node, update};
}

const caseLink = (name) => `#case=${encodeURIComponent(name)}`;

function overview(cases) {
  const COLUMNS = ["Final loss", "Median tok/s", "Avg s/step", "Median s/step", "Memory %"];
  const [base, ...others] = cases[0].runs;
  const worse = cases.filter(({figures}) => judged(figures, "worse").length > 0).length;
  const row = ({name, figures, runs}, index) => {
    const own = figures.map((figure) => ({...figure, cells: [figure.cells[index]]}));
    const fault = figureOf(own, "Fault")?.cells[0].value;
    return el("tr", el("th", {scope: "row"}, el("a", {href: caseLink(name)}, name, others.length > 1 && el("span.soft", ` ${runs[index].name}`))),
      el("td", fault ? el("span.badge.worse", fault) : runs[0].source ? verdictBadges(own) : el("span.badge", "new")),
      COLUMNS.map((label) => figureOf(own, label)?.cells[0] ?? {}).map((cell) =>
        el(`td.difference.${cell.verdict ?? ""}`, {title: cell.reason}, cell.value || "–", el("small", cell.percent))),
      el("td", runs[index].parting.step === null ? "–" : `step ${whole(runs[index].parting.step)}`));
  };
  return el("section",
    el("div.row", el("h1", others.map(({name}) => name).join(", "), el("span.soft", " against "), base.name),
      el(`span.badge.${worse > 0 ? "worse" : ""}`, `${worse} of ${counted(cases.length, "case")} regressed`)),
    el("div.card.scroll", el("table.overview",
      el("thead", el("tr", ["Case", "Verdict", ...COLUMNS, "Losses part"].map((label) => el("th", label)))),
      el("tbody", cases.map((comparison) => others.map((_, index) => row(comparison, index + 1)))))));
}
