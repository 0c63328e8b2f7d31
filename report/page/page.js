// Fills the page from its data.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { steps, nodes, machine } = data;

for (const node of nodes) {
  if (node.step >= 0) steps[node.step].node = node;
}
for (const step of steps) {
  step.time = step.measured_ms ?? step.ms;
  step.gflops = machine && step.time > 0 ? step.flops / step.time / 1e6 : 0;
}
const timeOf = (some) => some.reduce((sum, step) => sum + step.time, 0);
const total = timeOf(steps) || 1;

const note = (text) => html("p", { class: "note" }, text);
const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });
const milliseconds = (ms, measured = true) => (measured ? "" : "~") + ms.toFixed(3);
const extra = ({ extra_ms: ms, measured }) => `${measured ? "" : "~"}${ms < 0 ? "\u2212" : "+"}${milliseconds(Math.abs(ms))}`;

function rival({ runner_up: other, computation }) {
  const fusion = other.computation.includes("|") ? ", as a chain" : ", unfused";
  return `${other.layouts} ${other.algorithm}${other.computation === computation ? "" : fusion}`;
}

function details(node) {
  const step = steps[node.step];
  if (!step) return [node.name, `${node.kind} ${node.type}, ${node.layout}`];
  return [
    node.name,
    `${step.title}, ${step.layouts}`,
    `${milliseconds(step.time)} ms, ${percent(step.time / total)} of the network`,
    step.schedule,
    step.fused.length > 0 && `fused with ${step.fused.join(", ")}`,
    step.concat && `written in place in ${step.concat}`,
    step.reason,
    step.runner_up && `runner-up: ${rival(step)}, ${extra(step.runner_up)} ms`,
  ].filter(Boolean);
}

