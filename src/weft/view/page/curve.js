// One metric of one run, and the arithmetic of drawing it.

function floats(base64) {
  const text = atob(base64);
  const raw = new Uint8Array(text.length);
  for (let i = 0; i < raw.length; i++) raw[i] = text.charCodeAt(i);
  return new Float32Array(raw.buffer);
}

class Curve {
  constructor({strides, last, values, each = 1, lows, highs}) {
    this.values = floats(values);
    this.lows = lows ? floats(lows) : this.values;
    this.highs = highs ? floats(highs) : this.values;
    this.each = each;
    this.last = last;
    this.steps = new Float64Array(this.values.length);
    let i = 0;
    let step = 0;
    for (const [stride, count] of strides) for (let n = 0; n < count; n++) this.steps[i++] = step += stride;
  }

  get constant() {
    const first = this.values[0];
    return this.lows.every((low, i) => low === first && this.highs[i] === first && this.values[i] === first);
  }

  // The last point at or before the step, or else the first.
  indexAt(step) {
    let [low, high] = [0, this.steps.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.steps[middle] <= step) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  // The point that stands for the step, or the nearest.
  pointAt(step) {
    let i = this.indexAt(step);
    if (this.each === 1 && this.steps[i + 1] - step < step - this.steps[i]) i++;
    const end = this.each === 1 ? this.steps[i] : (this.steps[i + 1] ?? this.last + 1) - 1;
    return {step: this.steps[i], end, value: this.values[i], low: this.lows[i], high: this.highs[i]};
  }

  // The points from `first` to `last` and one to each side. Those that share a column become their mean and range.
  columns(first, last, count) {
    const begin = this.indexAt(first);
    const end = Math.min(this.steps.length, this.indexAt(last) + 2);
    const each = Math.ceil((end - begin) / count);
    const points = [];
    for (let i = begin; i < end; i += each) {
      const stop = Math.min(end, i + each);
      let [sum, finite, low, high] = [0, 0, Infinity, -Infinity];
      for (let j = i; j < stop; j++) {
        if (!Number.isFinite(this.values[j])) continue;
        sum += this.values[j];
        finite++;
        if (this.lows[j] < low) low = this.lows[j];
        if (this.highs[j] > high) high = this.highs[j];
      }
      points.push({step: (this.steps[i] + this.steps[stop - 1]) / 2, value: sum / finite, low, high, broken: finite < stop - i});
    }
    return points;
  }
}

// A centred mean, which does not lag. It narrows at the start, where a curve is steep.
function smoothed(points, reach) {
  return points.map((point, i) => {
    const near = points.slice(i - Math.min(i, reach), i + Math.min(i, reach) + 1).filter((p) => Number.isFinite(p.value));
    return {step: point.step, value: Number.isFinite(point.value) ? near.reduce((sum, p) => sum + p.value, 0) / near.length : NaN};
  });
}

// The range that is left without far outliers.
function usualRange(values) {
  const sorted = Float64Array.from(values).sort();
  const quantile = (share) => sorted[Math.round(share * (sorted.length - 1))];
  const reach = Math.max(3 * (quantile(0.75) - quantile(0.25)), 0.1 * Math.abs(quantile(0.5)));
  return [quantile(0.25) - reach, quantile(0.75) + reach];
}

// About `count` round numbers from `low` to `high`.
function roundTicks(low, high, count, least = 0) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(least, power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.75));
  const first = Math.ceil(low / gap);
  return Array.from({length: Math.floor(high / gap) - first + 1}, (_, i) => Number(((first + i) * gap).toPrecision(15)));
}

function logTicks(low, high, count) {
  const decades = Math.log10(high / low);
  if (decades < 0.8) return roundTicks(low, high, count);
  const powers = roundTicks(Math.floor(Math.log10(low)), Math.log10(high), count, 1);
  const factors = decades * 3 <= count * 1.5 ? [1, 2, 5] : [1];
  return powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`))).filter((tick) => tick >= low && tick <= high);
}

// Labels in one unit, as in 0, 20k, 40k.
function tickLabels(ticks) {
  const largest = Math.max(...ticks.map(Math.abs));
  const gap = ticks.length > 1 ? ticks[1] - ticks[0] : largest;
  const [unit, suffix] = [[1e6, "M"], [1e3, "k"]].find(([size]) => largest >= size * 2 && gap >= size / 10) ?? [1, ""];
  return ticks.map((tick) => {
    if (tick === 0) return "0";
    if (largest < 1e-3 || largest >= 1e10 || (Math.abs(tick) < 1e-4 && gap < largest / 50)) return tick.toExponential();
    return (tick / unit).toLocaleString("en-US", {maximumFractionDigits: 12}) + suffix;
  });
}
