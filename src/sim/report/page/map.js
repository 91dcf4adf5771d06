/* global Chart */
/* exported FabricMap */
'use strict';

// One run's fabric, with each direction of each link shaded by the time it was blocked, or busy.
class FabricMap {
  constructor(figure, run, colour, formatTime) {
    this.map = run.map;
    this.colour = colour;
    this.formatTime = formatTime;
    this.figure = figure;
    this.select = figure.querySelector('select');
    this.slider = figure.querySelector('input');
    this.select.value = run.ports_blocked > 0 ? 'blocked' : 'busy';
    if (run.fabric.infiniband) this.select.options[0].text = 'Where credits run out';
    this.slider.max = this.map.frames.length;
    this.places = FabricMap.layOut(this.map);
    this.readControls();
    this.chart = this.draw(new Set(run.deadlock?.cycle));
    for (const control of [this.select, this.slider]) {
      control.addEventListener('input', () => {
        this.readControls();
        this.chart.update();
      });
    }
  }

  // A tree is drawn in tiers. Any other graph has its switches on a circle and its hosts around them.
  static layOut({ hosts, nodes, links }) {
    const neighbours = nodes.map(() => []);
    for (const [a, b] of links) {
      neighbours[a].push(b);
      neighbours[b].push(a);
    }
    const levels = nodes.map((_, node) => (node < hosts ? 0 : undefined));
    const reached = [...Array(hosts).keys()];
    for (const node of reached) {
      for (const next of neighbours[node]) {
        if (levels[next] !== undefined) continue;
        levels[next] = nodes[next].startsWith('scaleup') ? -1 : levels[node] + 1;
        reached.push(next);
      }
    }
    const isTree = nodes.length === hosts || links.every(([a, b]) => levels[a] !== levels[b]);
    return isTree ? FabricMap.inTiers(levels.map((level) => level ?? 1)) : FabricMap.onCircle(hosts, neighbours);
  }

  static inTiers(levels) {
    const sizes = new Map();
    const ranks = levels.map((level) => sizes.set(level, (sizes.get(level) ?? 0) + 1).get(level));
    const lowest = Math.min(...sizes.keys());
    const height = Math.max(...sizes.keys()) - lowest;
    return levels.map((level, node) => ({
      x: (ranks[node] - 0.5) / sizes.get(level),
      y: height === 0 ? 0.5 : (level - lowest) / height,
    }));
  }

  static onCircle(hosts, neighbours) {
    const step = (2 * Math.PI) / (neighbours.length - hosts);
    return neighbours.map((own, node) => {
      let angle = (node - hosts) * step;
      let radius = 0.32;
      if (node < hosts) {
        const siblings = neighbours[own[0]].filter((other) => other < hosts);
        angle = (own[0] - hosts + 0.7 * ((siblings.indexOf(node) + 0.5) / siblings.length - 0.5)) * step;
        radius = 0.5;
      }
      return { x: 0.5 + 0.7 * radius * Math.sin(angle), y: 0.5 + radius * Math.cos(angle) };
    });
  }

  // The slider's first stop is the mean of all frames.
  readControls() {
    const { frames, links } = this.map;
    const layer = this.select.value;
    const stop = Number(this.slider.value);
    const shown = stop === 0 ? frames : [frames[stop - 1]];
    this.shares = new Float32Array(2 * links.length);
    for (const frame of shown) {
      this.shares.forEach((_, half) => {
        this.shares[half] += Number(frame[layer][half]) / 9 / shown.length;
      });
    }
    this.failed = new Set(shown.flatMap((frame) => frame.failed));
    this.shade = this.colour(layer === 'blocked' ? 'alarm' : 'busy');
    this.figure.style.setProperty('--shade', this.shade);
    this.figure.querySelector('output').textContent =
      stop === 0 ? 'the whole run' : `just before ${this.formatTime(shown[0].until_us)}`;
  }

