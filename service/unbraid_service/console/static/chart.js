// A chart of the report (report/charts.py) in uPlot: drag to zoom, and point to read a value.
import { html, moment, useEffect, useRef, useState } from "./ui.js";

const HEIGHTS = { tall: 260, middle: 150, low: 100 };
const MEANINGS = { mode: "", changed: "alarm", pattern: "alarm" };
const LANE = 19;
const DAY = 86400;
// For each least step in seconds: a tick's label, then what it adds at a new year, month and day.
const DATES = [
  [365 * DAY, "{YYYY}", null, null, null],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null],
  [DAY, "{D} {MMM}", "\n{YYYY}", null, null],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}"],
  [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}"],
].map((row) => [...row, null, null, null, 1]);

const short = (value, digits = 5) => {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6)
    ? Number(value.toPrecision(digits)).toExponential()
    : String(Number(value.toPrecision(digits)));
};

// Colours come from the report's styles, so that the legends and the dark theme hold here too.
function colour(style, name = "--tone") {
  const probe = document.body.appendChild(
    Object.assign(document.createElement("i"), { className: style }),
  );
  const found = getComputedStyle(probe).getPropertyValue(name);
  probe.remove();
  return found || colour("", "--soft");
}

// uPlot wants x to rise, and two dots can share a time.
function rising([xs, ys], step) {
  const order = [...xs.keys()].sort((a, b) => xs[a] - xs[b]);
  let last = -Infinity;
  return [order.map((at) => (last = Math.max(xs[at], last + step))), order.map((at) => ys[at])];
}

function series({ kind, style }) {
  const stroke = colour(style);
  if (kind === "line")
    return { stroke, width: style === "measured" ? 2.5 : 1.3, points: { show: false } };
  return {
    stroke,
    paths: () => null,
    points: {
      show: true,
      size: style === "mode" || style === "measured" ? 4 : 6,
      width: 0,
      fill: stroke,
    },
  };
}

function drawBands(plot, { layers }) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const {
    style,
    values: [xs, lows, highs],
  } of layers.filter(({ kind }) => kind === "band")) {
    ctx.fillStyle = colour(style);
    const [x, y] = ["x", "y"].map(
      (axis) => (value) => Math.round(plot.valToPos(value, axis, true)),
    );
    for (let at = 1; at < xs.length; at++) {
      if (lows[at - 1] === null || lows[at] === null) continue;
      ctx.fillRect(
        x(xs[at - 1]),
        y(highs[at]),
        x(xs[at]) - x(xs[at - 1]),
        y(lows[at]) - y(highs[at]),
      );
    }
  }
  ctx.restore();
}

function drawMarkers(plot, { markers }) {
  const { ctx, bbox, scales } = plot;
  const pixel = devicePixelRatio;
  ctx.save();
  Object.assign(ctx, {
    font: `bold ${11 * pixel}px system-ui`,
    textAlign: "center",
    textBaseline: "middle",
  });
  for (const { x, label, style, lane } of markers.filter(
    ({ x }) => x >= scales.x.min && x <= scales.x.max,
  )) {
    const [across, down] = [plot.valToPos(x, "x", true), bbox.top - (11 + LANE * lane) * pixel];
    ctx.fillStyle = colour(style);
    ctx.fillRect(across, bbox.top, 0.5 * pixel, bbox.height);
    if (lane === null) continue;
    ctx.beginPath();
    ctx.arc(across, down, 9 * pixel, 0, 2 * Math.PI);
    ctx.fill();
    ctx.fillStyle = colour("", "--paper");
    ctx.fillText(label, across, down);
  }
  ctx.restore();
}

// The point nearest to the cursor, in words.
function reading(plot, chart, curves) {
  const { left, top } = plot.cursor;
  if (!(left >= 0)) return "";
  let nearest = { distance: Infinity };
  for (const {
    style,
    values: [xs, ys],
  } of curves) {
    xs.forEach((x, at) => {
      const distance = Math.hypot(
        4 * (plot.valToPos(x, "x") - left),
        plot.valToPos(ys[at], "y") - top,
      );
      if (ys[at] !== null && distance < nearest.distance)
        nearest = { distance, style, x, y: ys[at] };
    });
  }
  const { style, x, y } = nearest;
  if (!style) return "";
  const unit = chart.x.label.match(/\((.*)\)/)?.[1] ?? "";
  const place = chart.x.dated ? moment(1000 * x) : `${short(x)} ${unit}`;
  return `${place}: ${short(y)} ${MEANINGS[style] ?? style}`;
}

