/** Bars of the gateway's CPU as a share of vmagent's, as an SVG that reads on light and dark pages. */
export function chart(rows: readonly { name: string; ratio: number }[]): string {
  const [left, scale, pitch] = [330, 300, 28];
  const bottom = 34 + rows.length * pitch;
  const bars = rows.map(({ name, ratio }, index) => {
    const [y, width] = [34 + index * pitch, Math.round(ratio * scale)];
    return (
      `<text x="${left - 10}" y="${y + 14}" text-anchor="end">${name}</text>` +
      `<rect x="${left}" y="${y}" width="${width}" height="18" rx="2" fill="#2a7fb8"/>` +
      `<text x="${left + width + 6}" y="${y + 14}">${ratio.toFixed(2)} ×</text>`
    );
  });
  const width = left + Math.round(Math.max(1, ...rows.map(({ ratio }) => ratio)) * scale) + 70;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${bottom + 6}" font-family="sans-serif" font-size="13" fill="#7a828a">`,
    `<text x="${left - 10}" y="18" text-anchor="end" font-weight="bold">CPU a round</text>`,
    `<line x1="${left + scale}" x2="${left + scale}" y1="24" y2="${bottom}" stroke="#7a828a" stroke-dasharray="4 3"/>`,
    `<text x="${left + scale}" y="18" text-anchor="middle">vmagent</text>`,
    ...bars,
    "</svg>\n",
  ].join("\n");
}
