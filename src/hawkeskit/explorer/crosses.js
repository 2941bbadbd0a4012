// A field's points in view, as SVG paths, which draw far quicker than markers.

/** The lowest points in view, at most about `most`, and the height that they go up to. */
export function pointsIn([from, to], field, top, most) {
  const ceiling = Math.min(top, most / (to - from));
  const next = field.reader();
  const points = [];
  let point = next(from, ceiling);
  // The reader's layers reach above the ceiling, so its points are counted too.
  for (let read = 0; point.time <= to && read < 4 * most; read++) {
    if (point.height <= ceiling) points.push(point);
    point = next(point.time, ceiling);
  }
  return { points, ceiling };
}

/** Each cross reaches `dx` and `dy` from its point. */
export function crossesPath(points, dx, dy) {
  const cross = ({ time: t, height: h }) =>
    `M${t - dx},${h - dy}L${t + dx},${h + dy}M${t - dx},${h + dy}L${t + dx},${h - dy}`;
  return points.map(cross).join("");
}