function axis(side, more) {
  const rule = { stroke: colour("", "--rule"), width: 1 };
  const numbers = (_, values) => values.map((value) => (value === null ? "" : short(value, 7)));
  return {
    stroke: colour(""),
    font: "12px system-ui",
    grid: rule,
    ticks: { show: false },
    values: side.dated ? DATES : numbers,
    ...more,
  };
}

// uPlot follows a mouse. A finger moves the cursor, and selects when it travels.
function followTouches(plot, zoom) {
  let start;
  const place = ({ changedTouches: [touch] }) => {
    const box = plot.over.getBoundingClientRect();
    return { left: touch.clientX - box.left, top: touch.clientY - box.top };
  };
  const stretch = ({ left }) => ({
    left: Math.min(left, start.left),
    width: Math.abs(left - start.left),
    top: 0,
    height: plot.over.clientHeight,
  });
  plot.over.addEventListener("touchstart", (event) => plot.setCursor((start = place(event))), {
    passive: true,
  });
  plot.over.addEventListener("touchmove", (event) => plot.setSelect(stretch(place(event)), false), {
    passive: true,
  });
  plot.over.addEventListener("touchend", (event) => zoom(stretch(place(event))));
}

// `onZoom(from, to)` fetches that stretch of time in full, in place of enlarging what is here.
export function Chart({ chart, size, onZoom }) {
  const [holder, plot] = [useRef(), useRef()];
  const [text, setText] = useState("");
  const [zoomed, setZoomed] = useState(false);
  const { x, y } = chart;
  const height = HEIGHTS[size] + LANE * chart.lanes + 40;

  function show(min, max) {
    plot.current.setScale("x", { min, max });
    setZoomed(min !== x.low || max !== x.high);
  }
  function zoom({ left, width }) {
    plot.current.setSelect({ width: 0 }, false);
    if (width < 12) return;
    (onZoom ?? show)(...[left, left + width].map((place) => plot.current.posToVal(place, "x")));
  }

  useEffect(() => {
    const curves = chart.layers.filter(({ kind }) => kind !== "band");
    const scale = (side) => ({ time: side.dated, distr: side.log ? 3 : 1 });
    const options = {
      width: holder.current.clientWidth,
      height,
      padding: [8 + LANE * chart.lanes, 14, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
      legend: { show: false },
      cursor: {
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => () => show(x.low, x.high) },
      },
      scales: {
        x: { ...scale(x), min: x.low, max: x.high, range: (_, min, max) => [min, max] },
        y: { ...scale(y), range: [y.low, y.high] },
      },
      axes: [
        axis(x, {
          size: x.dated ? 38 : 24,
          label: x.label || undefined,
          labelSize: 18,
          labelFont: "12px system-ui",
        }),
        axis(y, {
          size: 52,
          space: 22,
          ...(y.log && { splits: decades(y), filter: (_, splits) => splits }),
        }),
      ],
      series: [{}, ...curves.map(series)],
      hooks: {
        drawAxes: [(plot) => drawBands(plot, chart)],
        draw: [(plot) => drawMarkers(plot, chart)],
        setCursor: [(plot) => setText(reading(plot, chart, curves))],
        setSelect: [(plot) => zoom(plot.select)],
      },
    };
    const data = uPlot.join(curves.map(({ values }) => rising(values, 1e-7 * (x.high - x.low))));
    const made = (plot.current = new uPlot(options, data, holder.current));
    followTouches(made, zoom);
    const resizing = new ResizeObserver(
      ([
        {
          contentRect: { width },
        },
      ]) => width && width !== made.width && made.setSize({ width, height }),
    );
    resizing.observe(holder.current);
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [chart]);

  return html`<div class="live">
    <div ref=${holder} role="img" aria-label=${chart.title} style="height: ${height}px"></div>
    <output>${text}</output>
    ${zoomed && html`<button onClick=${() => show(x.low, x.high)}>Zoom out</button>`}
  </div>`;
}

function decades({ low, high }) {
  const powers = [];
  for (let power = Math.ceil(Math.log10(low)); 10 ** power <= high; power++)
    powers.push(10 ** power);
  return powers.length > 1 ? powers : [low, high].map((end) => Number(end.toPrecision(2)));
}
