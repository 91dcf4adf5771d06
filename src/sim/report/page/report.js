/* global Chart, FabricMap */
'use strict';

// Whatever comes from a scenario reaches the page only as textContent or on a canvas.
const runs = JSON.parse(document.getElementById('runs').textContent);
const PALETTE = ['#2f74d0', '#e07b1a', '#1b9e77', '#c8408f', '#7a5bc7', '#a88a0a', '#17a2b8', '#7d8696'];
const FIRST_SHOWN = 6;
let charts = [];

runs.forEach((run, index) => {
  run.name = run.label || run.transport;
  run.colour = PALETTE[index % PALETTE.length];
  run.shown = index < FIRST_SHOWN;
});

const byId = (id) => document.getElementById(id);
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const number = (value) => value.toLocaleString('en-US', { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 1 });

const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const rateUnit = (largestGbps) => (largestGbps >= 5000 ? { name: 'Tb/s', size: 1000 } : { name: 'Gb/s', size: 1 });

function timeUnit(largestUs) {
  if (largestUs >= 1e6) return { name: 's', us: 1e6 };
  return largestUs >= 2e3 ? { name: 'ms', us: 1e3 } : { name: 'µs', us: 1 };
}

function formatTime(us) {
  if (us === null) return '–';
  const unit = timeUnit(us);
  return `${number(us / unit.us)} ${unit.name}`;
}

