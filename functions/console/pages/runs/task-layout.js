// Where a graph's tasks and arrows go. Each task has a row, and the arrows run in lanes beside the
// rows, so no arrow can pass behind a task. Two arrows share a line only if they leave one task.

const ROW_HEIGHT = 44;
const ROW_GAP = 6;
const WAVE_GAP = 18;
const PORT_GAP = 9; // Between two arrows at a task's edge.
const MARGIN = 22; // Between the tasks and the nearest lane.
const [NARROWEST_LANE, WIDEST_LANE] = [7, 16];
const ROOM_FOR_LANES = 140; // What a phone can spare.

/** `rows` are `{task, top, height}`, and begin at `left`. `arrows` are `{from, to, path}`. */
export function layOut(tasks) {
  const rows = rowsOf(tasks);
  const lanes = lanesOf(rows);
  const laneCount = new Set(lanes.values()).size;
  const step = Math.max(NARROWEST_LANE, Math.min(WIDEST_LANE, ROOM_FOR_LANES / laneCount));
  const left = laneCount ? Math.ceil(MARGIN + (laneCount - 1) * step) + 2 : 0;
  const arrows = rows.flatMap((row) => {
    // The nearest lane comes in highest, so arrows that end here do not cross.
    const sources = row.sources.toSorted((a, b) => lanes.get(a) - lanes.get(b));
    return sources.map((source, n) => {
      const lane = left - MARGIN - lanes.get(source) * step;
      const start = source.top + source.height - PORT_GAP;
      const end = row.top + (n + 1) * PORT_GAP + 2;
      return { from: source.task.id, to: row.task.id, path: pathOf(left, lane, start, end) };
    });
  });
  return { rows, arrows, left, height: rows.at(-1).top + rows.at(-1).height };
}

function rowsOf(tasks) {
  const rows = new Map();
  let [bottom, wave] = [0, null];
  for (const task of tasks.toSorted((a, b) => a.wave - b.wave)) {
    const sources = [...new Set(task.depends_on)].flatMap((id) => rows.get(id) ?? []);
    const gap = task.wave === wave ? ROW_GAP : WAVE_GAP;
    const top = rows.size ? bottom + gap : 0;
    const height = Math.max(ROW_HEIGHT, (sources.length + 2) * PORT_GAP + 4);
    rows.set(task.id, { task, sources, top, height });
    [bottom, wave] = [top + height, task.wave];
  }
  return [...rows.values()];
}

/** The lane of each row that others depend on. Short arrows get the nearest. */
function lanesOf(rows) {
  const spans = rows.map((row, first) => {
    const last = rows.findLastIndex(({ sources }) => sources.includes(row));
    return { row, first, last };
  });
  const needed = spans.filter(({ last }) => last >= 0);
  needed.sort((a, b) => a.last - a.first - (b.last - b.first));
  const taken = [];
  const lanes = new Map();
  for (const span of needed) {
    const overlaps = (other) => other.first < span.last && span.first < other.last;
    let lane = 0;
    while (taken[lane]?.some(overlaps)) lane++;
    (taken[lane] ??= []).push(span);
    lanes.set(span.row, lane);
  }
  return lanes;
}

/** Out of one task, down the lane, and into the other with a head. A turn is round. */
function pathOf(left, lane, start, end) {
  const out = `M${left} ${start}H${lane + 6}q-6 0 -6 6`;
  return `${out}V${end - 6}q0 6 6 6H${left - 1}m-4 -3l4 3l-4 3`;
}
