import uPlot from "uplot";
import { element, withAttributes } from "./dom.js";
import { dateAndTime, timeOfDay, type Format } from "./format.js";

export interface ChartSettings {
  readonly title: string;
  readonly timesMs: readonly number[];
  /** `null` is a gap. A line without `values` is left out, and keeps its colour for when it has some. */
  readonly lines: readonly { label: string; values: readonly (number | null)[] | undefined }[];
  readonly format: Format;
  /** For the axis, which has less room. */
  readonly brief?: Format;
  /** What the lines of the grid may be apart. */
  readonly steps?: number[];
  /** The least that the top of the scale may be. */
  readonly floor: number;
  /** A time to shade, such as that of an incident. */
  readonly shadedMs?: readonly [from: number, to: number];
  /** Said in place of a chart that has no lines. */
  readonly empty?: string;
}

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
/** None is more than twice the one before, so that even a narrow chart has a time on its axis. */
const TIME_STEPS_MS = [
  ...[1000, 60_000].flatMap((unitMs) => [1, 2, 3, 5, 10, 15, 30].map((count) => count * unitMs)),
  ...[1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672].map((hours) => hours * 3_600_000),
];
const DAY_MS = 86_400_000;
const FONT = "11px system-ui, sans-serif";
const darkness = matchMedia("(prefers-color-scheme: dark)");

export function chart(settings: ChartSettings): HTMLElement {
  const { title, lines, empty = "Not reported" } = settings;
  const caption = element("figcaption", title);
  if (!lines.some(({ values }) => values)) return element("figure.chart", caption, element("p.none", empty));
  return element("figure.chart", caption, Object.assign(new TimeChart(), { settings }));
}

/** A chart from zero up. Its legend gives the latest values, or those under the pointer or the arrow keys. */
export class TimeChart extends HTMLElement {
  settings!: ChartSettings;
  #plot: uPlot | undefined;
  #drawnLines = "";
  readonly #frame = element("div.plot");
  readonly #legend = element("div.legend");
  readonly #resizes = new ResizeObserver(() => this.#plot?.setSize(this.#size));
  readonly #recolour = (): void => this.#plot?.redraw(false, true);

  connectedCallback(): void {
    this.append(this.#frame, this.#legend);
    const label = `${this.settings.title}. The arrow keys read its values.`;
    withAttributes(this, { tabindex: "0", role: "group", "aria-label": label });
    this.onkeydown = (event) => this.#step(event);
    this.onblur = () => this.#plot?.setCursor({ left: -10, top: -10 });
    this.#resizes.observe(this.#frame);
    darkness.addEventListener("change", this.#recolour);
    this.draw(this.settings);
  }

  disconnectedCallback(): void {
    this.#resizes.disconnect();
    darkness.removeEventListener("change", this.#recolour);
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  draw(settings: ChartSettings): void {
    this.settings = settings;
    const drawn = settings.lines.flatMap(({ values }, tone) => (values ? { values, tone } : []));
    const data = [settings.timesMs, ...drawn.map(({ values }) => values)] as uPlot.AlignedData;
    const tones = drawn.map(({ tone }) => tone);
    if (this.#plot && tones.join() === this.#drawnLines) this.#plot.setData(data);
    else {
      this.#plot?.destroy();
      this.#drawnLines = tones.join();
      const entries = tones.map((tone) =>
        element(`span.tone-${tone}`, element("b"), ` ${settings.lines[tone]!.label}`),
      );
      this.#legend.replaceChildren(...entries, element("time"));
      this.#plot = new uPlot(this.#options(tones), data, this.#frame);
    }
    this.#readOut();
  }

  get #size(): { width: number; height: number } {
    return { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
  }

  #options(tones: readonly number[]): uPlot.Options {
    const colour = (name: string) => (): string => getComputedStyle(this).getPropertyValue(`--${name}`);
    const axis = { stroke: colour("quiet"), font: FONT, ticks: { show: false }, gap: 4 };
    const clockTimes = (_: uPlot, times: number[], __: number, ___: number, stepMs: number): string[] =>
      times.map((timeMs) =>
        stepMs < DAY_MS
          ? timeOfDay(timeMs).slice(0, stepMs < 60_000 ? 8 : 5)
          : dateAndTime(timeMs).replace(/ \d{4},.*/, ""),
      );
    const figures = (_: uPlot, values: number[]): string[] =>
      values.map((value) => (value === 0 ? "0" : (this.settings.brief ?? this.settings.format)(value)));
    const spanOf = (_: uPlot, min: number, max: number): uPlot.Range.MinMax => [Math.min(min, max - 10_000), max];
    return {
      ...this.#size,
      ms: 1,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 } },
      scales: { x: { range: spanOf }, y: { range: (_, __, max) => [0, Math.max(this.settings.floor, max * 1.1)] } },
      axes: [
        { ...axis, size: 20, space: 70, incrs: TIME_STEPS_MS, grid: { show: false }, values: clockTimes },
        {
          ...axis,
          size: 54,
          space: 20,
          incrs: this.settings.steps,
          grid: { stroke: colour("rule"), width: 1 },
          values: figures,
        },
      ],
      series: [
        {},
        ...tones.map((tone): uPlot.Series => {
          const stroke = colour(`tone-${tone}`);
          const points = { show: false, filter: loneValues, size: 3, fill: stroke };
          return { stroke, width: 1.5, points, fill: tone === 0 ? () => `${stroke()}1f` : undefined };
        }),
      ],
      hooks: { setCursor: [() => this.#readOut()], drawClear: [(plot) => this.#shade(plot, colour("critical")())] },
    };
  }

  #shade(plot: uPlot, colour: string): void {
    const { ctx, bbox } = plot;
    const inside = (timeMs: number): number =>
      Math.min(bbox.left + bbox.width, Math.max(bbox.left, plot.valToPos(timeMs, "x", true)));
    const [from = 0, to = 0] = this.settings.shadedMs?.map(inside) ?? [];
    ctx.save();
    ctx.fillStyle = `${colour}14`;
    ctx.fillRect(from, bbox.top, to - from, bbox.height);
    ctx.restore();
  }

  #readOut(): void {
    const { timesMs, lines, format } = this.settings;
    const pointed = this.#plot?.cursor.idx ?? undefined;
    const at = pointed ?? timesMs.length - 1;
    const figures = lines.flatMap(({ values }) => (values ? format(values[at]) : []));
    const texts = [...figures, pointed === undefined ? "" : `at ${timeOfDay(timesMs[at]!)}`];
    this.#legend.querySelectorAll("b, time").forEach((node, index) => {
      if (node.textContent !== texts[index]) node.textContent = texts[index]!;
    });
  }

  #step(event: KeyboardEvent): void {
    const [plot, step] = [this.#plot, STEPS[event.key]];
    if (!plot || step === undefined) return;
    event.preventDefault();
    const { timesMs } = this.settings;
    const at = Math.max(0, Math.min(timesMs.length - 1, (plot.cursor.idx ?? timesMs.length) + step));
    this.#legend.ariaLive = "polite";
    plot.setCursor({ left: Math.max(0, plot.valToPos(timesMs[at]!, "x")), top: 0 });
  }
}

/** A value between two gaps has no line, so it gets a dot. */
function loneValues({ data }: uPlot, series: number): number[] {
  const values = [...data[series]!];
  const has = (at: number): boolean => typeof values[at] === "number";
  return [...values.keys()].filter((at) => has(at) && !has(at - 1) && !has(at + 1));
}

customElements.define("time-chart", TimeChart);