function append(parent, tag, text = '') {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function findingsOf(run) {
  const findings = [];
  if (run.deadlock) {
    const { cycle, since_us: since } = run.deadlock;
    findings.push(`deadlock from ${formatTime(since)}: ${[...cycle, cycle[0]].join(' → ')}`);
  }
  if (run.watchdog_firings > 0) findings.push(`the PFC watchdog fired ${counted(run.watchdog_firings, 'time')}`);
  if (run.drops.headroom > 0) findings.push(`${counted(run.drops.headroom, 'packet')} overran the PFC headroom`);
  if (run.flows_failed > 0) findings.push(`${counted(run.flows_failed, 'flow')} ran out of retries`);
  if (run.outcome === 'stalled') findings.push('the run stalled with flows unfinished');
  return findings;
}

function writeHeader() {
  const [first] = runs;
  document.title = byId('title').textContent = first.title || 'weft sim';
  byId('description').textContent = first.description;
  const fabrics = runs.map(({ fabric }) =>
    `${fabric.topology}: ${number(fabric.hosts)} hosts at ${number(fabric.rate_gbps)} Gb/s, ` +
    `${counted(fabric.switches, 'switch', 'switches')}, round trip ${formatTime(fabric.round_trip_us)}`);
  if (new Set(fabrics).size === 1) byId('setup').textContent = fabrics[0];
  for (const run of runs) {
    const findings = findingsOf(run);
    if (findings.length > 0) append(byId('findings'), 'li', `${run.name}: ${findings.join('; ')}.`);
  }
}

function tableColumns() {
  const collective = (run) => run.groups.find((group) => group.collective)?.collective;
  const columns = [
    ['Transport', (run) => [run.transport, !['none', run.transport].includes(run.cc) && run.cc, run.fabric.pfc && 'PFC'].filter(Boolean).join(' + ')],
    ['End', (run) => `${run.outcome} at ${formatTime(run.end_us)}`],
    ['Flows done', (run) => `${number(run.flows_done)} of ${number(run.flows)}`],
    ['Mean', (run) => formatTime(run.fct_us.mean)],
    ['p99', (run) => formatTime(run.fct_us.p99)],
    ['Longest', (run) => formatTime(run.fct_us.max)],
    ['Gb/s', (run) => number(run.goodput_gbps)],
    ['Resent', (run) => number(run.packets.resent)],
    ['Dropped', (run) => number(run.packets.dropped)],
    ['Pauses', (run) => number(run.pauses)],
  ];
  if (runs.some(collective)) {
    const busBandwidth = (run) => collective(run)?.busbw_gbytes_per_s;
    columns.splice(3, 4,
      ['Collective', (run) => formatTime(collective(run)?.time_us ?? null)],
      ['Bus GB/s', (run) => (busBandwidth(run) ? number(busBandwidth(run)) : '–')]);
  }
  return columns;
}

function writeTable() {
  const table = byId('runs-table');
  const columns = tableColumns();
  const head = table.createTHead().insertRow();
  for (const title of ['Run', ...columns.map(([name]) => name)]) append(head, 'th', title).scope = 'col';
  const body = table.createTBody();
  for (const run of runs) {
    const row = body.insertRow();
    const label = append(Object.assign(append(row, 'th'), { scope: 'row' }), 'label');
    const box = Object.assign(append(label, 'input'), { type: 'checkbox', checked: run.shown });
    box.style.accentColor = run.colour;
    box.addEventListener('change', () => {
      run.shown = box.checked;
      drawAll();
    });
    label.append(run.name);
    for (const [, cell] of columns) append(row, 'td', cell(run));
  }
}

function addChart(figure, wanted, type, data, options) {
  figure.querySelector('.canvas')?.remove();
  figure.hidden = !wanted;
  if (!wanted) return;
  const canvas = append(Object.assign(append(figure, 'div'), { className: 'canvas' }), 'canvas');
  canvas.setAttribute('role', 'img');
  canvas.setAttribute('aria-label', figure.querySelector('figcaption').textContent);
  charts.push(new Chart(canvas, { type, data, options }));
}

const axis = (text, more) => ({ type: 'linear', title: { display: true, text }, ...more });

// Each line has a name, a colour, times in microseconds and values.
function addLines(figure, lines, yAxis, { xTitle = 'Time', xType = 'linear', stepped = false } = {}) {
  const latest = Math.max(...lines.flatMap((line) => line.times.slice(-1)));
  const unit = timeUnit(latest);
  const ticks = { maxTicksLimit: 11, maxRotation: 0 };
  const datasets = lines.map(({ name, colour, times, values }) => ({
    label: name,
    borderColor: colour,
    backgroundColor: colour,
    stepped,
    data: times.map((time, index) => ({ x: time / unit.us, y: values[index] })),
  }));
  addChart(figure, lines.some((line) => line.values.some((value) => value > 0)), 'line', { datasets }, {
    interaction: { mode: 'nearest', intersect: false },
    plugins: { legend: { display: lines.length > 1 } },
    scales: { x: axis(`${xTitle} (${unit.name})`, { type: xType, ticks }), y: { ...yAxis, beginAtZero: true } },
  });
}

function addRates(figure, lines) {
  const unit = rateUnit(Math.max(...lines.map((line) => Math.max(...line.values))));
  const scaled = lines.map((line) => ({ ...line, values: line.values.map((gbps) => gbps / unit.size) }));
  addLines(figure, scaled, axis(unit.name));
}

function addBars(figure, wanted, data, title) {
  addChart(figure, wanted, 'bar', data, {
    indexAxis: 'y',
    plugins: { legend: { display: data.datasets.length > 1 } },
    scales: { x: axis(title), y: { grid: { display: false }, ticks: { autoSkip: false } } },
  });
}

function drawHeadroom(shown) {
  const pausing = shown.filter((run) => run.pauses > 0);
  const bars = (label, colour, bytes) =>
    ({ label, backgroundColor: themeColour(colour), data: pausing.map((run) => bytes(run) / 1000) });
  const datasets = [
    bars('kept free', 'quiet', (run) => run.peak_headroom_limit_bytes),
    bars('used', 'alarm', (run) => run.peak_headroom_bytes),
  ];
  addBars(byId('headroom'), pausing.length > 0, { labels: pausing.map((run) => run.name), datasets }, 'kB');
}

function drawGroups(shown) {
  const unit = rateUnit(Math.max(...shown.map((run) => run.goodput_gbps)));
  const names = [...new Set(shown.flatMap((run) => run.groups.slice(0, 12).map((group) => group.name)))];
  const goodput = (run, name) => run.groups.find((group) => group.name === name)?.goodput_gbps / unit.size;
  // The runs are the rows if each has a single group; otherwise the groups are.
  const data = names.length === 1 ? {
    labels: shown.map((run) => run.name),
    datasets: [{ data: shown.map((run) => goodput(run, names[0])), backgroundColor: shown.map((run) => run.colour) }],
  } : {
    labels: names,
    datasets: shown.map((run) => ({
      label: run.name,
      backgroundColor: run.colour,
      data: names.map((name) => goodput(run, name)),
    })),
  };
  addBars(byId('groups'), names.length * shown.length > 1, data, unit.name);
}

function drawComparison(shown) {
  const curves = shown.map(({ name, colour, fct_curve: curve }) => ({
    name,
    colour,
    times: [...curve.slice(0, 1), ...curve].map(([time]) => time),
    values: [...curve.slice(0, 1).map(() => 0), ...curve.map(([, share]) => 100 * share)],
  }));
  const times = curves.flatMap((curve) => curve.times);
  const xType = Math.max(...times) > 50 * Math.min(...times) ? 'logarithmic' : 'linear';
  addLines(byId('fct'), curves, axis('Flows done (%)', { max: 100 }), { xTitle: 'Completion time', xType, stepped: true });
  drawGroups(shown);
  const overTime = (values) =>
    shown.map(({ name, colour, timeline }) => ({ name, colour, times: timeline.time_us, values: values(timeline) }));
  addRates(byId('goodput'), overTime((timeline) => timeline.goodput_gbps));
  addLines(byId('queue'), overTime((timeline) => timeline.longest_queue_bytes.map((bytes) => bytes / 1000)), axis('kB'));
  addLines(byId('blocked'), overTime((timeline) => timeline.blocked_ports), axis('Ports'));
  drawHeadroom(shown);
}

function drawDetails(run) {
  const section = byId('run-template').content.firstElementChild.cloneNode(true);
  byId('details').append(section);
  section.style.setProperty('--run', run.colour);
  section.querySelector('h2').textContent = run.name;
  const lines = run.timeline.flows.map(({ name, gbps }, index) => ({
    name,
    colour: PALETTE[index % PALETTE.length],
    times: run.timeline.time_us,
    values: gbps,
  }));
  addRates(section.querySelector('.rates'), lines);
  charts.push(new FabricMap(section.querySelector('.map'), run, themeColour, formatTime).chart);
}

function drawAll() {
  for (const chart of charts) chart.destroy();
  charts = [];
  byId('details').replaceChildren();
  Chart.defaults.color = themeColour('quiet');
  Chart.defaults.borderColor = themeColour('rule');
  const shown = runs.filter((run) => run.shown);
  drawComparison(shown);
  shown.forEach(drawDetails);
}

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: 'en-US' });
Chart.defaults.font.family = 'system-ui, sans-serif';
Chart.defaults.elements.line.borderWidth = 1.75;
Chart.defaults.elements.point.radius = 0;
Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', drawAll);

writeHeader();
writeTable();
drawAll();
