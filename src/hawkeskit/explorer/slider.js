// A slider with its name and its number box.

import { make, short } from "./dom.js";
import { scaleOf } from "./scales.js";
import { limitsOf } from "./state.js";

// In pixels: how far sideways a finger must go to move a slider, and the thumb's width.
const SLIDE = 8;
const THUMB = 18;

/** A native slider jumps to a finger that only means to scroll, so the track takes the touches. */
function followFinger(track, input) {
  let start = null;
  let sliding = false;
  const slideTo = ({ clientX }) => {
    const { left, width } = track.getBoundingClientRect();
    const share = (clientX - left - THUMB / 2) / (width - THUMB);
    input.value = Number(input.min) + share * (input.max - input.min);
    input.dispatchEvent(new Event("input"));
  };
  track.addEventListener("pointerdown", (event) => {
    if (event.target !== track) return;
    start = event;
    sliding = event.pointerType === "mouse";
    track.setPointerCapture(event.pointerId);
    if (sliding) slideTo(event);
  });
  track.addEventListener("pointermove", (event) => {
    if (!start) return;
    const across = Math.abs(event.clientX - start.clientX);
    sliding ||= across > Math.max(SLIDE, Math.abs(event.clientY - start.clientY));
    if (sliding) slideTo(event);
  });
  track.addEventListener("lostpointercapture", () => {
    start = null;
  });
}

export class Slider {
  /** `change` is called with each new value. */
  constructor(parent, id, colour, change) {
    this.row = make(parent, "div", { className: "slider" });
    this.label = make(this.row, "label", { htmlFor: id });
    this.box = make(this.row, "input", { type: "number", id: `${id}-value`, step: "any" });
    this.box.required = true;
    const track = make(this.row, "div", { className: "track" });
    this.input = make(track, "input", { type: "range", id });
    this.input.style.color = colour;
    followFinger(track, this.input);
    this.input.addEventListener("input", () => {
      change(Number(short(this.scale.valueAt(this.input.valueAsNumber))));
    });
    this.box.addEventListener("change", () => {
      if (this.box.reportValidity()) change(this.box.valueAsNumber);
    });
    // A value that was refused must not stay, as if it were the model's.
    this.box.addEventListener("blur", () => {
      if (!this.box.validity.valid) this.box.value = this.text;
    });
  }

  /** `name` is written beside the slider, and `fullName` is spoken. */
  show(value, range, name, fullName = name) {
    this.scale = scaleOf(range);
    this.text = short(value, 4);
    const { min, max, step } = this.scale;
    const { low, high } = limitsOf(range);
    this.label.textContent = name;
    Object.assign(this.input, { min, max, step, value: this.scale.positionOf(value) });
    Object.assign(this.input, { ariaLabel: fullName, ariaValueText: this.text });
    Object.assign(this.box, { min: low, max: high, ariaLabel: `${fullName}, as a number` });
    if (this.box.valueAsNumber !== value) this.box.value = this.text;
  }
}
