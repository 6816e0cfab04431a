/** Draws the flow of messages through a queue. dagre places the boxes, and d3-shape draws the arrows. */
import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";
import { curveMonotoneX, curveMonotoneY, line } from "d3-shape";
import { element, keyed, name, withAttributes } from "./dom.js";
import type { FlowArrow, FlowBox, FlowGraph } from "./flow-graph.js";
import { perSecond } from "./format.js";
import { showIn, Widget } from "./patch.js";

/**
 * A function that builds the diagram's graph with at most `maxBoxes` boxes each for publishers, exchanges and
 * consumers.
 */
type GraphBuilder = (maxBoxes: number) => FlowGraph;

/** If fewer pixels than this are available, the diagram runs from top to bottom instead of from left to right. */
const MIN_HORIZONTAL_WIDTH = 820;
const HORIZONTAL = {
  maxBoxes: 4,
  boxWidth: { min: 130, max: 200 },
  boxHeight: 62,
  labelWidth: 84,
  rankGap: 30,
  boxGap: 12,
};
const VERTICAL = {
  maxBoxes: 2,
  boxWidth: { min: 96, max: 200 },
  boxHeight: 76,
  labelWidth: 76,
  rankGap: 22,
  boxGap: 8,
};
const ARROWHEAD = 7;

export function flowDiagram(build: GraphBuilder): HTMLElement {
  return Object.assign(new FlowDiagram(), { settings: build });
}

class FlowDiagram extends Widget<GraphBuilder> {
  readonly #resizes = new ResizeObserver(() => requestAnimationFrame(() => this.draw(this.settings)));

  connectedCallback(): void {
    this.#resizes.observe(this);
    this.draw(this.settings);
  }

  disconnectedCallback(): void {
    this.#resizes.disconnect();
  }

  draw(build: GraphBuilder): void {
    this.settings = build;
    const available = this.clientWidth;
    const isVertical = available < MIN_HORIZONTAL_WIDTH;
    const { maxBoxes, boxWidth } = isVertical ? VERTICAL : HORIZONTAL;
    // Tries ever narrower boxes, and then fewer boxes, until the diagram fits the available width.
    const widths = [1, 0.75, 0.5, 0.25, 0].map((share) => boxWidth.min + share * (boxWidth.max - boxWidth.min));
    let placed!: ReturnType<typeof place>;
    for (const [count, width] of [maxBoxes, 1].flatMap((count) => widths.map((width) => [count, width] as const))) {
      placed = place(build(count), width, isVertical);
      if (placed.size.width! <= available) break;
    }
    const { flow, graph, size } = placed;
    const maxRate = Math.max(...flow.arrows.map(({ rate = 0 }) => rate));
    const edgeOf = ({ from, to }: FlowArrow): EdgeLabel => graph.edge(from, to);
    const arrows = flow.arrows.map((arrow) =>
      arrowView(
        arrow,
        pathOf(graph.node(arrow.from), edgeOf(arrow), graph.node(arrow.to), isVertical),
        maxRate,
        isVertical,
      ),
    );
    const svg = svgElement(
      "svg",
      { width: String(size.width), height: String(size.height), "aria-hidden": "true" },
      arrows,
    );
    // Each box is followed by the labels of its outgoing arrows, which is the order that a screen reader needs.
    const boxes = flow.boxes.map((box) => [
      boxView(box, graph.node(box.id)),
      flow.arrows.filter(({ from }) => from === box.id).map((arrow) => labelView(arrow, edgeOf(arrow))),
    ]);
    const canvas = element(isVertical ? "div.canvas.vertical" : "div.canvas", svg, boxes);
    Object.assign(canvas.style, { width: `${size.width}px`, height: `${size.height}px` });
    showIn(this, canvas);
  }
}

/**
 * Names the row of the diagram that a box is in. The last row holds the consumers and the boxes for dead-lettered,
 * dropped and refused messages.
 */
function rowOf({ id, kind }: FlowBox): string {
  if (id === "publishers") return "publisher";
  return ["publisher", "exchange", "queue"].includes(kind) ? kind : "last";
}

