// The section of charts: which there are, and the view that they share.

const LOSS = "learning/loss";
const TITLES = new Map(Object.entries({
  [LOSS]: "Loss",
  "loss difference": "Loss − baseline",
  "learning/current_learning_rate": "Learning rate",
  "learning/raw_grad_norm": "Gradient norm",
  "learning/grad_norm": "Gradient norm|after clipping",
  "learning/param_norm": "Weight norm",
  "learning/total_weights": "Scored tokens",
  "learning/lm_loss": "Language-model loss",
  "learning/moe_lb_loss": "Load-balancing loss",
  "learning/mtp_loss": "Multi-token loss",
  "perf/step_time_seconds": "Step time|seconds",
  "perf/rollout_seconds": "Sampling time|seconds",
  "perf/per_device_tokens_per_sec": "Throughput|tok/s a device",
  "perf/per_device_tflops_per_sec": "Compute|TFLOP/s a device",
  "perf/per_device_tokens": "Tokens a step and device",
  "perf/per_device_tflops": "TFLOPs a step and device",
  "rl/kl": "KL to the reference",
  "rl/finished": "Finished|share",
  "rl/clipped": "Clipped|share of tokens",
  "rl/flat_groups": "Groups of equal rewards|share",
  "rewards/accuracy": "Pairs right|share",
  "rewards/chosen": "Reward of the chosen",
  "rewards/rejected": "Reward of the rejected",
  "experts/max_load": "Busiest expert|× an even share",
  "experts/idle": "Idle experts",
  "experts/dropped": "Dropped tokens|share",
  "rl/log_prob_gap": "Sampler against trainer|log-probability",
}));
const LEADING = ["rl/reward", LOSS, "loss difference", "learning/current_learning_rate", "learning/raw_grad_norm",
  "perf/step_time_seconds", "perf/per_device_tokens_per_sec", "perf/per_device_tflops_per_sec"];
