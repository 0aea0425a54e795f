// One number, set by a slider, by two buttons or by typing.

import { find, instantiate, part } from "./dom.js";

/**
 * How a number lies along its slider.
 * @typedef {object} Scale
 * @property {string} unit
 * @property {number} step of a button, when the angles' step is one degree
 * @property {(configured: number) => [number, number]} span of the slider
 * @property {boolean} [inverse] the slider shows one over the number, and 0 is infinite
 */

/** @param {number} number */
const tidy = (number) => Number(number.toFixed(6));

export class Dial {
  /**
   * @param {string} id of the field
   * @param {string} label
   * @param {Scale} scale
   * @param {(value: number) => void} changed
   */
  constructor(id, label, scale, changed) {
    this.element = instantiate("dial");
    this.slider = find("[type=range]", HTMLInputElement, this.element);
    this.field = find("[type=number]", HTMLInputElement, this.element);
    this.scale = scale;
    this.changed = changed;
    this.value = 0;
    this.step = 0;
    this.typing = false;

    Object.assign(part("label", this.element), { htmlFor: id, textContent: label });
    Object.assign(this.field, { id, title: scale.unit, placeholder: scale.inverse ? "∞" : "" });
    this.slider.tabIndex = -1; // the keyboard has the field, whose arrows keep to the step
    this.slider.setAttribute("aria-label", label);
    this.slider.addEventListener("input", () => this.set(this.convert(this.slider.valueAsNumber)));
    this.field.addEventListener("input", () => (this.typing = true));
    this.field.addEventListener("change", () => this.takeTyped());
    this.field.addEventListener("blur", () => (this.typing = false));
    this.field.addEventListener("keydown", (event) => this.press(event));
    for (const [name, steps] of Object.entries({ less: -1, more: 1 })) {
      const button = part(`.${name}`, this.element);
      button.setAttribute("aria-label", `${label}: ${name}`);
      button.addEventListener("click", () => this.nudge(steps));
    }
  }

  /**
   * From the number to the slider's place, or back.
   * @param {number} number
   */
  convert(number) {
    return this.scale.inverse && number > 0 ? Number((1 / number).toPrecision(4)) : number;
  }

  /** @param {number} value */
  set(value) {
    this.typing = false;
    this.changed(tidy(value));
  }

  /** @param {number} steps */
  nudge(steps) {
    if (!this.scale.inverse) return this.set(this.value + steps * this.step);
    return this.set(this.convert(Math.max(0, tidy(this.convert(this.value) - steps * this.step))));
  }

  takeTyped() {
    const blank = this.scale.inverse && !this.field.validity.badInput ? 0 : this.value;
    this.set(this.field.value === "" ? blank : this.field.valueAsNumber);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    if (this.typing) this.takeTyped();
    this.nudge((event.key === "ArrowUp" ? 1 : -1) * (event.shiftKey ? 10 : 1));
  }

  /** @param {boolean} enabled */
  enable(enabled) {
    this.slider.disabled = !enabled;
    this.field.disabled = !enabled;
  }

  /**
   * @param {{ current: number, saved: number, configured: number }} values
   * @param {number} fineness the angles' step, in degrees
   */
  show({ current, saved, configured }, fineness) {
    const [min, max] = this.scale.span(configured);

    this.value = current;
    this.step = tidy(this.scale.step * fineness);
    this.element.classList.toggle("changed", tidy(current) !== tidy(saved));
    Object.assign(this.slider, { min, max, step: this.step, value: this.convert(current) });

    const text = this.scale.inverse && current === 0 ? "" : String(Number(current.toFixed(3)));
    if (!this.typing && this.field.value !== text) this.field.value = text;
  }
}
