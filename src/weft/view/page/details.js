// The sections under the charts. Each has an `update`, which says whether there is anything to show.

// `parts` are [words, size] of a `total`. The first has the run's colour.
function shareBar(parts, total, describe, run) {
  const toneOf = (i) => (i === 0 ? run : [6, 3, 2, 5, 4][i - 1]);
  return [
    el("div.shares", parts.map(([words, size], i) => size > 0 &&
      el("span", {title: words, style: `${tone(toneOf(i)).style}; width: ${(100 * size) / total}%`}))),
    el("div.legend", parts.map(([words, size], i) => size > 0 && el("span", dot(toneOf(i)), `${words} ${describe(size)}`)))];
}

function goodputBar({phases, starts}, run) {
  const total = phases.reduce((sum, [, seconds]) => sum + seconds, 0);
  return total > 0 && [`${((100 * phases[0][1]) / total).toFixed(1)}% of ${duration(total)} went into training`,
    starts > 1 && `, over ${starts} starts`, shareBar(phases, total, duration, run)];
}

function memoryBar({deviceGib, statePercent, stepGib}, run) {
  if (!deviceGib || statePercent === null) return null;
  const state = (deviceGib * statePercent) / 100;
  const used = Math.max(state, stepGib ?? 0);
  return [`${bytes(used)} of a device's ${bytes(deviceGib)} (${brief((100 * used) / deviceGib, 2)}%)`,
    shareBar([["weights and optimizer state", state], ["gradients and activations", used - state]], deviceGib, bytes, run)];
}

function resourcesSection() {
  const body = el("div.pair");
  function update({runs}) {
    fill(body, [["Goodput", goodputBar], ["Memory", memoryBar]].map(([title, bar]) => {
      const bars = runs.map((run, index) => bar(run) && el("div", runs.length > 1 && el("b", runLabel(run, index), ": "), bar(run, index)));
      return bars.some(Boolean) && el("div.card", el("h3", title), bars);
    }));
    return body.hasChildNodes();
  }
  return {title: "Resources", node: el("section", el("div.row", el("h2", "Resources")), body), update};
}

function sampleCards(samples, label) {
  const prompts = new Map();
  for (const sample of samples) prompts.set(sample.prompt, [...(prompts.get(sample.prompt) ?? []), sample]);
  return [...prompts].map(([prompt, group]) => el("div.card.sample", label && el("h3", label()), prompt && el("p.soft", prompt),
    group[0].answer && el("p.soft", "Answer: ", el("b", group[0].answer)),
    group.map(({text, reward, correct}) => el("div.completion",
      reward !== null && el("div.row", el("span.badge", `reward ${brief(reward)}`),
        correct !== null && el(`span.badge.${correct ? "better" : "worse"}`, correct ? "correct" : "wrong")),
      el("p", text)))));
}

function samplesSection() {
  const moment = ({step, evaluation}) => (step === null ? "Decoded"
    : step < 0 ? "Evaluation before training" : `${evaluation ? "Evaluation after step" : "Step"} ${whole(step)}`);
  let chosen;
  let latest;
  const choice = el("select", {"aria-label": "Step", onchange: () => {
    chosen = choice.value;
    update(latest);
  }});
  const body = el("div.pair");
  const offer = onChange((moments) => fill(choice, moments.map((text) => el("option", text))));
  const show = onChange((runs) => fill(body, runs.length === 1 ? sampleCards(runs[0].samples)
    : runs.map((run, index) => run.samples.length > 0 && el("div.stack", sampleCards(run.samples, () => runLabel(run, index))))));
  function update(comparison) {
    const {runs} = (latest = comparison);
    const all = runs.flatMap(({samples}) => samples).sort((a, b) => (a.step ?? 2 ** 54) - (b.step ?? 2 ** 54));
    const moments = [...new Set(all.map(moment))];
    offer(moments);
    choice.value = moments.includes(chosen) ? chosen : moments.at(-1);
    choice.hidden = moments.length < 2;
    show(runs.map(({name, source, samples}) => ({name, source, samples: samples.filter((sample) => moment(sample) === choice.value)})));
    return moments.length > 0;
  }
  return {title: "Samples", node: el("section", el("div.row", el("h2", "Samples"), choice), body), update};
}

