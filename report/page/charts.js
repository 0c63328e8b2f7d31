// Elements, numbers and the charts. Strings only ever become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const rounded = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const WIDTH = 440;
const HEIGHT = 220;
const canvas = (label) => svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });

// An axis has round ticks, and gives a value's share of its length.
function linearAxis(title, most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => most / size <= 6);
  const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
  return { title, ticks, share: (value) => value / ticks.at(-1) };
}

function logAxis(title, values) {
  const low = Math.floor(Math.log10(smallest(values)));
  const high = Math.log10(2 * largest(values));
  const ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, i) => 10 ** (low + i));
  return { title, ticks, least: 10 ** low, most: 10 ** high, share: (value) => (Math.log10(value) - low) / (high - low) };
}

function plot(across, up) {
  const [left, right, top, bottom] = [48, WIDTH - 12, 10, HEIGHT - 36];
  const x = (value) => left + across.share(value) * (right - left);
  const y = (value) => bottom - up.share(value) * (bottom - top);
  const text = (attributes, value) => svg("text", { "text-anchor": "middle", ...attributes }, value);
  const number = (tick) => String(Number(tick.toPrecision(3)));
  const chart = canvas(`${up.title} against ${across.title}`);
  for (const tick of across.ticks) {
    chart.append(svg("path", { class: "grid", d: `M${x(tick)} ${top}V${bottom}` }), text({ x: x(tick), y: bottom + 15 }, number(tick)));
  }
  for (const tick of up.ticks) {
    chart.append(svg("path", { class: "grid", d: `M${left} ${y(tick)}H${right}` }),
      text({ x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, number(tick)));
  }
  chart.append(text({ x: (left + right) / 2, y: HEIGHT - 4 }, across.title),
    text({ transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, up.title));
  const curve = (points) => chart.append(svg("polyline", { class: "curve", points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }));
  return { chart, x, y, curve };
}

function latencyChart(contenders) {
  const [left, room, pitch] = [68, 250, HEIGHT / contenders.length];
  const most = largest(contenders.flatMap((one) => [one.predicted_ms, one.measured_ms ?? 0, 1e-9]));
  const chart = canvas("Latency of the baselines and of the tuned plan");
  contenders.forEach(({ name, predicted_ms: predicted, measured_ms: measured }, row) => {
    const y = (row + 0.5) * pitch;
    chart.append(
      svg("text", { class: "strong", x: 0, y: y + 4 }, name),
      svg("rect", { class: name === "tuned" ? "own" : "bar", x: left, y: y - 13, height: 26, rx: 3,
        width: (room * (measured ?? predicted)) / most, opacity: measured === null ? 0.25 : 1 }),
      svg("rect", { class: "tick", x: left + (room * predicted) / most - 2, y: y - 18, width: 4, height: 36 }),
      svg("text", { class: "strong", x: left + room + 14, y: y - 2 }, measured === null ? "not timed" : `${rounded(measured)} ms`),
      svg("text", { x: left + room + 14, y: y + 14 }, `${rounded(predicted)} predicted`));
  });
  return chart;
}

// `link` ties a dot to its step. The briefest steps are left out, as they would only stretch the axes.
function rooflineChart(steps, { peak_gflops: peak, bandwidth_gbs: bandwidth }, link) {
  const slowest = largest(steps.map((step) => step.time));
  const shown = steps.filter((step) => step.gflops > 0 && step.time > slowest / 200).sort((a, b) => b.time - a.time);
  const ridge = peak / bandwidth;
  const across = logAxis("FLOP per byte", [ridge / 2, ridge * 2, ...shown.map((step) => step.flops / step.bytes)]);
  const up = logAxis("GFLOP/s", [peak, peak / 2, ...shown.map((step) => step.gflops)]);
  const { chart, x, y, curve } = plot(across, up);
  const start = Math.max(across.least, up.least / bandwidth);
  curve([[start, start * bandwidth], [ridge, peak], [across.most, peak]]);
  for (const step of shown) {
    const r = Math.max(9 * Math.sqrt(step.time / slowest), 2);
    chart.append(link(svg("circle", { class: "dot", cx: x(step.flops / step.bytes), cy: y(step.gflops), r, fill: step.node.colour }), step.node));
  }
  chart.append(svg("text", { x: WIDTH - 16, y: HEIGHT - 43, "text-anchor": "end" }, `roof: ${rounded(peak)} GFLOP/s, ${rounded(bandwidth)} GB/s`));
  return chart;
}

function progressChart(milestones) {
  const [seconds, last] = milestones.at(-1);
  const { chart, x, y, curve } = plot(linearAxis("seconds of tuning", seconds), linearAxis("ms", largest(milestones.map(([, ms]) => ms))));
  curve(milestones);
  chart.append(svg("circle", { class: "own", cx: x(seconds), cy: y(last), r: 4 }),
    svg("text", { class: "strong", x: x(seconds), y: y(last) + 20, "text-anchor": "end" }, `${rounded(last)} ms`));
  return chart;
}

// The axis starts no lower than a thousandth of the largest error, and plans with less lie on its edge.
// A language model, whose mean request has some tokens, is shown in tokens a second.
function tradeChart(times, verified, tokens) {
  const [measure, unit] = tokens > 0 ? ["KL divergence", "tokens a second"] : ["error", "ms"];
  const points = times.map(([error, ms]) => [error, tokens > 0 ? Math.round((1000 * tokens) / ms) : ms]);
  const errors = points.map(([error]) => error).filter((error) => error > 0);
  const floor = Math.max(smallest(errors), largest(errors) / 1000);
  const across = logAxis(measure, [floor, largest(errors), Math.max(verified, floor)]);
  const up = linearAxis(unit, largest(points.map(([, value]) => value)));
  const { chart, x, y, curve } = plot(across, up);
  const at = (error) => Math.max(error, across.least);
  curve(points.map(([error, value]) => [at(error), value]));
  for (const [error, value] of points) {
    chart.append(svg("circle", { class: "own", cx: x(at(error)), cy: y(value), r: 2.5 }, svg("title", {}, `${measure} ${error}: ${value} ${unit}`)));
  }
  chart.append(svg("rect", { class: "tick", x: x(at(verified)) - 1.5, y: y(up.ticks.at(-1)), width: 3, height: y(0) - y(up.ticks.at(-1)) }));
  return chart;
}
