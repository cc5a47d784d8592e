// A chart of lines over steps. The charts of a case share a `view`: the steps in sight, the cursor and the options.

class Chart {
  constructor(view) {
    this.view = view;
    this.heading = el("h3");
    this.readout = el("output");
    this.canvas = el("canvas", {role: "img"});
    this.overlay = el("canvas", {"aria-hidden": "true"});
    this.tip = el("div.tip", {hidden: true});
    this.plot = el("div.plot", this.canvas, this.overlay, this.tip);
    this.node = el("div.card.chart", el("header", this.heading, this.readout), this.plot);
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.plot);
    whenNear(this.node, (near) => {
      this.near = near;
      this.draw();
    });
  }

  // A line is {curve, run, tone, label}, and may be `dotted` (an evaluation) or `thin` (one of many layers).
  show(spec) {
    this.spec = spec;
    this.node.classList.toggle("large", Boolean(spec.large));
    this.node.dataset.tag = this.heading.title = spec.tag;
    this.canvas.setAttribute("aria-label", `${spec.title} by step`);
    fill(this.heading, spec.title, spec.unit && el("span.soft", ` ${spec.unit}`));
    this.draw();
  }

  get lines() {
    return this.spec.lines.filter((line) => !this.view.hidden.has(line.run));
  }

  listen() {
    const {plot, view} = this;
    const stepAt = (event) => {
      const [first, last] = view.steps;
      const share = (event.clientX - plot.getBoundingClientRect().left - this.box.left) / (this.box.right - this.box.left);
      return first + Math.min(1, Math.max(0, share)) * (last - first);
    };
    const on = (name, handle) => plot.addEventListener(name, (event) => this.box && handle(event), {passive: false});
    on("pointermove", (event) => view.point(this, stepAt(event)));
    on("pointerdown", (event) => {
      if (event.button !== 0) return;
      plot.setPointerCapture(event.pointerId);
      this.anchor = stepAt(event);
      view.point(this, this.anchor);
    });
    on("pointerup", (event) => {
      const ends = [this.anchor, stepAt(event)];
      this.anchor = undefined;
      if (Math.abs(this.x(ends[0]) - this.x(ends[1])) > 6) view.zoomTo(Math.min(...ends), Math.max(...ends));
    });
    on("pointercancel", () => (this.anchor = undefined));
    on("pointerleave", (event) => event.pointerType === "touch" || view.point(null, null));
    on("dblclick", () => view.zoomTo(-Infinity, Infinity));
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const centre = stepAt(event);
      const factor = Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 100)));
      view.zoomTo(...view.steps.map((step) => centre + (step - centre) * factor));
    });
  }

  // Clears a canvas, at the screen's resolution.
  pen(canvas) {
    const {clientWidth, clientHeight} = this.plot;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.plot).fontFamily}`;
    pen.lineJoin = "round";
    return pen;
  }

  colour(name) {
    return getComputedStyle(this.plot).getPropertyValue(name);
  }

  // The values that the height spans, and whether it does so by ratio.
  valueRange(drawn) {
    const [first, last] = this.view.steps;
    const all = drawn.flatMap(({points}) => points).filter((point) => Number.isFinite(point.value));
    const seen = all.filter((point) => point.step >= first && point.step <= last);
    const points = seen.length > 0 ? seen : all;
    if (points.length === 0) return {low: 0, high: 1};
    let low = points.reduce((least, point) => Math.min(least, point.low), this.spec.aboutZero ? 0 : Infinity);
    let high = points.reduce((most, point) => Math.max(most, point.high), this.spec.aboutZero ? 0 : -Infinity);
    if (this.spec.spiky && !this.view.outliers) {
      const usual = drawn.map((line) => line.points.filter((point) => Number.isFinite(point.value)))
        .filter((finite) => finite.length > 0).map((finite) => usualRange(finite.map((point) => point.value)));
      low = Math.max(low, Math.min(...usual.map((range) => range[0])));
      high = Math.max(low, Math.min(high, Math.max(...usual.map((range) => range[1]))));
    }
    if (!this.view.outliers && low < this.spec.ceiling) high = Math.min(high, this.spec.ceiling);
    if (high - low <= Math.abs(high) * 1e-6) return {low: low - (Math.abs(low) / 10 || 1), high: high + (Math.abs(high) / 10 || 1)};
    if (this.view.logarithmic && low >= 0) {
      low ||= points.reduce((least, point) => (point.low > 0 ? Math.min(least, point.low) : least), high / 10);
      const margin = (high / low) ** 0.05;
      return {low: low / margin, high: high * margin, logarithmic: true};
    }
    const margin = (high - low) * 0.06;
    return {low: low >= 0 ? Math.max(0, low - margin) : low - margin, high: high + margin};
  }

  drawAxes(pen, {low, high, logarithmic}) {
    const [first, last] = this.view.steps;
    const box = (this.box = {top: 8, right: this.plot.clientWidth - 10, bottom: this.plot.clientHeight - 22});
    const ticks = (logarithmic ? logTicks : roundTicks)(low, high, Math.min(8, (box.bottom - box.top) / 36));
    const labels = tickLabels(ticks);
    box.left = Math.max(34, ...labels.map((label) => pen.measureText(label).width + 8));
    const warp = logarithmic ? (value) => Math.log(Math.max(value, low / 10)) : (value) => value;
    this.x = (step) => box.left + ((step - first) / (last - first)) * (box.right - box.left);
    this.y = (value) => {
      const share = (warp(value) - warp(low)) / (warp(high) - warp(low));
      return box.bottom - Math.max(-100, Math.min(100, share)) * (box.bottom - box.top);
    };
    const [grid, soft] = [this.colour("--grid"), this.colour("--soft")];
    Object.assign(pen, {textAlign: "right", textBaseline: "middle"});
    ticks.forEach((tick, i) => {
      pen.fillStyle = tick === 0 && this.spec.aboutZero ? soft : grid;
      pen.fillRect(box.left, Math.round(this.y(tick)), box.right - box.left, 1);
      pen.fillStyle = soft;
      pen.fillText(labels[i], box.left - 6, this.y(tick));
    });
    const steps = roundTicks(first, last, (box.right - box.left) / 90, 1);
    pen.textAlign = "center";
    tickLabels(steps).forEach((label, i) => {
      const x = Math.min(this.x(steps[i]), this.plot.clientWidth - pen.measureText(label).width / 2);
      pen.fillText(label, x, box.bottom + 13);
    });
  }

  stroke(pen, points, width) {
    pen.lineWidth = width;
    pen.beginPath();
    points.forEach(({step, value}, i) => {
      if (Number.isFinite(value)) pen[Number.isFinite(points[i - 1]?.value) ? "lineTo" : "moveTo"](this.x(step), this.y(value));
    });
    pen.stroke();
  }

  spot(pen, {step, value}, radius) {
    pen.beginPath();
    pen.arc(this.x(step), this.y(value), radius, 0, 2 * Math.PI);
    pen.fill();
  }

  drawLine(pen, {line, points}) {
    const {box, view} = this;
    const finite = points.filter((point) => Number.isFinite(point.value));
    pen.strokeStyle = pen.fillStyle = this.colour(toneName(line.tone));
    pen.globalAlpha = 0.2;
    pen.beginPath();
    for (const point of finite) pen.lineTo(this.x(point.step), this.y(point.high));
    for (const point of finite.toReversed()) pen.lineTo(this.x(point.step), this.y(point.low));
    pen.lineWidth = 1;
    if (!line.thin) pen.fill();
    if (!line.thin && finite.some((point) => point.high > point.low)) pen.stroke();  // Or a lone spike would be faint.

    // The baseline is wider, and so shows from under a run that equals it.
    const width = line.thin ? 1 : line.run === 0 && view.compares && points.length < 100 ? 2.5 : 1.5;
    const reach = line.dotted || this.spec.exact ? 0 : Math.round((view.smoothing ** 2 * points.length) / 16);
    if (reach > 0) this.stroke(pen, points, 1);
    pen.globalAlpha = line.thin ? 0.7 : 1;
    pen.setLineDash(line.dotted ? [3, 4] : []);
    this.stroke(pen, reach > 0 ? smoothed(points, reach) : points, line.dotted ? 1 : width);
    pen.setLineDash([]);
    if (finite.length <= (line.dotted ? 100 : 30) && !line.thin) for (const point of finite) this.spot(pen, point, line.dotted ? 3.5 : width / 2 + 1.3);

    for (const point of finite) {
      const [edge, inwards] = this.y(point.high) < box.top - 1 ? [box.top - 5, 6] : this.y(point.low) > box.bottom + 1 ? [box.bottom + 5, -6] : [];
      if (!inwards) continue;
      pen.beginPath();
      for (const side of [0, -4, 4]) pen.lineTo(this.x(point.step) + side, side === 0 ? edge : edge + inwards);
      pen.fill();
    }
    pen.fillStyle = this.colour("--worse");
    pen.globalAlpha = 0.6;
    for (const point of points) if (point.broken) pen.fillRect(this.x(point.step) - 1, box.top, 2, box.bottom - box.top);
    pen.globalAlpha = 1;
  }

  drawMark(pen, {step, text, run}, row) {
    const {box} = this;
    const x = Math.round(this.x(step));
    if (this.view.hidden.has(run) || x < box.left - 1 || x > box.right + 1) return;
    pen.fillStyle = this.colour(toneName(run));
    for (let y = box.top; y < box.bottom; y += 7) pen.fillRect(x, y, 1, 4);
    const before = x > (box.left + box.right) / 2;
    pen.textAlign = before ? "right" : "left";
    pen.fillText(text, x + (before ? -6 : 6), box.bottom - 10 - 14 * row);
  }

  draw() {
    if (!this.near || !this.spec || this.plot.clientWidth === 0) return;
    const columns = this.plot.clientWidth / 1.5;
    const drawn = this.lines.map((line) => ({line, points: line.curve.columns(...this.view.steps, columns)}));
    const pen = this.pen(this.canvas);
    this.drawAxes(pen, this.valueRange(drawn));
    const {left, right, top, bottom} = this.box;
    pen.beginPath();
    pen.rect(left - 4, top - 5, right - left + 8, bottom - top + 10);
    pen.clip();
    for (const line of drawn) this.drawLine(pen, line);
    this.spec.marks?.forEach((mark, row) => this.drawMark(pen, mark, row));
    this.drawCursor();
  }

  // The values at the cursor, or without one the last.
  drawCursor() {
    if (!this.near || !this.box) return;
    const {box, view} = this;
    const cursor = view.cursor === null ? null : Math.round(view.cursor);
    const found = this.lines
      .filter(({curve, dotted}) => cursor === null || dotted || (cursor >= curve.steps[0] && cursor <= curve.last))
      .map((line) => ({line, point: line.curve.pointAt(cursor ?? Infinity)}));
    const main = found.filter(({line}) => !line.thin && (!line.dotted || this.lines.every((other) => other.dotted)));
    fill(this.readout, main.length <= 3 && main.map(({line, point}) => el("span", tone(line.tone), brief(point.value))));

    const pen = this.pen(this.overlay);
    this.tip.hidden = view.pointed !== this || found.length === 0;
    if (cursor === null) return;
    pen.fillStyle = this.colour("--soft");
    pen.globalAlpha = 0.15;
    if (this.anchor !== undefined) pen.fillRect(this.x(this.anchor), box.top, this.x(view.cursor) - this.x(this.anchor), box.bottom - box.top);
    pen.globalAlpha = 0.6;
    pen.fillRect(Math.round(this.x(cursor)), box.top, 1, box.bottom - box.top);
    pen.globalAlpha = 1;
    for (const {line, point} of found) {
      pen.fillStyle = this.colour(toneName(line.tone));
      if (this.x(point.step) >= box.left - 1) this.spot(pen, point, line.thin ? 2 : 4);
    }
    if (!this.tip.hidden) this.showTip(cursor, found);
  }

  showTip(cursor, found) {
    const where = ({step, end, low, high}) =>
      end > step ? ` mean of ${whole(step)}–${whole(end)} (${brief(low, 3)} to ${brief(high, 3)})` : step !== cursor && ` at ${whole(step)}`;
    const ranked = found.length > 12 ? found.toSorted((a, b) => b.point.value - a.point.value) : found;
    const row = ({line, point}) =>
      el("div", el("span", dot(line.tone), line.label), el("b", brief(point.value, 7), el("small.soft", where(point))));
    fill(this.tip, el("div.soft", `step ${whole(cursor)}`),
      found.length > 12 ? [ranked.slice(0, 6).map(row), el("div.soft", "⋯"), ranked.slice(-6).map(row)] : ranked.map(row));
    const [x, width] = [this.x(cursor), this.tip.offsetWidth];
    this.tip.style.left = `${x + 14 + width <= this.plot.clientWidth ? x + 14 : Math.max(0, x - 14 - width)}px`;
  }
}
