// The process part way through a run, with a count of the work that it has taken.

import { Drive } from "./drive.js";
import { sum } from "./model.js";

// The area under the bounds over one step.
const STEP_AREA = 4;

export class Run {
  constructor(model, end) {
    this.model = model;
    this.end = end;
    this.now = 0;
    this.last = 0;
    this.span = end;
    this.events = [];
    this.work = 0;
    this.ranAway = false;
    this.drives = model.components.map((components) => new Drive(components));
    this.briefestWait = 1 / Math.max(0, ...model.components.flat().map(({ rate }) => rate));
  }

  /** The shortest time that the clock resolves with digits to spare. */
  get resolution() {
    return 1e-12 * Math.max(this.now, 2 ** -16);
  }

  rate(type, time = this.now) {
    const drive = this.drives[type];
    this.work += drive.cost;
    return this.model.rate(this.model.baseline[type] + drive.at(time - this.last));
  }

  boundsOver(span) {
    const wait = this.now - this.last;
    return this.drives.map((drive, type) => {
      this.work += 2 * drive.cost;
      return this.model.rate(this.model.baseline[type] + drive.most(wait, wait + span));
    });
  }

  /** Bounds on the intensities, over a step so short that few points lie under them. */
  lookAhead() {
    const left = this.end - this.now;
    this.span = Math.min(4 * this.span, left);
    let bounds = this.boundsOver(this.span);
    while (sum(bounds) * this.span > STEP_AREA && this.span > this.resolution) {
      this.span /= 4;
      bounds = this.boundsOver(this.span);
    }
    this.ranAway = !(sum(bounds) * this.resolution <= STEP_AREA);
    return { bounds, until: this.span === left ? this.end : this.now + this.span };
  }

  fire(type, details) {
    for (const drive of this.drives) {
      drive.add(type, this.now - this.last);
      this.work += 3 * drive.cost;
    }
    this.last = this.now;
    this.events.push({ time: this.now, type, ...details });
  }

  /** Takes steps until the end. Returns the reason if it stops short of that. */
  proceed(step, budget) {
    while (this.now < this.end) {
      if (this.events.length > budget.events) return "events";
      if (this.work > budget.work) return "work";
      const ahead = this.lookAhead();
      if (this.ranAway) return "runaway";
      step(ahead);
    }
    return null;
  }
}