function place(flow: FlowGraph, boxWidth: number, isVertical: boolean) {
  const { boxHeight, labelWidth, rankGap, boxGap } = isVertical ? VERTICAL : HORIZONTAL;
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({
    rankdir: isVertical ? "TB" : "LR",
    ranksep: 2 * rankGap,
    nodesep: boxGap,
    edgesep: 4,
    marginx: 2,
    marginy: 2,
  });
  const rowLength = (box: FlowBox): number => flow.boxes.filter((other) => rowOf(other) === rowOf(box)).length;
  const longestRow = Math.max(...flow.boxes.map(rowLength));
  for (const box of flow.boxes) {
    // In the vertical layout, a row with fewer boxes has room for wider boxes.
    const shared = Math.min(VERTICAL.boxWidth.max, (boxWidth * longestRow) / rowLength(box));
    const extra = box.kind === "queue" ? 1 : 0;
    graph.setNode(box.id, { width: (isVertical ? shared : boxWidth) + 30 * extra, height: boxHeight + 8 * extra });
  }
  for (const { from, to, reason } of flow.arrows)
    graph.setEdge(from, to, { width: reason ? labelWidth : labelWidth - 28, height: reason ? 34 : 20, labelpos: "c" });
  // By default dagre reorders boxes to reduce crossings. That is turned off, because the boxes are already sorted by
  // importance.
  layout(graph, { disableOptimalOrderHeuristic: true });
  return { flow, graph, size: graph.graph() };
}

/** The points of an arrow. It leaves and enters its boxes at a right angle, and runs straight through its label. */
function pathOf(from: NodeLabel, label: EdgeLabel, to: NodeLabel, isVertical: boolean): Point[] {
  const along = ({ x, y }: Partial<Point>, distance: number): Point =>
    isVertical ? { x: x!, y: y! + distance } : { x: x! + distance, y: y! };
  const half = ({ width = 0, height = 0 }: NodeLabel | EdgeLabel): number => (isVertical ? height : width) / 2;
  const bends = (label.points ?? []).slice(1, -1).flatMap((point) => {
    const isAtLabel = isVertical ? point.y === label.y : point.x === label.x;
    return isAtLabel ? [along(point, -0.8 * half(label)), along(point, 0.8 * half(label))] : point;
  });
  const [start, end] = [along(from, half(from)), along(to, -half(to) - ARROWHEAD)];
  return [start, along(start, 1), ...bends, along(end, -1), end];
}

function arrowView(
  { from, to, rate, reason }: FlowArrow,
  points: Point[],
  maxRate: number,
  isVertical: boolean,
): SVGElement {
  const curve = line<Point>(
    ({ x }) => x,
    ({ y }) => y,
  ).curve(isVertical ? curveMonotoneY : curveMonotoneX);
  const { x, y } = points.at(-1)!;
  const head = isVertical ? `M${x - 5},${y}h10l-5,${ARROWHEAD}z` : `M${x},${y - 5}v10l${ARROWHEAD},-5z`;
  const width = rate ? 1.5 + 2.5 * Math.sqrt(rate / maxRate) : 1.25;
  const tone = !rate ? "still" : reason ? "side" : "moving";
  return keyed(
    [from, to],
    svgElement("g", { class: `arrow ${tone}` }, [
      svgElement("path", { class: "shaft", d: curve(points)!, "stroke-width": width.toFixed(1) }),
      svgElement("path", { class: "tip", d: head }),
    ]),
  );
}

function labelView({ from, to, rate, reason }: FlowArrow, { x, y }: EdgeLabel): HTMLElement | false {
  if (rate === undefined && !reason) return false;
  const label = element(
    `div.rate${!rate ? ".still" : reason ? ".side" : ""}`,
    reason && element("small", reason),
    rate !== undefined && perSecond(rate),
  );
  Object.assign(label.style, { left: `${x}px`, top: `${y}px` });
  return keyed([from, to], label);
}

function boxView(box: FlowBox, { x, y, width, height }: NodeLabel): HTMLElement {
  const { id, kind, caption, title, isName, detail, href, isCulprit } = box;
  const view = element(
    `${href ? "a" : "div"}.box.${kind}${isCulprit ? ".culprit" : ""}`,
    (caption ?? isCulprit) && element("small", isCulprit ? (caption ? "Culprit" : "With a culprit") : caption),
    element("strong", isName ? name(title) : title),
    detail && element("span", element("bdi", detail)),
  );
  Object.assign(view.style, {
    left: `${x! - width / 2}px`,
    top: `${y! - height / 2}px`,
    width: `${width}px`,
    height: `${height}px`,
  });
  return keyed(id, withAttributes(view, { href, title: [title, detail].filter(Boolean).join("\n") }));
}

function svgElement(tag: string, attributes: Record<string, string>, children: readonly SVGElement[] = []): SVGElement {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  node.append(...children);
  return withAttributes(node, attributes);
}

customElements.define("flow-diagram", FlowDiagram);