// Pointing at the element describes the node, and clicking it goes to the node's row.
function link(element, node) {
  const tip = byId("tip");
  element.classList.add("linked");
  element.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
    tip.textContent = details(node).join("\n");
    tip.hidden = false;
    tip.style.left = "0";  // so that it takes its full width
    tip.style.left = `${Math.max(Math.min(x + 14, innerWidth - tip.offsetWidth - 24), 0)}px`;
    tip.style.top = `${y + 18 + tip.offsetHeight > innerHeight ? y - tip.offsetHeight - 10 : y + 18}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  element.addEventListener("click", () => {
    for (const step of steps) step.row.classList.toggle("chosen", step.node === node);
    steps[node.step]?.row.scrollIntoView({ block: "center" });
  });
  return element;
}

function showHeader() {
  document.title = `${data.model} \u00b7 graph_tune`;
  byId("model").append(data.model);
  const measured = steps.filter((step) => step.measured).length;
  byId("machine").append(`graph_tune report for ${data.cpu}, ${data.threads} thread${data.threads === 1 ? "" : "s"}. ` +
    `${measured} of ${steps.length} steps have a timing in the records.`);
  byId("machine").append(html("br"), `Tuned for ${data.shapes.join("; ")}.`);
  const latency = (name) => data.contenders.find((one) => one.name === name)?.measured_ms;
  if (measured === steps.length && latency("tuned") > 1.5 * data.predicted_ms) {
    byId("machine").append(html("br"), html("b", {}, "It ran far slower than its records predict: was the machine busy?"));
  }
  const count = (kind) => steps.filter((step) => step.kind === kind).length;
  const figures = [
    latency("tuned") && ["measured", `${rounded(latency("tuned"))} ms`],
    ["predicted", `${rounded(data.predicted_ms)} ms`],
    latency("untuned") && ["as fast as untuned", `${(latency("untuned") / latency("tuned")).toFixed(2)}\u00d7`],
    data.max_error && [`error, of ${data.max_error} allowed`, data.precision_error.toPrecision(2)],
    ["transforms", count("transform")],
    ["copies", count("copy")],
  ];
  for (const [name, value] of figures.filter(Boolean)) {
    byId("figures").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  }
}

function showCharts() {
  if (data.trade?.some(([error]) => error > 0)) {
    byId("precision").hidden = false;
    byId("trade").append(tradeChart(data.trade, data.precision_error, data.tokens));
  }
  byId("latency").append(latencyChart(data.contenders));
  byId("roofline").append(machine ? rooflineChart(steps.filter((step) => !multipliesIntegers(step)), machine, link) : note("The network could not be run here."));
  byId("progress").append(data.milestones.length > 0 ? progressChart(data.milestones)
    : note("The records hold no search for this model, CPU and thread count."));
}

function showTimeline() {
  for (const { kind, time, node } of steps) {
    const style = `flex-grow: ${(1000 * time) / total}; background: ${node.colour}`;
    byId("timeline").append(link(html("div", { class: kind === "kernel" ? "" : "move", style }), node));
  }
  for (const [legend, colour] of new Map(nodes.map((node) => [node.legend, node.colour]))) {
    const time = timeOf(steps.filter((step) => step.node.legend === legend));
    byId("legend").append(html("span", {}, swatch(colour), html("b", {}, legend), time > 0 ? ` ${percent(time / total)}` : ""));
  }
}

function showDrawing() {
  const drawing = byId("drawing").querySelector("svg");
  if (!drawing) return byId("drawing").append(note(`Missing: ${data.no_drawing}`));
  for (const title of drawing.querySelectorAll("title")) title.remove();
  // It fits the page, unless its text would then be too small to read.
  const { width } = drawing.viewBox.baseVal;
  drawing.style.width = `clamp(${0.8 * width}px, 100%, ${1.15 * width}px)`;
  nodes.forEach((node, i) => link(byId(`n${i}`), node));
}

// The measured peak is that of float32, which says nothing of such a step.
const multipliesIntegers = (step) => /^int(?!.*-weights)/.test(step.encoding);

// A column has a heading, a class, what it sorts by, and what it shows.
const COLUMNS = [
  ["#", "number", (step) => step.node.step],
  ["tensor", "name", (step) => step.name],
  ["what", "", (step) => step.title],
  ["layouts", "", (step) => step.layouts, (step) => [swatch(step.node.colour), step.layouts.replace(/[,>]/g, "$&\u200b")]],
  ["algorithm", "", (step) => step.algorithm.replaceAll("+", "+\u200b")],
  ["ms", "number", (step) => step.measured_ms, (step) => milliseconds(step.measured_ms)],
  ["predicted", "number", (step) => step.ms, (step) => milliseconds(step.ms, step.measured)],
  ["of time", "number", (step) => step.time, (step) => percent(step.time / total)],
  ["of peak", "number", (step) => (!multipliesIntegers(step) && step.gflops) || undefined, (step) => percent(step.gflops / machine.peak_gflops)],
  ["runner-up", "number", (step) => step.runner_up?.extra_ms, (step) => extra(step.runner_up)],
  ["its choice, or why this step", "name", (step) => [step.runner_up && rival(step), step.reason].filter(Boolean).join("; ")],
];

function showTable() {
  for (const step of steps) {
    step.row = html("tr", {}, COLUMNS.map(([, style, key, show = key]) => html("td", { class: style }, key(step) === undefined ? "" : show(step))));
  }
  const body = html("tbody", {}, steps.map((step) => step.row));
  const headings = COLUMNS.map(([title, style, key], column) => {
    const heading = html("th", { class: style }, html("button", {}, title));
    heading.addEventListener("click", () => {
      const first = style === "number" && column > 0 ? "descending" : "ascending";
      const order = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")] ?? first;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      const compare = (a, b) => (a === undefined) - (b === undefined) || sign * ((a > b) - (a < b));
      fill(body, {}, [...steps].sort((a, b) => compare(key(a), key(b))).map((step) => step.row));
    });
    return heading;
  });
  byId("steps").append(html("thead", {}, html("tr", {}, headings)), body);
}

showHeader();
showCharts();
showTimeline();
showDrawing();
showTable();
