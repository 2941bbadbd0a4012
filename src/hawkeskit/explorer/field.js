// The fixed Poisson fields. These are the points of hawkeskit/simulation/field.py.

const LOWEST_DEPTH = 2 ** -40;
const MAX_CELLS_KEPT = 200_000;

function combine(key, value) {
  const wrap = (bits) => BigInt.asUintN(64, bits);
  let bits = wrap(key + (BigInt(value) + 1n) * 0x9e3779b97f4a7c15n);
  bits = wrap((bits ^ (bits >> 30n)) * 0xbf58476d1ce4e5b9n);
  bits = wrap((bits ^ (bits >> 27n)) * 0x94d049bb133111ebn);
  return bits ^ (bits >> 31n);
}

function uniform(key, draw) {
  return (Number(combine(key, draw) >> 12n) + 0.5) / 2 ** 52;
}

/** A band of heights, cut in time into cells of area 1 that are drawn when first visited. */
class Layer {
  constructor(key, level) {
    this.key = combine(key, level);
    this.depth = LOWEST_DEPTH * 2 ** Math.max(level - 1, 0);
    this.floor = level ? this.depth : 0;
    this.cells = new Map();
  }

  cell(index) {
    if (!this.cells.has(index)) {
      const key = combine(this.key, index);
      const points = [];
      let place = -Math.log(uniform(key, 0));
      for (let draw = 0; place < 1; draw += 2) {
        const height = this.floor + this.depth * uniform(key, draw + 1);
        points.push({ time: (index + place) / this.depth, height });
        place -= Math.log(uniform(key, draw + 2));
      }
      this.cells.set(index, points);
    }
    return this.cells.get(index);
  }

  after(time) {
    for (let index = Math.floor(time * this.depth); ; index++) {
      for (const point of this.cell(index)) if (point.time > time) return point;
    }
  }
}

/** One type's field. It grows upward on demand, which leaves the points below as they were. */
class Field {
  constructor(seed, type) {
    this.key = combine(combine(BigInt(seed), 0), type);
    this.layers = [];
  }

  layer(level) {
    this.layers[level] ??= new Layer(this.key, level);
    return this.layers[level];
  }

  /** A function that gives the next point after a rising time, in the layers under a bound. */
  reader() {
    const next = [];
    let [best, levels] = [{ time: -Infinity }, 0];
    return (time, bound) => {
      const needed = bound > 0 ? Math.max(Math.ceil(Math.log2(bound / LOWEST_DEPTH)), 0) + 1 : 0;
      if (needed === levels && best.time > time) return best;
      [best, levels] = [{ time: Infinity }, needed];
      for (let level = 0; level < levels; level++) {
        if (!(next[level]?.time > time)) next[level] = this.layer(level).after(time);
        if (next[level].time < best.time) best = next[level];
      }
      return best;
    };
  }

  /** The area that the k-th event of the time-change method waits for. */
  threshold(k) {
    return -Math.log(uniform(combine(this.key, -2), k));
  }
}

let kept = { seed: null, fields: [] };

/** The fields of a seed. Their cells are kept from one run to the next, while they are few. */
export function fieldsOf(seed, count) {
  const layers = kept.fields.flatMap((field) => field.layers);
  const cells = layers.reduce((total, layer) => total + layer.cells.size, 0);
  if (kept.seed !== seed || cells > MAX_CELLS_KEPT) {
    kept = { seed, fields: Array.from({ length: count }, (_, type) => new Field(seed, type)) };
  }
  return kept.fields;
}
