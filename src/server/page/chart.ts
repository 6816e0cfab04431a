/** A line chart over time, drawn by uPlot. */
import uPlot from "uplot";
import { element, emptyText, keyed, withAttributes } from "./dom.js";
import { date, timeOfDay, type Format } from "./format.js";
import { showIn, Widget } from "./patch.js";

export interface ChartSettings {
  readonly title: string;
  readonly timesMs: readonly number[];
  /**
   * The chart's lines, in which a `null` value is a gap. A line's index in this array chooses its colour, even if an
   * earlier line has no `values`.
   */
  readonly lines: readonly { label: string; values: readonly (number | null)[] | undefined }[];
  readonly format: Format;
  /** A shorter format for the y axis. */
  readonly axisFormat?: Format;
  /** The allowed distances between the lines of the grid. */
  readonly gridSteps?: number[];
  /** The y axis reaches at least this value, so that noise near zero does not fill the chart. */
  readonly minTop: number;
  /** A period to shade, such as that of an incident. */
  readonly shadedMs?: readonly [from: number, to: number];
  /** Times to mark with a dashed line, such as those of changes. */
  readonly markedMs?: readonly number[];
  /** The text to show in place of the chart if no line has values. */
  readonly empty?: string;
}

/**
 * The time that the user has pointed at in the chart, and each line's value at that time. The values are copied,
 * because a later refresh may no longer include that sample.
 */
interface Reading {
  readonly timeMs: number;
  readonly values: readonly (number | null | undefined)[];
}

const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
/**
 * The allowed distances between the labels of the time axis. Each is at most twice the one before, so that even a
 * narrow chart gets a label.
 */
const TIME_STEPS_MS = [
  ...[1000, 60_000].flatMap((unitMs) => [1, 2, 3, 5, 10, 15, 30].map((count) => count * unitMs)),
  ...[1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672].map((hours) => hours * 3_600_000),
];
const DAY_MS = 86_400_000;
const FONT = "11px system-ui, sans-serif";
const darkTheme = matchMedia("(prefers-color-scheme: dark)");

export function chart(settings: ChartSettings): HTMLElement {
  const { title, lines, empty = "Not reported" } = settings;
  const hasLines = lines.some(({ values }) => values);
  const content = hasLines ? Object.assign(new TimeChart(), { settings }) : emptyText(empty);
  return keyed(title, element("figure.chart", element("figcaption", title), content));
}

/**
 * A chart whose legend shows the latest values, until the user picks a time with the mouse, a finger or the arrow keys.
 * The legend then keeps the values of that time through refreshes, so that the user can copy them. Escape or the
 * "Latest" button returns to the latest values.
 */
class TimeChart extends Widget<ChartSettings> {
  #plot: uPlot | undefined;
  #drawnTones = "";
  #drawnContent = "";
  #reading: Reading | undefined;
  readonly #frame = element("div.plot");
  readonly #legend = element("div.legend");
  readonly #resizes = new ResizeObserver(() => this.#plot?.setSize(this.#size));
  readonly #recolour = (): void => this.#plot?.redraw(false, true);