const GROUPS = [
  ["Reinforcement learning", /^rl\/|rollout/],
  ["Preferences", /^rewards\/|^learning\/(dpo|reward)/],
  ["Distillation", /^distill\//],
  ["Experts", /^experts\/|^learning\/moe/],
  ["Evaluation", /^eval\//],
  ["Activations by layer", /^activ_/],
  ["More", /^/],
];
const HELD_OUT = new Map([[LOSS, "eval/avg_loss"], ["rl/reward", "eval/reward"]]);

function titleOf(tag) {
  if (tag.startsWith("eval/avg_")) return titleOf(tag.replace("eval/avg_", "learning/"));
  if (tag.startsWith("eval/rewards/")) return titleOf(tag.replace("eval/", ""));
  const words = tag.replace(/^(learning|perf|rl|rewards|distill|experts|eval|optim)\/|^activ_/, "").replaceAll("_", " ");
  const [title, unit] = (TITLES.get(tag) ?? words.charAt(0).toUpperCase() + words.slice(1)).split("|");
  return {title, unit};
}

// A chart for each tag. Tags that differ only in their layer share one.
function chartSpecs(runs) {
  const specs = new Map();
  runs.forEach((run, index) => {
    for (const stored of run.curves) {
      const [, tag, layer] = stored.tag.match(/^(.*?)(?:\/layer_(\d+))?$/s);
      if (!specs.has(tag)) specs.set(tag, {tag, ...titleOf(tag), lines: []});
      const label = [(runs.length > 1 || !layer) && run.name, layer && `layer ${Number(layer)}`].filter(Boolean).join(", ");
      specs.get(tag).lines.push({curve: new Curve(stored), stored, run: index, label, thin: Boolean(layer),
        tone: layer && runs.length === 1 ? Number(layer) : index, dotted: tag.startsWith("eval/")});
    }
  });
  for (const [tag, spec] of specs) {
    spec.spiky = /^perf\/.*sec/.test(tag);
    spec.aboutZero = tag === "loss difference";
    spec.exact = tag.endsWith("learning_rate");
  }
  const repeats = (tag, other) => specs.get(tag)?.lines.every((line) =>
    specs.get(other)?.lines.some(({run, stored}) => run === line.run && stored.values === line.stored.values));
  if (repeats("learning/lm_loss", LOSS)) specs.delete("learning/lm_loss");
  if (repeats("learning/grad_norm", "learning/raw_grad_norm")) specs.delete("learning/grad_norm");
  if (specs.has("eval/avg_loss")) specs.delete("eval/total_loss");
  // One blow-up would flatten the rest of a loss, and so it leaves the chart.
  if (specs.has(LOSS) && !specs.has("rl/reward")) {
    specs.get(LOSS).ceiling = 2 * Math.max(...specs.get(LOSS).lines.map(({curve}) => curve.highs[0]));
  }
  for (const [tag, heldOut] of HELD_OUT) {
    if (!specs.has(tag) || !specs.has(heldOut)) continue;
    specs.get(tag).unit = "with evaluations as dots";
    specs.get(tag).lines.push(...specs.get(heldOut).lines.map((line) =>
      ({...line, label: `${line.label}, eval`, tone: runs.length === 1 ? 1 : line.tone})));
  }
  if (specs.has(LOSS)) {
    specs.get(LOSS).marks = runs.flatMap(({parting}, run) =>
      (Number.isFinite(parting?.step) ? [{run, step: parting.step, text: `parts at step ${whole(parting.step)}`}] : []));
  }
  return specs;
}

class View {
  charts = new Map();
  hidden = new Set();
  extent = [0, 1];
  zoom = null;
  cursor = null;
  smoothing = 0;
  reset = el("button", {type: "button", hidden: true, onclick: () => this.zoomTo(-Infinity, Infinity)});
  hint = el("span.soft.hint", "Drag to zoom");

  get steps() {
    return this.zoom ?? this.extent;
  }

  set(options) {
    Object.assign(this, options);
    for (const chart of this.charts.values()) chart.draw();
  }

  point(pointed, cursor) {
    Object.assign(this, {pointed, cursor});
    for (const chart of this.charts.values()) chart.drawCursor();
  }

  zoomTo(from, to) {
    const first = Math.max(this.extent[0], Math.floor(from));
    const last = Math.min(this.extent[1], Math.ceil(to));
    const all = last <= first || (first === this.extent[0] && last === this.extent[1]);
    this.reset.hidden = all;
    this.hint.hidden = !all;
    fill(this.reset, `Steps ${whole(first)}–${whole(last)} ✕`);
    this.set({zoom: all ? null : [first, last]});
  }
}

function curvesSection() {
  const view = new View();
  const legend = el("div.row");
  const body = el("div");
  const node = el("section",
    el("div.row", el("h2", "Curves"), view.hint, view.reset,
      el("label", "Smooth", el("input", {type: "range", min: 0, max: 1, step: 0.01, value: 0,
        oninput: (event) => view.set({smoothing: Number(event.target.value)})})),
      checkbox("Log scale", false, (logarithmic) => view.set({logarithmic})),
      checkbox("Fit outliers", false, (outliers) => view.set({outliers}))),
    legend, body);

  const showLegend = onChange((runs) => fill(legend, runs.length > 1 && runs.map((run, index) =>
    el("button", {type: "button", "aria-pressed": String(!view.hidden.has(index)), onclick: ({currentTarget}) => {
      const shown = view.hidden.delete(index) || !view.hidden.add(index);
      currentTarget.setAttribute("aria-pressed", shown);
      view.set({});
    }}, runLabel(run, index)))));

  const arrange = onChange(({groups, constants}) => fill(body,
    groups.map(([title, tags]) => [title && el("h3.soft", title), el("div.charts", tags.map((tag) => view.charts.get(tag).node))]),
    constants.length > 0 && el("p.soft.constants", `Constant: ${constants.join(" · ")}`)));

  function update({runs}) {
    const specs = chartSpecs(runs);
    const curves = [...specs.values()].flatMap(({lines}) => lines.map(({curve}) => curve));
    const first = curves.reduce((least, curve) => Math.min(least, curve.steps[0]), Infinity);
    view.extent = [first, curves.reduce((most, curve) => Math.max(most, curve.last), first + 1)];
    view.compares = runs.length > 1;

    const leading = LEADING.filter((tag) => specs.has(tag)).slice(0, 6);  // They fill three rows.
    const groups = new Map([["", leading], ...GROUPS.map(([title]) => [title, []])]);
    const constants = [];
    for (const [tag, {lines}] of specs) {
      if (leading.includes(tag)) continue;
      const value = lines[0].curve.values[0];
      if (lines.every(({curve}) => curve.constant && curve.values[0] === value)) constants.push(`${tag} ${brief(value)}`);
      else groups.get(GROUPS.find(([, pattern]) => pattern.test(tag))[0]).push(tag);
    }
    for (const tag of [...groups.values()].flat()) {
      if (!view.charts.has(tag)) view.charts.set(tag, new Chart(view));
      view.charts.get(tag).show({...specs.get(tag), large: tag === leading[0]});
    }
    showLegend(runs.map(({name, source}) => ({name, source})));
    arrange({groups: [...groups].filter(([, tags]) => tags.length > 0), constants});
    return specs.size > 0;
  }
  return {title: "Curves", node, update, view};
}