function configSection() {
  let latest;
  let everything = false;
  const search = el("input", {type: "search", placeholder: "Find a key", "aria-label": "Find a key", oninput: () => update(latest)});
  const count = el("span.soft");
  const body = el("div.card.scroll.settings");
  const show = onChange(({runs, rows}) => fill(body, rows.length === 0 ? el("p.key", "No key to show.") : el("table",
    runs.length > 1 && el("thead", el("tr", el("th", "Key"), runs.map((run, index) => el("th", runLabel(run, index))))),
    el("tbody", rows.map(({key, kind, values}) =>
      el(`tr.${kind}`, el("th", {scope: "row"}, key), values.map((value) => (value === null ? el("td.soft", "not recorded") : el("td", value)))))))));
  function update(comparison) {
    const {runs, config} = (latest = comparison);
    const wanted = search.value.trim().toLowerCase();
    const [words, notable] = runs.length > 1 ? ["differ", ({kind}) => kind === "differs" || kind === "place"] : ["were set or chosen", ({given}) => given];
    const all = everything || (runs.length === 1 && !config.some(notable));
    const rows = config.filter((row) => (wanted ? [row.key, ...row.values].join(" ").toLowerCase().includes(wanted) : all || notable(row)));
    fill(count, `${whole(rows.length)} of ${counted(config.length, "key")}`, !wanted && !all && ` ${words}`);
    show({rows, runs: runs.map(({name, source}) => ({name, source}))});
    return config.length > 0;
  }
  const toggle = checkbox("All keys", false, (checked) => {
    everything = checked;
    update(latest);
  });
  return {title: "Config", node: el("section", el("div.row", el("h2", "Config"), count, toggle, search), body), update};
}

function logLine(line) {
  const kind = /^(error|Traceback|[EF]\d{4} )|Aborting training|^\w*Error: /.test(line) ? "worse"
    : /^(warning|W\d{4} |⋯)|WARNING/.test(line) && "warn";
  return kind ? el(`span.${kind}`, `${line}\n`) : `${line}\n`;
}

function logsSection() {
  const LINES_IN_BLOCK = 200;
  const state = {runs: [], index: 0, steps: true, near: false};
  const change = (changed) => {
    Object.assign(state, changed);
    draw();
  };
  const search = el("input", {type: "search", placeholder: "Filter lines", "aria-label": "Filter lines", oninput: () => draw()});
  const tabs = el("div.row");
  const count = el("span.soft");
  const body = el("div.card.log", {tabindex: 0});

  // Blocks out of sight are not laid out. A reader at the end of a growing log stays there.
  const show = onChange(({log, wanted, steps}) => {
    const lines = log.split("\n").slice(0, -1).filter((line) =>
      line.toLowerCase().includes(wanted) && (steps || !line.includes("completed step: ")));
    const follows = body.scrollTop > 0 && body.scrollTop + body.clientHeight >= body.scrollHeight - 4;
    const blocks = [];
    for (let i = 0; i < lines.length; i += LINES_IN_BLOCK) {
      const block = lines.slice(i, i + LINES_IN_BLOCK);
      blocks.push(el("div", {style: `contain-intrinsic-height: ${18 * block.length}px`}, block.map(logLine)));
    }
    fill(body, blocks);
    fill(count, counted(lines.length, "line"));
    if (follows) body.scrollTop = body.scrollHeight;
  });
  const showTabs = onChange(({runs, index}) => fill(tabs, runs.length > 1 && runs.map((run, i) =>
    el("button", {type: "button", "aria-pressed": String(i === index), onclick: () => change({index: i})}, runLabel(run, i)))));
  function draw() {
    const {runs, index, steps, near} = state;
    showTabs({index, runs: runs.map(({name, source}) => ({name, source}))});
    if (near) show({log: runs[index]?.log ?? "", wanted: search.value.toLowerCase(), steps});
  }
  const node = el("section",
    el("div.row", el("h2", "Logs"), count, checkbox("Steps", true, (steps) => change({steps})), search), tabs, body);
  whenNear(node, (near) => change({near}));
  function update({runs}) {
    const logged = runs.findIndex(({log}) => log);
    change({runs, index: runs[state.index]?.log ? state.index : Math.max(0, logged)});
    return logged >= 0;
  }
  return {title: "Logs", node, update};
}