  connectedCallback(): void {
    this.append(this.#frame, this.#legend);
    const label = `${this.settings.title}. The arrow keys read its values.`;
    withAttributes(this, { tabindex: "0", role: "group", "aria-label": label });
    this.onkeydown = (event) => this.#onKey(event);
    this.#frame.onpointerdown = this.#frame.onpointermove = (event) => this.#onPointer(event);
    this.#legend.onclick = ({ target }) => target instanceof HTMLButtonElement && this.#read(undefined);
    this.#resizes.observe(this.#frame);
    darkTheme.addEventListener("change", this.#recolour);
    this.draw(this.settings);
  }

  disconnectedCallback(): void {
    this.#resizes.disconnect();
    darkTheme.removeEventListener("change", this.#recolour);
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  draw(settings: ChartSettings): void {
    this.settings = settings;
    const drawn = settings.lines.flatMap(({ values }, tone) => (values ? { values, tone } : []));
    const data = [settings.timesMs, ...drawn.map(({ values }) => values)] as uPlot.AlignedData;
    const tones = drawn.map(({ tone }) => tone);
    const content = JSON.stringify([data, settings.markedMs, settings.shadedMs]);
    if (!this.#plot || tones.join() !== this.#drawnTones) {
      this.#plot?.destroy();
      this.#drawnTones = tones.join();
      this.#plot = new uPlot(this.#options(tones), data, this.#frame);
    } else if (content !== this.#drawnContent) this.#plot.setData(data);
    this.#drawnContent = content;
    this.#showLegend();
  }

  get #size(): { width: number; height: number } {
    return { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
  }

  #colour(name: string): string {
    return getComputedStyle(this).getPropertyValue(`--${name}`);
  }

  #options(tones: readonly number[]): uPlot.Options {
    const colour = (name: string) => (): string => this.#colour(name);
    const axis = { stroke: colour("quiet"), font: FONT, ticks: { show: false }, gap: 4 };
    const timeLabels = (_: uPlot, times: number[], __: number, ___: number, stepMs: number): string[] =>
      times.map((timeMs) =>
        stepMs < DAY_MS ? timeOfDay(timeMs).slice(0, stepMs < 60_000 ? 8 : 5) : date(timeMs).replace(/ \d{4}$/, ""),
      );
    const valueLabels = (_: uPlot, values: number[]): string[] =>
      values.map((value) => (value === 0 ? "0" : (this.settings.axisFormat ?? this.settings.format)(value)));
    const timeRange = (_: uPlot, min: number, max: number): uPlot.Range.MinMax => [Math.min(min, max - 10_000), max];
    return {
      ...this.#size,
      ms: 1,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { range: timeRange }, y: { range: (_, __, max) => [0, Math.max(this.settings.minTop, max * 1.1)] } },
      axes: [
        { ...axis, size: 20, space: 70, incrs: TIME_STEPS_MS, grid: { show: false }, values: timeLabels },
        {
          ...axis,
          size: 54,
          space: 20,
          incrs: this.settings.gridSteps,
          grid: { stroke: colour("rule"), width: 1 },
          values: valueLabels,
        },
      ],
      series: [
        {},
        ...tones.map((tone): uPlot.Series => {
          const stroke = colour(`tone-${tone}`);
          const points = { show: false, filter: isolatedPoints, size: 3, fill: stroke };
          return { stroke, width: 1.5, points, fill: tone === 0 ? () => `${stroke()}1f` : undefined };
        }),
      ],
      hooks: { draw: [(plot) => this.#drawOverlay(plot)] },
    };
  }

  /**
   * Draws three things over the chart's lines: the shaded period, the dashed time markers, and the cursor at the time
   * that the user has picked.
   */
  #drawOverlay(plot: uPlot): void {
    const { ctx, bbox } = plot;
    const pixel = uPlot.pxRatio;
    const xOf = (timeMs: number): number => plot.valToPos(timeMs, "x", true);
    const verticalLine = (timeMs: number, colour: string, dashes: number[]): void => {
      ctx.strokeStyle = this.#colour(colour);
      ctx.lineWidth = pixel;
      ctx.setLineDash(dashes);
      ctx.stroke(new Path2D(`M${Math.round(xOf(timeMs)) - pixel / 2},${bbox.top}v${bbox.height}`));
    };
    ctx.save();
    ctx.clip(
      new Path2D(`M${bbox.left - pixel},0h${bbox.width + 4 * pixel}v${ctx.canvas.height}H${bbox.left - pixel}z`),
    );
    const [from = 0, to = 0] = this.settings.shadedMs?.map(xOf) ?? [];
    ctx.fillStyle = `${this.#colour("critical")}14`;
    ctx.fillRect(from, bbox.top, to - from, bbox.height);
    for (const timeMs of this.settings.markedMs ?? []) verticalLine(timeMs, "tone-3", [3 * pixel, 3 * pixel]);
    if (this.#reading) {
      const { timeMs, values } = this.#reading;
      verticalLine(timeMs, "quiet", []);
      values.forEach((value, tone) => {
        if (typeof value !== "number") return;
        ctx.fillStyle = this.#colour(`tone-${tone}`);
        ctx.beginPath();
        ctx.arc(xOf(timeMs), plot.valToPos(value, "y", true), 3 * pixel, 0, 2 * Math.PI);
        ctx.fill();
      });
    }
    ctx.restore();
  }

  #showLegend(): void {
    const { lines, format } = this.settings;
    const reading = this.#reading;
    const entries = lines.map(({ label, values }, tone) => {
      const value = reading ? reading.values[tone] : values?.at(-1);
      return values && element(`span.tone-${tone}`, element("b", format(value)), ` ${label}`);
    });
    const time = reading && element("time", `at ${timeOfDay(reading.timeMs)}`);
    showIn(this.#legend, entries, time && element("div.reading", time, element("button", "Latest")));
  }

  /** Makes the legend show the values of the sample at `index`, or the latest values if `index` is undefined. */
  #read(index: number | undefined): void {
    const { timesMs, lines } = this.settings;
    this.#reading =
      index === undefined ? undefined : { timeMs: timesMs[index]!, values: lines.map(({ values }) => values?.[index]) };
    this.#plot?.redraw(false);
    this.#showLegend();
  }

  #onPointer({ clientX, clientY, pointerType }: PointerEvent): void {
    const area = this.#plot?.over.getBoundingClientRect();
    if (!area) return;
    // A mouse that crosses the axes on its way to the legend must not change the picked time. A touch on the axes does
    // pick a time, because a finger is less exact.
    const isInside = clientX >= area.left && clientX <= area.right && clientY >= area.top && clientY <= area.bottom;
    if (isInside || pointerType !== "mouse") this.#read(this.#plot!.posToIdx(clientX - area.left));
  }

  #onKey(event: KeyboardEvent): void {
    const step = KEY_STEPS[event.key];
    if (event.key === "Escape") this.#read(undefined);
    if (!this.#plot || step === undefined) return;
    event.preventDefault();
    const count = this.settings.timesMs.length;
    const current = this.#reading ? this.#plot.valToIdx(this.#reading.timeMs) : count;
    this.#legend.ariaLive = "polite";
    this.#read(Math.max(0, Math.min(count - 1, current + step)));
  }
}

/** The indexes of the values that lie between two gaps. No line reaches such a value, so it is drawn as a dot. */
function isolatedPoints({ data }: uPlot, series: number): number[] {
  const values = [...data[series]!];
  const has = (at: number): boolean => typeof values[at] === "number";
  return [...values.keys()].filter((at) => has(at) && !has(at - 1) && !has(at + 1));
}

customElements.define("time-chart", TimeChart);
