/** Turns the sections of panels.ts into Grafana's dashboard model. */
import { SECTIONS, type Panel } from "./panels.js";

const DATASOURCE = { type: "prometheus", uid: "${datasource}" };
const COLUMNS = 24;
const HEIGHTS = { stat: 4, table: 8, timeseries: 8 };
const NAMES = { broker_cluster: "cluster", broker_node: "node", broker_role: "role" };

interface GridPosition {
  x: number;
  y: number;
  w: number;
  h: number;
}

const BY_TYPE: Record<
  Panel["type"],
  (panel: Panel) => { defaults?: object; options?: object; transformations?: object[] }
> = {
  stat: ({ alarm }) => ({
    defaults: {
      color: { mode: "thresholds" },
      thresholds: {
        mode: "absolute",
        steps: [{ color: "text", value: null }, ...(alarm ? [{ color: alarm, value: 1 }] : [])],
      },
    },
    options: { reduceOptions: { calcs: ["lastNotNull"] }, graphMode: "none" },
  }),
  table: ({ value }) => ({
    transformations: [
      {
        id: "organize",
        options: { excludeByName: { Time: true, Value: !value }, renameByName: { ...NAMES, Value: value } },
      },
    ],
  }),
  timeseries: () => ({
    defaults: { custom: { fillOpacity: 8, showPoints: "never", spanNulls: false, axisSoftMin: 0 } },
    options: {
      legend: { displayMode: "list", placement: "bottom", showLegend: true },
      tooltip: { mode: "multi", sort: "desc" },
    },
  }),
};

function panelOf(panel: Panel, gridPos: GridPosition) {
  const { type, title, unit, queries } = panel;
  const { defaults, ...rest } = BY_TYPE[type](panel);
  const instant = type !== "timeseries";
  const targets = queries.map(({ expr, legend }, index) => ({
    refId: String.fromCharCode(65 + index),
    expr,
    legendFormat: legend,
    ...(instant && { instant, range: false }),
    ...(type === "table" && { format: "table" }),
  }));
  const fieldConfig = { defaults: { unit, ...defaults }, overrides: [] };
  return { type, title, gridPos, datasource: DATASOURCE, targets, fieldConfig, ...rest };
}

function variable(name: string, selector: string) {
  return {
    type: "query",
    name,
    datasource: DATASOURCE,
    query: `label_values(broker_up${selector}, broker_${name})`,
    refresh: 2,
    sort: 1,
    multi: true,
    includeAll: true,
    allValue: ".*",
    current: { text: "All", value: "$__all" },
  };
}

export function dashboard() {
  const panels: (object & { gridPos: GridPosition })[] = [];
  let y = 0;
  for (const [title, rows] of Object.entries(SECTIONS)) {
    const heading = { type: "row", title, collapsed: false, gridPos: { x: 0, y: y++, w: COLUMNS, h: 1 }, panels: [] };
    panels.push(heading);
    for (const row of rows) {
      const [w, h] = [COLUMNS / row.length, HEIGHTS[row[0]!.type]];
      panels.push(...row.map((panel, index) => panelOf(panel, { x: index * w, y, w, h })));
      y += h;
    }
  }
  return {
    uid: "brokerscope",
    title: "Brokerscope",
    description: "LavinMQ, RabbitMQ and Solace, their hosts and their gateways, by cluster, node and role.",
    tags: ["brokerscope", "lavinmq", "rabbitmq", "solace"],
    schemaVersion: 39,
    graphTooltip: 1,
    refresh: "30s",
    time: { from: "now-1h", to: "now" },
    templating: {
      list: [
        { type: "datasource", name: "datasource", label: "data source", query: "prometheus" },
        variable("cluster", ""),
        variable("node", '{broker_cluster=~"$cluster"}'),
        variable("role", '{broker_cluster=~"$cluster", broker_node=~"$node"}'),
      ],
    },
    panels: panels.map((panel, index) => ({ id: index + 1, ...panel })),
  };
}
