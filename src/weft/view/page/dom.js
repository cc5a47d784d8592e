// Elements and numbers. Text reaches the page only through `el`, and so never as markup.

// el("td.better", {title: "..."}, children...). Children are nodes, text, arrays of those, or nothing.
function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (parts[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(parts.shift())) {
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (value || value === 0) node.setAttribute(name, value);
    }
  }
  return fill(node, parts);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child));
  return node;
}

const toneName = (index) => `--run${index % 8}`;
const tone = (index) => ({style: `--tone: var(${toneName(index)})`});
const dot = (index) => el("span.dot", tone(index));
const runLabel = (run, index) => el("span.name", {title: run.source}, dot(index), run.name);
const checkbox = (text, checked, change) =>
  el("label", el("input", {type: "checkbox", checked, onchange: (event) => change(event.target.checked)}), text);

const whole = (number) => number.toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function brief(value, digits = 5) {
  if (!Number.isFinite(value)) return "not finite";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return Number(value.toPrecision(digits)).toExponential();
  return size >= 10 ** digits ? whole(Math.round(value)) : String(Number(value.toPrecision(digits)));
}

function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)}s`;
  const [large, small, units] = seconds < 3600 ? [seconds / 60, seconds % 60, "ms"] : [seconds / 3600, (seconds / 60) % 60, "hm"];
  return `${Math.floor(large)}${units[0]} ${String(Math.floor(small)).padStart(2, "0")}${units[1]}`;
}

const bytes = (gib) => (gib < 1 ? `${brief(gib * 1024, 3)} MiB` : `${brief(gib, 3)} GiB`);

// Calls `change` with whether the node is on the screen or near it.
function whenNear(node, change) {
  new IntersectionObserver((entries) => change(entries.at(-1).isIntersecting), {rootMargin: "600px"}).observe(node);
}

// Calls `draw` only if its argument has changed, so that a live page keeps the reader's place and selection.
function onChange(draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) draw(data);
    drawn = text;
  };
}
