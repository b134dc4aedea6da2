// Shows one of the service's own pages inside the console, with charts that zoom and shapes that
// turn. The service words and draws each page once, for the console and for the saved report.
import { Fragment, createPortal } from "preact";
import { Chart } from "./chart.js";
import { reworded } from "./labels.js";
import { html, useLayoutEffect, useMemo, useRef } from "./ui.js";
import { Wireframes } from "./wireframe.js";

// The page's header, then its sections.
function parsed(text = "<main><header></header></main>") {
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const warning of page.querySelectorAll("#warnings :is(li, p)")) {
    warning.firstChild.data = reworded(warning.firstChild.data);
  }
  return [...page.querySelector("main").children].map((part) => document.adoptNode(part));
}

// `children` follow the header, and `after` has what follows a section, by its id.
export function Page({ text, children, after = {}, onZoom }) {
  const [header, ...sections] = useMemo(() => parsed(text), [text]);
  return html`<${Part} node=${header} />
    ${children}
    <div>${sections.map(
      (node, place) =>
        html`<${Fragment} key=${node.id || place}>
          <${Part} node=${node} onZoom=${onZoom} />${after[node.id]}
        <//>`,
    )}</div>`;
}

// Each live figure goes beside its static one, which is still what is printed.
function Part({ node, onZoom }) {
  const holder = useRef();
  const figures = useMemo(() => {
    const beside = (still, key, data) => {
      const live = Object.assign(document.createElement("div"), { className: "on-screen" });
      still.after(live);
      still.classList.add("in-print");
      return { still, live, [key]: JSON.parse(data) };
    };
    const charts = [...node.querySelectorAll("[data-chart]")].map((each) =>
      beside(each, "chart", each.dataset.chart),
    );
    const { wireframe } = node.dataset;
    return wireframe ? [beside(node.querySelector(".cards"), "wireframe", wireframe)] : charts;
  }, [node]);
  useLayoutEffect(() => holder.current.replaceChildren(node), [node]);
  return html`<div ref=${holder}></div>
    ${figures.map(({ still, live, chart, wireframe }) =>
      createPortal(
        chart
          ? html`<${Chart} chart=${chart} size=${still.classList[1]} onZoom=${onZoom} />`
          : html`<${Wireframes} wireframe=${wireframe} still=${still} />`,
        live,
      ),
    )}`;
}