  drawLinks({ ctx, scales }) {
    const SHADES = 10;
    const paths = Array.from({ length: SHADES }, () => new Path2D());
    const pixel = (node) => [
      scales.x.getPixelForValue(this.places[node].x),
      scales.y.getPixelForValue(this.places[node].y),
    ];
    this.map.links.forEach((ends, link) => {
      const [a, b] = ends.map(pixel);
      [a, b].forEach((end, side) => {
        const path = paths[Math.min(SHADES - 1, Math.ceil(this.shares[2 * link + side] * 9 - 0.01))];
        path.moveTo(...end);
        path.lineTo((a[0] + b[0]) / 2, (a[1] + b[1]) / 2);
      });
    });
    const width = Math.min(2, Math.max(0.15, 24 / Math.sqrt(this.map.links.length + 100)));
    ctx.save();
    paths.forEach((path, shade) => {
      ctx.strokeStyle = shade === 0 ? this.colour('rule') : this.shade;
      ctx.globalAlpha = shade === 0 ? 1 : 0.1 + shade / 10;
      ctx.lineWidth = width * (shade === 0 ? 0.6 : 0.7 + shade / 9);
      ctx.stroke(path);
    });
    Object.assign(ctx, { strokeStyle: this.colour('text'), globalAlpha: 1, lineWidth: 2 });
    ctx.setLineDash([4, 3]);
    ctx.beginPath();
    for (const link of this.failed) {
      const [a, b] = this.map.links[link].map(pixel);
      ctx.moveTo(...a);
      ctx.lineTo(...b);
    }
    ctx.stroke();
    ctx.restore();
  }

  drawNames(chart) {
    if (this.map.nodes.length > 40) return;
    const { ctx } = chart;
    ctx.save();
    ctx.font = '11px system-ui, sans-serif';
    ctx.textAlign = 'center';
    ctx.lineWidth = 3;
    ctx.strokeStyle = this.colour('page');
    ctx.fillStyle = this.colour('text');
    const drawn = [];
    chart.getDatasetMeta(0).data.forEach(({ x, y }, node) => {
      const baseline = y + (this.places[node].y < 0.3 ? 17 : -9);
      const reach = ctx.measureText(this.map.nodes[node]).width / 2 + 1;
      const overlaps = (other) => Math.abs(other.baseline - baseline) < 11 && Math.abs(other.x - x) < other.reach + reach;
      if (drawn.some(overlaps)) return;
      drawn.push({ x, baseline, reach });
      ctx.strokeText(this.map.nodes[node], x, baseline);
      ctx.fillText(this.map.nodes[node], x, baseline);
    });
    ctx.restore();
  }

  draw(deadlocked) {
    const { hosts, nodes } = this.map;
    const size = Math.min(5, Math.max(1, 40 / Math.sqrt(nodes.length)));
    const axis = { display: false, min: 0, max: 1 };
    const dataset = {
      data: this.places,
      clip: false,
      borderWidth: 0,
      pointStyle: nodes.map((_, node) => (node < hosts ? 'circle' : 'rect')),
      pointRadius: nodes.map((_, node) => (node < hosts ? 0.7 : 1.3) * size),
      pointBackgroundColor: nodes.map((name) => this.colour(deadlocked.has(name) ? 'alarm' : 'quiet')),
    };
    return new Chart(this.figure.querySelector('canvas'), {
      type: 'scatter',
      data: { datasets: [dataset] },
      options: {
        layout: { padding: { left: 8, right: 8, top: 22, bottom: 22 } },
        scales: { x: axis, y: axis },
        plugins: {
          legend: { display: false },
          tooltip: { displayColors: false, callbacks: { label: (item) => nodes[item.dataIndex] } },
        },
      },
      plugins: [
        {
          id: 'fabric',
          beforeDatasetsDraw: (chart) => this.drawLinks(chart),
          afterDatasetsDraw: (chart) => this.drawNames(chart),
        },
      ],
    });
  }
}
