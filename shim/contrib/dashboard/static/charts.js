// Draws each [data-chart] from the series that the page carries.
"use strict";

const HEIGHT = 170;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(11, 16);

function duration(seconds) {
  if (seconds === 0) return "0";
  const [size, unit] =
    seconds < 1 ? [0.001, "ms"] : seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : [3600, "h"];
  return `${compact(seconds / size)} ${unit}`;
}

const LINES = {
  succeeded: { label: "succeeded", colour: "good", format: compact },
  failed: { label: "failed", colour: "bad", format: compact },
  retrying: { label: "retried", colour: "warn", format: compact },
  wait: { label: "waited", colour: "accent", format: duration },
};

// A point with no neighbour makes no line, so it gets a dot.
const lonePoints = (chart, line) =>
  chart.data[line].flatMap((y, at, all) => (y != null && all[at - 1] == null && all[at + 1] == null ? [at] : []));

function data(names) {
  const series = JSON.parse(document.getElementById("summary").dataset.series);
  return [series.time, ...names.map((name) => series[name])];
}

function draw(holder) {
  const names = holder.dataset.chart.split(" ");
  const lines = names.map((name) => LINES[name]);
  const axis = { stroke: colour("quiet"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  const options = {
    width: holder.clientWidth,
    height: HEIGHT,
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    padding: [12, 14, 0, 0],
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_, least, most) => (most ? uPlot.rangeNum(0, most, 0.1, true) : [0, 4]) } },
    axes: [
      { ...axis, size: 26, space: 64, grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 52, grid: { stroke: colour("line"), width: 1 }, values: (_, ticks) => ticks.map(lines[0].format) },
    ],
    series: [
      { label: "at", value: (chart, x) => `${clock(x ?? chart.data[0].at(-1))} UTC` },
      ...lines.map((line) => ({
        label: line.label,
        stroke: colour(line.colour),
        fill: `${colour(line.colour)}1a`,
        width: 1.5,
        points: { show: false, filter: lonePoints },
        value(chart, y, index, at) {
          const shown = at == null ? chart.data[index].at(-1) : y;
          return shown == null ? "–" : line.format(shown);
        },
      })),
    ],
  };
  const chart = new uPlot(options, data(names), holder);
  new ResizeObserver(() => chart.setSize({ width: holder.clientWidth, height: HEIGHT })).observe(holder);
  document.addEventListener("refreshed", () => chart.setData(data(names)));
}

document.querySelectorAll("[data-chart]").forEach(draw);
